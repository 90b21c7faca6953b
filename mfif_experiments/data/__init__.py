"""The public data sets, and their synthetic substitutes for when they are missing."""
