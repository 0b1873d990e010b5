"""CDAP's plugins implemented in SQL, with one module for each plugin family."""
