"""addon/carrier subclasses or reaches into these, and none of them is a stable API.

When one changes, read its diff against what the carrier assumes, run tests/e2e, and put the new digest here.
"""

import hashlib
import inspect
import pkgutil

import pytest

REVIEWED = {
    "h11._readers:ChunkedReader": "4d2629eeaaf3",
    "h11._receivebuffer:ReceiveBuffer": "108c4355eb3b",
    "mitmproxy.addonmanager:AddonManager._iter_hooks": "350b419ab728",
    "mitmproxy.addonmanager:AddonManager.invoke_addon": "131805324403",
    "mitmproxy.addonmanager:AddonManager.handle_lifecycle": "38c97e792d1d",
    "mitmproxy.addons.upstream_auth:UpstreamAuth": "5d4dd5e8688e",
    "mitmproxy.addons.proxyserver:Proxyserver.server_connect": "1fc787ebda12",
    "mitmproxy.addons.next_layer:NextLayer.next_layer": "d277fef31bbe",
    "mitmproxy.proxy.layer:Layer": "e98dedd896fb",
    "mitmproxy.proxy.layer:NextLayer": "3cbcbafad282",
    "mitmproxy.proxy.layers.http:HttpLayer": "8da4a8a48e63",
    "mitmproxy.proxy.layers.http:HttpStream": "baaac4f7cdb3",
    "mitmproxy.proxy.layers.http._http1": "a2ed8918f1c4",
    "mitmproxy.proxy.layers.http._http2": "4fdbd2d46f54",
    "mitmproxy.proxy.layers.http._http_h2": "ae436d68c3be",
    "mitmproxy.proxy.layers.http._upstream_proxy": "7a3d4c7fe25b",
    "mitmproxy.proxy.layers.tls:TLSLayer": "c52e04ed2c41",
    "mitmproxy.proxy.layers.tls:ServerTLSLayer": "8666fc7667d7",
    "mitmproxy.proxy.mode_servers:ProxyConnectionHandler": "10e340d70b3f",
    "mitmproxy.proxy.server:ConnectionHandler": "f7209a1273f3",
    "mitmproxy.proxy.server:TimeoutWatchdog": "95c9f187c70d",
    "mitmproxy.proxy.tunnel": "a063fb4bc7f5",
}


def digest(name):
    return hashlib.sha256(inspect.getsource(pkgutil.resolve_name(name)).encode()).hexdigest()[:12]


@pytest.mark.parametrize("name", REVIEWED)
def test_what_the_carrier_builds_on_is_as_it_was_when_last_reviewed(name):
    assert digest(name) == REVIEWED[name], f"{name} has changed. {__doc__}"
