"""Styling from a catalogue whose photos were encoded once."""
