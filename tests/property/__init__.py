"""Placement on seeded random machines, held against brute force and invariants."""
