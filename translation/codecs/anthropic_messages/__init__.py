"""All that is true of Anthropic Messages. `wire_protocol.py` is the way in."""
