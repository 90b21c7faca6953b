"""The nine methods that the DTMNet paper compares with, written from their descriptions.

Each fuses two sources, A and B, which are float32 RGB arrays of shape (H, W, 3) on the scale 0 to
255. `classical.py` and `learned.py` extend such a function to a stack. In the networks' docstrings
the batch size is written as "batch", since B is a source.
"""
