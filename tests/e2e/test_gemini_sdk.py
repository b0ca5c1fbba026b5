"""Google's SDK at each of its addresses, and what it makes of waits, errors and fallbacks on every provider."""

import pytest
from google import genai
from google.genai import errors
from google.oauth2.credentials import Credentials

from tests.support.faults import COMPLAINT, joined, with_constants
from tests.support.outcomes import ask
from tests.support.protocols import ALL_PROTOCOLS, CHAT, GEMINI, MESSAGES, PROTOCOLS, RESPONSES
from tests.support.proxy import routes_to
from tests.support.replies import Answer, Call
from tests.support.server import CUT, Raw

SECRET = "client-secret"
VERTEX = {"vertexai": True, "project": "p", "credentials": Credentials(SECRET)}
VERTEX_HOSTS = ["aiplatform.googleapis.com", "europe-west4-aiplatform.googleapis.com"]
SET_UPS = {
    "v1": {"vertexai": False, "api_key": SECRET, "http_options": {"api_version": "v1"}},
    "v1beta": {"vertexai": False, "api_key": SECRET, "http_options": {"api_version": "v1beta"}},
    "vertex with a key": {"vertexai": True, "api_key": SECRET},
    "vertex, global": VERTEX | {"location": "global"},
    "vertex, in a region": VERTEX | {"location": "europe-west4"},
}
ENDING_FRAMES = {RESPONSES: 1, CHAT: 3, MESSAGES: 2, GEMINI: 1}

each_provider = pytest.mark.parametrize("theirs", ALL_PROTOCOLS)


@pytest.fixture(scope="module")
def proxy(start_proxy, provider, tmp_path_factory):
    routes = [{"model": "gemini-3-flash", "provider": CHAT}]
    for first in ALL_PROTOCOLS:
        fallback = {"provider": GEMINI if first != GEMINI else CHAT, "upstream_model": "second"}
        routes.append({"model": f"first-{first}-*", "provider": first, "fallback": [fallback]})
    waits = {"KEEP_ALIVE_SECONDS": 0.05}
    args = with_constants(tmp_path_factory.mktemp("script"), "gateway.downstream", waits)
    settings = joined(routes_to(provider, protocols=ALL_PROTOCOLS), {"routes": routes})
    return start_proxy(settings | {"intercept": VERTEX_HOSTS}, args=args)


@pytest.fixture(scope="module")
def sdk(proxy):
    options = {"base_url": proxy.url, "client_args": {"trust_env": False}}
    with genai.Client(api_key=SECRET, vertexai=False, http_options=options) as client:
        yield client


def read(chunks):
    return "".join(chunk.text or "" for chunk in chunks)


@pytest.mark.parametrize("way", ["HTTPS_PROXY", "base URL"])
@pytest.mark.parametrize("name", SET_UPS)
def test_each_of_googles_addresses_is_served(bare_environment, proxy, provider, name, way):
    bare_environment.setenv("HTTPS_PROXY", proxy.url)
    bare_environment.setenv("SSL_CERT_FILE", str(proxy.ca))
    if way == "base URL":
        bare_environment.setenv("GOOGLE_GEMINI_BASE_URL", proxy.url)
        bare_environment.setenv("GOOGLE_VERTEX_BASE_URL", proxy.url)
    question = {"model": "gemini-3-flash", "contents": "Hi"}

    with genai.Client(**SET_UPS[name]) as client:
        assert client.models.generate_content(**question).text == "Hello from the provider."
        assert read(client.models.generate_content_stream(**question)) == "Hello from the provider."
        assert client.models.count_tokens(**question).total_tokens > 0
        with pytest.raises(errors.ClientError, match="no route for the model `gemini-other`"):
            client.models.generate_content(model="gemini-other", contents="Hi")

    assert [request.model for request in provider.requests] == ["gemini-3-flash"] * 2
    assert SECRET not in f"{provider.requests} {proxy.log}"


@each_provider
def test_keep_alives_leave_a_chats_reply_and_history_whole(sdk, provider, theirs):
    def pausing(request):
        *start, last_word, ending = split_at_words(request.frames(Answer("One two")))
        return Raw([*start, 0.2, last_word, ending])

    provider.script = pausing
    chat = sdk.chats.create(model=f"{theirs}/m")
    chunks = list(chat.send_message_stream("Count."))
    texts = [chunk.text for chunk in chunks]
    assert "" in texts[texts.index("One ") : texts.index("two")]

    provider.script = lambda request: Answer("Three")
    assert chat.send_message("Go on.").text == "Three"
    assert b"One " in provider.requests[1].content and b"two" in provider.requests[1].content


def split_at_words(frames):
    """All before the frame of the word "two", that frame, and all after it."""
    place = next(place for place, frame in enumerate(frames) if b'"two"' in frame)
    return b"".join(frames[:place]), frames[place], b"".join(frames[place + 1 :])


@each_provider
@pytest.mark.parametrize(
    ("status", "name"), [(400, "INVALID_ARGUMENT"), (429, "RESOURCE_EXHAUSTED"), (500, "INTERNAL")]
)
def test_a_providers_error_is_raised_in_googles_terms(sdk, provider, theirs, status, name):
    provider.script = lambda request: request.error(status, COMPLAINT)
    with pytest.raises(errors.APIError, match=COMPLAINT) as raised:
        list(sdk.models.generate_content_stream(model=f"{theirs}/failing-{status}", contents="Hi"))
    assert (raised.value.code, raised.value.status) == (status, name)


@each_provider
def test_a_broken_stream_raises_and_shows_no_call(sdk, provider, theirs):
    def cut_off(request):
        frames = request.frames(Answer("Cleaning.", calls=[Call("clean", {})]))
        return Raw([*frames[: -ENDING_FRAMES[theirs]], 0.02, CUT])

    provider.script = cut_off
    config = {"tools": [{"function_declarations": [{"name": "clean"}]}]}
    chunks = []
    with pytest.raises(errors.ServerError):
        chunks.extend(sdk.models.generate_content_stream(model=f"{theirs}/cut", contents="Hi", config=config))
    assert read(chunks) == "Cleaning."
    assert not any(chunk.function_calls for chunk in chunks)


def busy_at_first(request):
    return Answer("From the fallback.") if request.model == "second" else request.error(503, COMPLAINT)


@each_provider
def test_the_sdk_gets_the_fallbacks_answer(sdk, provider, theirs):
    provider.script = busy_at_first
    assert read(sdk.models.generate_content_stream(model=f"first-{theirs}-a", contents="Hi")) == "From the fallback."
    assert provider.requests[0].protocol == theirs != provider.requests[-1].protocol


@pytest.mark.parametrize("client", PROTOCOLS)
@pytest.mark.parametrize("first", [GEMINI, CHAT])
def test_other_clients_fall_back_from_gemini_and_to_it(proxy, provider, client, first):
    provider.script = busy_at_first
    assert ask(proxy, client, f"first-{first}-{client}").text == "From the fallback."
    assert {request.protocol for request in provider.requests} == {GEMINI, CHAT}
