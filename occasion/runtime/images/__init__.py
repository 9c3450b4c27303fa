"""Decoding, the one preprocessing path, and drawing."""
