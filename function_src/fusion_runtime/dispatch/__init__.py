"""The state machine that turns uploads and requests into runs, and runs into a result for each item."""
