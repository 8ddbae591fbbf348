"""One file for each probe, with its labels and its rows in `facts`, and the list of them."""
