"""Compares a cluster with what some files would make of it."""
