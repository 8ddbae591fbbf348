"""Kubernetes' vocabulary: objects, selectors, taints, quantities, names and platforms."""
