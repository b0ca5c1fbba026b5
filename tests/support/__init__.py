"""The end-to-end harness: a scripted provider behind a real mitmdump.

    @pytest.fixture(scope="module")
    def proxy(start_proxy, provider):            # Both are in tests/conftest.py; a start costs a second.
        return start_proxy(routes_to(provider))  # The model "PROTOCOL/NAME" reaches the provider in PROTOCOL.

    def test_a_cut_stream_is_an_error(proxy, provider):
        provider.script = lambda request: Raw([*request.frames(Answer("Hello there"))[:3], CUT])
        reply = httpx2.post(proxy.url + PATHS[CHAT], json=question(CHAT, f"{MESSAGES}/m", stream=True))
        assert '"error"' in reply.text
        assert provider.requests[0].body["model"] == "m"

provider.py      `Provider`, the `Request` that it records, and the script that answers
server.py        `Raw`, a reply as bytes and faults, and the HTTP server that plays it
replies.py       `Answer`, a reply in no protocol, and its rendering in each
vendor_rules.py  what a real vendor would refuse
transcript.py    what a request holds, whatever its protocol
gemini_*.py      the Gemini protocol's part of those three
proxy.py         `Proxy`, a mitmdump or mitmweb process

None of it imports the product, so that the two cannot agree on a mistake.
"""
