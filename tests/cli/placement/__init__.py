"""Where a request goes, and why it is refused."""
