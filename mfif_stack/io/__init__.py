"""File input and output: find and read a stack's frames, and write results with their metadata."""
