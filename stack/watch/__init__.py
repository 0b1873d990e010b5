"""`fusion watch`: loads the files of a directory, and serves a live report."""
