"""Draw the block diagrams of DTMNet and DTMStack. H and W are a frame's height and width."""

from torch import nn

from mfif_core.networks.dtmnet import DTMNet
from mfif_core.networks.dtmstack import CONTEXT_CHANNEL_COUNT, DTMStack
from mfif_experiments.display.diagrams import Box, draw_diagram
from mfif_experiments.results.costs import count_parameters

#: The activation function after each convolution of DTMNet's head (Fig. 6).
HEAD_ACTIVATIONS = ("ReLU", "ReLU", "softmax")


def list_head_convolutions(network: DTMNet) -> list[nn.Conv2d]:
    """List the learned layers of DTMNet's head.

    Args:
        network: A network of any order.

    Returns:
        The three 1x1 convolutions, from input to output.
    """
    return [layer for layer in network.head if isinstance(layer, nn.Conv2d)]


def draw_pipeline(network: DTMNet) -> None:
    """Draw DTMNet's pipeline (Fig. 4).

    Args:
        network: Provides the number of kernels.
    """
    kernel_count = len(network.kernels)
    convolution = f"DTMConv: {kernel_count} kernels of 9 × 9"
    boxes: dict[str, Box] = {}
    for source, x in (("A", 0.24), ("B", 0.76)):
        boxes[source] = (x, 0, "data", f"source {source}", "H × W × 3")
        boxes[f"normalized_{source}"] = (x, 1, "fixed", "grey, normalised (Eq. 9)", "H × W")
        boxes[f"moments_{source}"] = (x, 2, "fixed", convolution, f"H × W × {kernel_count}")
    boxes |= {
        "concatenate": (0.5, 3, "fixed", "concatenate", f"H × W × {2 * kernel_count}"),
        "head": (0.5, 4, "learned", "head: two focus scores", "H × W × 2"),
        "crf": (0.5, 5, "fixed", "CRF: decision map D", "H × W"),
        "fused": (0.5, 6, "data", "fused image: D A + (1 - D) B", "H × W × 3"),
    }
    path_a = "A normalized_A moments_A concatenate head crf fused"
    path_b = "B normalized_B moments_B concatenate"
    draw_diagram("dtmnet-fig-4", boxes, path_a, path_b)


def draw_head(network: DTMNet) -> None:
    """Draw the layers of DTMNet's head (Fig. 6).

    Args:
        network: Provides the channel and parameter counts.
    """
    layers = list_head_convolutions(network)
    input_shape = f"H × W × {layers[0].in_channels}"
    boxes: dict[str, Box] = {"input": (0.5, 0, "data", "moments of A and B", input_shape)}
    for level, (layer, activation) in enumerate(zip(layers, HEAD_ACTIVATIONS, strict=True), 1):
        # A loaded network is frozen, so `count_parameters` would return 0.
        parameter_count = sum(tensor.numel() for tensor in layer.parameters())
        label = f"1 × 1 convolution ({parameter_count:,} parameters), {activation}"
        boxes[f"layer_{level}"] = (0.5, level, "learned", label, f"H × W × {layer.out_channels}")
    draw_diagram("dtmnet-fig-6", boxes, " ".join(boxes))


def draw_dtmstack() -> None:
    """Draw DTMStack's pipeline, with the parameter count of each of its three networks."""
    network = DTMStack(repainting=True, detailed=True)
    sizes = [f"{count_parameters(module):,} parameters" for module in network.children()]
    score_size, merge_size, repaint_size = sizes
    score_shape = f"H/2 × W/2, context H/4 × W/4 × {CONTEXT_CHANNEL_COUNT}"
    repaint_label = f"repainting, after the last frame ({repaint_size})"
    boxes: dict[str, Box] = {
        "frame": (0.5, 0, "data", "each frame in turn", "H × W × 3"),
        "dtm": (0.5, 1, "fixed", "21 Tchebichef kernels", "H/2 × W/2 × 21"),
        "score": (0.5, 2, "learned", f"score ({score_size})", score_shape),
        "merge": (
            0.25,
            3,
            "learned",
            f"merge ({merge_size})",
            "H/2 × W/2: where to copy this frame",
        ),
        "selected": (0.25, 4, "data", "fused image so far", "H × W × 3"),
        "statistics": (0.78, 4, "data", "running means and extrema", "H × W × 12"),
        "repaint": (0.5, 5, "learned", repaint_label, "H × W × 3: a correction"),
        "fused": (0.5, 6, "data", "fused image + correction", "H × W × 3"),
    }
    main_path = "frame dtm score merge selected repaint fused"
    draw_diagram("dtmstack", boxes, main_path, "score statistics repaint")
