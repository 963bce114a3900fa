"""The berth command, run as a user would."""
