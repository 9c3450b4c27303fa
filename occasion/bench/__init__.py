"""The benchmark behind `occasion bench`."""
