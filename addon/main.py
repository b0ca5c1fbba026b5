"""mitmproxy's entry: `mitmdump -s addon/main.py`."""

from crosswire.addon.inspection.inspector import Inspector
from crosswire.addon.proxy import Crosswire

proxy = Crosswire()
addons = [proxy, Inspector(proxy.secrets)]
