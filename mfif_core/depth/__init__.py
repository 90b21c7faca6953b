"""Depth from focus: `pipeline` builds a volume of aligned frames, and passes it to a method.

A method is a module with `load_estimator(weights, device, frame_count)`, which returns a
`volume.Estimator`.
"""

#: The DFV poster's methods, in the order of its tables.
POSTER_METHODS = ("vdff", "rdf", "ddff", "defocusnet", "fv", "dfv")

#: Each method's module, with the default first.
DEPTH_METHODS = {"bandnet": f"{__name__}.bandnet"}
DEPTH_METHODS |= {name: f"{__name__}.baselines.{name}" for name in POSTER_METHODS}

#: The methods for which `Depth.uncertainty` and `Depth.spread` are not None.
METHODS_WITH_UNCERTAINTY = ("bandnet", "dfv", "fv")
