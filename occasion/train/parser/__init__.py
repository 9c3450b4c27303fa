"""The stage that trains the parser."""
