"""From a frame to a person's garments."""
