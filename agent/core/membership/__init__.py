"""The agent's decision: which pool, what it owns, the patch, the condition and the gate."""
