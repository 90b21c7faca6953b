"""The measurements of speed, memory and quality that `book/benchmarks.md` includes."""
