"""The model directory: its manifest and its labels."""
