"""Java's regular expressions, translated to RE2."""
