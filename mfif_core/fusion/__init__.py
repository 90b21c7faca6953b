"""Fusion: `pipeline` streams and aligns the frames, and passes them to one of these methods.

A method is a module with `fuse(frames, buffer, weights, device)`. `buffer` is a `FusionBuffer` that
starts as the reference frame. `frames` yields the others, whose corrections are still pending:
the buffer applies them where it needs them, and `apply_alignment` applies them everywhere.
"""

#: In the order of the DTMNet paper's Table 2.
BASELINES = ("dct", "im", "gf", "dsift", "cnn", "pcnn", "drpl", "mmfnet", "geunet")

#: These methods blend the frames, so no pixel has one source.
BLENDING = ("dct", "im", "gf", "dsift", "cnn", "drpl", "mmfnet")

#: Each method's module, with the default first.
METHODS = {name: f"{__name__}.{name}" for name in ("dtmstack", "dtmnet")}
METHODS |= {name: f"{__name__}.baselines.{name}" for name in BASELINES}
