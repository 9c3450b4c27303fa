"""ONNX Runtime and TensorRT behind one interface, and the choice between them."""
