"""The publishing transaction, and the control tables that it writes."""
