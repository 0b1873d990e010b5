"""Detection of units, totals, balances and footnotes among the rows of a table."""
