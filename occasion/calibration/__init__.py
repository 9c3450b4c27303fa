"""INT8 ranges and score calibration."""
