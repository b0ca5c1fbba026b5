# ruff: noqa: F401, F811 (imported fixtures)
"""The state that clients expect a server to hold."""

import asyncio
import json
from secrets import token_hex

import agents
import openai
import pytest

from tests.redis_server import redis_url
from tests.support import transcript
from tests.support.protocols import CHAT, MESSAGES, PROTOCOLS, RESPONSES, VENDORS
from tests.support.proxy import routes_to
from tests.support.replies import Answer, Call, frames, whole
from tests.support.server import Raw
from tests.support.surroundings import surrounded, through

WEATHER = {"name": "weather", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}
MODEL = f"{MESSAGES}/m"


@pytest.fixture(scope="module")
def proxy(start_proxy, provider, vendor_server):
    routes = routes_to(provider) | {"offline": False, "default_provider": {RESPONSES: "original"}}
    routes["providers"]["gemini"] = {
        "preset": "gemini",
        "protocol": CHAT,
        "base_url": f"{provider.url}/v1",
        "api_key": "gemini-key",
    }
    routes["routes"].append({"model": "gemini-*", "provider": "gemini"})
    older = {"model": "older", "provider": RESPONSES, "dialect": "full", "custom_tools": False}
    routes["routes"].append(older)
    return start_proxy(routes, **surrounded(vendor_server))


def sdk(proxy, key="mine"):
    return openai.OpenAI(base_url=f"{proxy.url}/v1", api_key=key, max_retries=0)


def texts(request):
    return [transcript.text(turn["content"]) for turn in transcript.history(request.protocol, request.body)]


def test_a_response_can_be_fetched_listed_and_deleted(proxy):
    responses = sdk(proxy).responses
    first = responses.create(model=MODEL, input="One")
    second = list(responses.create(model=MODEL, input="Two", previous_response_id=first.id, stream=True))[-1].response
    assert responses.retrieve(second.id) == second and second.previous_response_id == first.id
    listed = responses.input_items.list(second.id, order="asc", limit=1)
    assert [item.content[0].text for item in listed] == ["One", first.output_text, "Two"]
    responses.delete(second.id)
    for call in responses.retrieve, responses.delete, responses.input_items.list:
        with pytest.raises(openai.NotFoundError, match=second.id):
            call(second.id)


@pytest.mark.parametrize("theirs", PROTOCOLS)
def test_history_by_id_or_by_reference_reaches_any_provider(proxy, provider, theirs):
    responses, model = sdk(proxy).responses, f"{theirs}/m"
    first = responses.create(model=model, input="One")
    responses.create(model=model, input="Two", previous_response_id=first.id)
    one, two = ({"role": "user", "content": text} for text in ("One", "Two"))
    responses.create(model=model, input=[one, {"type": "item_reference", "id": first.output[0].id}, two])
    assert [texts(request) for request in provider.requests[1:]] == [["One", first.output_text, "Two"]] * 2


def test_an_unknown_id_or_another_keys_is_an_error_that_names_it(proxy, provider):
    made, responses = sdk(proxy).responses.create(model=MODEL, input="One"), sdk(proxy, "theirs").responses
    for name in made.id, "resp_unknown":
        with pytest.raises(openai.BadRequestError, match=name) as raised:
            responses.create(model=MODEL, input="Two", previous_response_id=name)
        assert raised.value.code == "previous_response_not_found"
        for call in responses.retrieve, responses.delete, responses.input_items.list:
            with pytest.raises(openai.NotFoundError, match=name):
                call(name)
    with pytest.raises(openai.NotFoundError, match=made.output[0].id):
        responses.create(model=MODEL, input=[{"type": "item_reference", "id": made.output[0].id}])
    assert len(provider.requests) == 1 and sdk(proxy).responses.retrieve(made.id) == made


def test_with_store_false_no_text_is_kept(proxy, provider):
    kept, unkept, responses = token_hex(), token_hex(), sdk(proxy).responses
    provider.script = lambda request: Answer(texts(request)[0], "Thinking.")
    made = responses.create(model=MODEL, input=unkept, store=False)
    sdk(proxy).chat.completions.create(model=MODEL, messages=[{"role": "user", "content": unkept}])
    responses.create(model=MODEL, input=kept)
    with pytest.raises(openai.NotFoundError):
        responses.retrieve(made.id)
    files = list((proxy.home / "data/crosswire").iterdir())
    stored = "".join(file.read_text("latin-1") for file in files)
    assert kept in stored and unkept not in stored
    assert {file.stat().st_mode & 0o777 for file in files} == {0o600}


def test_a_response_that_the_vendor_holds_is_asked_of_the_vendor(proxy, vendor):
    url = f"{VENDORS[RESPONSES]}/v1/responses"
    with through(proxy, {"authorization": "Bearer mine"}) as client:
        ours = client.post(url, json={"model": MODEL, "input": "One"}).json()["id"]
        assert [client.delete(f"{url}/{ours}").status_code for _ in range(2)] == [200, 404]
        for method in "GET", "DELETE":
            assert client.request(method, f"{url}/resp_theirs").json() == {"from": "vendor"}
    assert [request.headers["authorization"] for request in vendor.requests] == ["Bearer mine"] * 2


@pytest.mark.parametrize("theirs", [MESSAGES, CHAT])
def test_the_agents_sdk_finishes_a_tool_run_across_a_killed_proxy(proxy, provider, theirs):
    answers = iter(
        [
            Answer(reasoning="Oslo first.", calls=[Call("weather", {"city": "Oslo"}, "call_Oslo_123456789")]),
            Answer("Cold."),
            Answer(reasoning="Now Lima.", calls=[Call("weather", {"city": "Lima"}, "call_Lima_123456789")]),
            Answer("Warmer than Oslo."),
        ]
    )
    provider.script = lambda request: next(answers)

    @agents.function_tool
    def weather(city: str) -> str:
        return f"the weather in {city}"

    async def run(text, previous):
        async with openai.AsyncOpenAI(base_url=f"{proxy.url}/v1", api_key="mine", max_retries=0) as client:
            agent = agents.Agent(
                "Forecaster", tools=[weather], model=agents.OpenAIResponsesModel(f"{theirs}/m", client)
            )
            if not previous:
                return await agents.Runner.run(agent, text, auto_previous_response_id=True)
            result = agents.Runner.run_streamed(agent, text, previous_response_id=previous)
            async for _ in result.stream_events():
                pass
            return result

    agents.set_tracing_disabled(True)
    first = asyncio.run(run("Oslo?", None))
    proxy.process.kill()
    proxy.restart()
    second = asyncio.run(run("And Lima?", first.last_response_id))
    assert (first.final_output, second.final_output) == ("Cold.", "Warmer than Oslo.")
    last = provider.requests[-1].body
    assert list(transcript.results(theirs, last).values()) == ["the weather in Oslo", "the weather in Lima"]
    assert transcript.reasoning(theirs, last) == [(text, provider.sign(text)) for text in ("Oslo first.", "Now Lima.")]


def standard_tool_loop(clients, model, stream):
    """A Chat client that echoes no field but the official ones. Each turn goes to the next of `clients`."""
    messages = [{"role": "user", "content": "Weather?"}]
    for client in clients:
        request = {"model": model, "messages": messages, "tools": [{"type": "function", "function": WEATHER}]}
        if stream:
            with client.chat.completions.stream(**request, reasoning_effort="low") as events:
                reply = events.get_final_completion()
        else:
            reply = client.chat.completions.create(**request, reasoning_effort="low")
        [call] = reply.choices[0].message.tool_calls
        function = {"name": call.function.name, "arguments": call.function.arguments}
        messages += [
            {"role": "assistant", "tool_calls": [{"id": call.id, "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": call.id, "content": "Mild."},
        ]


def think_and_call(request):
    return Answer(reasoning=f"Step {len(request.body['messages']) // 2}.", calls=[Call("weather", {"city": "Oslo"})])


def signed_steps(provider):
    return [(text, provider.sign(text)) for text in ("Step 0.", "Step 1.")]


@pytest.mark.parametrize("stream", [False, True])
def test_a_standard_chat_client_keeps_claudes_signatures(proxy, provider, stream):
    provider.script = think_and_call
    standard_tool_loop([sdk(proxy)] * 3, MODEL, stream)
    assert transcript.reasoning(MESSAGES, provider.requests[-1].body) == signed_steps(provider)


@pytest.mark.parametrize("stream", [False, True])
def test_a_standard_chat_client_keeps_geminis_signatures(proxy, provider, stream):
    def script(request):
        extra = {"google": {"thought_signature": f"signature-{len(provider.requests)}"}}
        answer, signed = Answer(calls=[Call("weather", {"city": "Oslo"})]), f'"extra_content": {json.dumps(extra)}, '
        parts = frames(CHAT, answer) if request.body.get("stream") else [json.dumps(whole(CHAT, answer)).encode()]
        return Raw([part.replace(b'"type": "function"', f'{signed}"type": "function"'.encode()) for part in parts])

    provider.script = script
    standard_tool_loop([sdk(proxy)] * 3, "gemini-3-pro", stream)
    calls = [call for message in provider.requests[-1].body["messages"] for call in message.get("tool_calls", ())]
    assert [call["extra_content"]["google"]["thought_signature"] for call in calls] == ["signature-1", "signature-2"]


def test_two_proxies_share_their_state_through_redis(start_proxy, provider, redis_url):
    one, other = (sdk(start_proxy(routes_to(provider) | {"store": redis_url})) for _ in range(2))
    first = one.responses.create(model=MODEL, input="One")
    second = other.responses.create(model=MODEL, input="Two", previous_response_id=first.id)
    assert texts(provider.requests[1]) == ["One", first.output_text, "Two"]
    one.responses.delete(second.id)
    with pytest.raises(openai.NotFoundError):
        other.responses.retrieve(second.id)
    provider.script = think_and_call
    standard_tool_loop([one, other, one], MODEL, stream=True)
    assert transcript.reasoning(MESSAGES, provider.requests[-1].body) == signed_steps(provider)


def test_history_that_the_provider_holds_is_written_out_when_its_request_must_be_lowered(proxy, provider):
    responses = sdk(proxy).responses
    first = responses.create(model="older", input="One")
    responses.create(
        model="older", input="Two", previous_response_id=first.id, tools=[{"type": "custom", "name": "run"}]
    )
    assert "previous_response_id" not in provider.requests[1].body
    assert texts(provider.requests[1]) == ["One", first.output_text, "Two"]
