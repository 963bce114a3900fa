"""Failed allocations, damaged files, kills, races and oversized input."""
