"""Metrics and the evaluation report. Does not import torch."""
