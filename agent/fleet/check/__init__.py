"""Judges a whole fleet, for `check`."""
