"""The only code that imports mitmproxy's internals: the addon, its HTTP layer and the way back to the client."""
