"""The only code that touches the layer classes of mitmproxy, which are not a stable API."""
