"""Grants and drains, and the files that store them."""
