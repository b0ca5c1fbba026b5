"""mitmproxy's entry: `mitmdump -s addon/main.py`."""

from crosswire.addon.mitm.addon import Crosswire
from crosswire.addon.web.inspector import Inspector

proxy = Crosswire()
addons = [proxy, Inspector(proxy.secrets)]
