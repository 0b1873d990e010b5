"""The Java methods that an expression can call."""
