"""Jobs that run on this host."""
