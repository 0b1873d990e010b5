"""The types that the function, the compiler and the commands share or store. No module here does I/O."""
