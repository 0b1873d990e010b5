"""`make bench`: end-to-end timings of commands and their peers. See docs/performance.md for the method."""
