"""The `crosswire` command. The proxy itself imports none of this."""
