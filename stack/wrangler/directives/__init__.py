"""The definitions of Wrangler's directives."""
