"""The stages that train the encoder: distillation, then the read-outs."""
