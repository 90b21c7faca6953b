"""The methods that the DFV paper compares with, written from their descriptions."""
