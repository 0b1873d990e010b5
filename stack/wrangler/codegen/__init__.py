"""The data structures from which a recipe's SQL is generated."""
