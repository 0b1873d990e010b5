"""`fusion diff`: the changes to a stack since a Git revision."""
