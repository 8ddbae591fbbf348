"""Drafts Pools for a cluster that has none yet, for `init`."""
