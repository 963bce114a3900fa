"""The sources, manual, schemas and tools, held against the program and each other."""
