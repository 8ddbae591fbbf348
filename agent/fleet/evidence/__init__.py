"""Reads what the pods of a fleet show."""
