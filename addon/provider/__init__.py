"""What is true of one vendor or model only, and how a request reaches it."""
