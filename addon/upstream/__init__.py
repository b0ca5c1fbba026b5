"""Connections to providers, in HTTP/1.1, on asyncio, `ssl` and httptools. Nothing here knows mitmproxy.

From the top: the `pool` has a `host` for each address, which lends a `connection` to each `transfer`. A connection
speaks `http1` over a `channel` (TCP and `tls`), which the `dialer` opens. `delivery` judges whether a request was lost.
"""
