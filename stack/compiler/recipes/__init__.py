"""The Wrangler recipes that the compiler generates."""
