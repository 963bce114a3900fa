"""berth simulate."""
