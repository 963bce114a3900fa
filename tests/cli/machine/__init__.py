"""How berth learns a machine, and what doctor finds on it."""
