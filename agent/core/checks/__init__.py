"""One file for each check, and the list of them in the order in which a pod meets them."""
