"""This host's links and addresses, and which address it reports."""
