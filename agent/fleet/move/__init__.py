"""Asks a node to change its pool."""
