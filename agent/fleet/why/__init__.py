"""Finds out why daemons are not running."""
