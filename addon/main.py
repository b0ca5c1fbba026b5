"""mitmproxy's entry: `mitmdump -s addon/main.py`."""

from crosswire.addon.proxy import Crosswire

addons = [Crosswire()]
