"""Pure conversion between the three protocols."""
