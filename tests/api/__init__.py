"""libberth as other programs see it."""
