"""A provider's error may quote its key. No part of the key shows, wherever a long message is cut."""

import json

import pytest

from tests.support.faults import joined
from tests.support.outcomes import ask, plain_client
from tests.support.protocols import CHAT, MESSAGES
from tests.support.proxy import routes_to
from tests.support.server import Raw

KEY = "sk-Zq7Xw3Vt9Rp5Nm1Lk8Jh4Gf6Ds2Aa0Yu7Io3Pe9Wr5Tb1"
HTML = {"content-type": "text/html"}
SHAPES = {
    "page": lambda text: Raw([f"<p>{text}</p>".encode()], 502, HTML),
    "page under 200": lambda text: Raw([f"<p>{text}</p>".encode()], 200, HTML),
    "message": lambda text: Raw.json({"error": {"message": text}}, 503),
    "object": lambda text: Raw.json({"problem": text}, 503),
    "event": lambda text: Raw([b"data: %b\n\n" % json.dumps({"error": {"problem": text}}).encode()]),
}


@pytest.fixture(scope="module")
def proxy(start_proxy, provider):
    route = {"model": "two", "provider": CHAT, "fallback": [{"provider": MESSAGES}]}
    return start_proxy(joined(routes_to(provider, {"api_key": KEY}), {"routes": [route]}))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_key_that_lies_across_a_cut_does_not_show(proxy, provider, shape):
    with plain_client() as client:
        for cut in (200, 500, 2000):
            for start in range(cut - 90, cut, 15):
                text = f"{'word ' * (start // 5)}{KEY} is not valid. {'word ' * 20}"
                provider.script = lambda _, text=text: SHAPES[shape](text)
                error = ask(proxy, MESSAGES, "two", client=client).error
                assert "Also tried" in error
                assert KEY[:6] not in error
    assert KEY[:6] not in proxy.log
