"""Tests on a real kernel with several nodes."""
