"""Requests, from flags, files and pod manifests."""
