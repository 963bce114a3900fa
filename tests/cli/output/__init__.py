"""What berth prints and draws."""
