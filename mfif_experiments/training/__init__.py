"""The training loop, each method's recipe, and the export to ONNX."""
