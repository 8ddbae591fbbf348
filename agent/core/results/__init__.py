"""Answers, reason codes, and the structs that are the JSON."""
