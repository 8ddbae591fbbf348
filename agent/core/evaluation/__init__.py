"""A node's verdicts, pool admission, and what a change starts and stops."""
