"""The REST client of CDAP, the server inside Data Fusion."""
