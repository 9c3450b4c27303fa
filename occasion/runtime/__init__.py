"""Photos in, scores out. Never imports torch, onnx or a sibling package."""
