"""Java's parsing and formatting of dates and times, as SQL."""
