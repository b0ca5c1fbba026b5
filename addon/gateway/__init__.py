"""One handler for each endpoint, and the call to a provider that they share."""
