"""The networks, each written once in torch, and the functions that load and run them.

Tensor shapes in this package use B for the batch size, C for channels, N for the frames of a
stack, and H and W for the height and width of the input.

The attribute names of a network are the keys of its stored weights, so they cannot be renamed. The
order in which its layers are constructed determines the initial weights that a seed gives.
"""

from pathlib import Path

#: The directory of the trained weights that are installed with the library.
WEIGHTS_DIRECTORY = Path(__file__).parents[1] / "weights"
