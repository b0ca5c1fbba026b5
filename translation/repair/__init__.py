"""Repairs tool calls that are nearly right, between a provider's reader and the client's writer.

A call is changed only if it is wrong as it stands and can be understood in only one way.
docs/tool-calls.md has the rules. In the order in which a reply passes:

    repairing_blocks    takes what the reader says, and holds each call until it is whole
    scanner             finds calls in the text, with markup_reader, markups and quoting
    joining             decides whether a piece of a stream belongs to the call before it
    whole_calls         repairs a call's name (toolbox), its JSON (arguments, loose_json) and its types (schema)
    gate, corrections   for a client of the provider's protocol, put the repairs into the provider's own events
"""
