"""All that is true of OpenAI Responses. `wire_protocol.py` is the way in."""
