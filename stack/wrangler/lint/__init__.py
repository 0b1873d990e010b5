"""Detection and repair of expressions and directives that would silently give a wrong result."""
