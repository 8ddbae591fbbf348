"""Removes from Nodes what agents wrote."""
