"""Repairs tool calls that are nearly right, between a provider's reader and the client's writer.

A call is changed only if it is wrong as it stands and has exactly one right reading. docs/tool-calls.md has the rules.
"""
