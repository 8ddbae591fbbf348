"""Keeps the public names of released modules working. Nothing else in the package uses this."""
