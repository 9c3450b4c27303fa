"""Synthetic views and scenes for training and testing. Does not import torch."""
