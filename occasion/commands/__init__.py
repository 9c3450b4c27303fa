"""The click commands: parse, call, print. Heavy imports happen inside each command."""
