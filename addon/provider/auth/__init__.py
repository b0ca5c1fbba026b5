"""The ways to log in to a provider, one file each."""
