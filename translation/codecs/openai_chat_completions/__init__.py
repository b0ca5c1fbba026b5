"""All that is true of OpenAI Chat Completions. `wire_protocol.py` is the way in."""
