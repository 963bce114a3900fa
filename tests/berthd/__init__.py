"""The daemon, as far as one user can test it."""
