"""Rules that several pairs call by name."""
