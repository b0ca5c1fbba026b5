"""Everything that knows HTTP, mitmproxy, files or the clock."""
