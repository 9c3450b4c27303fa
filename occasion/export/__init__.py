"""From a trained run to ONNX and TensorRT, each step checked against the one before."""
