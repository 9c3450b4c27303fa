"""The PyTorch modules: the encoder, the outfit heads and the parser."""
