"""Data sets: reading, validation, splitting and tasks. Does not import torch."""
