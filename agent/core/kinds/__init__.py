"""One file for each kind of object that is read, the list of them, and the catalog that they make up."""
