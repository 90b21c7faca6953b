"""Compare fusion methods on a set of pairs: find the files, score them, and lay out the table."""
