"""The behaviour of Java and its libraries, reproduced in SQL or Python."""
