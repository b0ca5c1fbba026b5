"""Requests from Gemini's clients, and for Gemini providers."""

import copy

import pytest

from crosswire.translation import Failure, translate_request
from crosswire.translation.losses import Losses
from crosswire.translation.registry import WIRES
from tests.support.protocols import CHAT, MESSAGES, RESPONSES
from tests.translation.asking import lost
from tests.translation.gemini import GEMINI, OTHERS, WEATHER, ask, call, exchange, model, response, user

TOOLS = [{"functionDeclarations": [WEATHER, WEATHER | {"name": "time"}]}]
CHAT_TOOLS = [{"type": "function", "function": {"name": name}} for name in ("weather", "time")]
CLOSED = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"], "additionalProperties": False}


def to_chat(payload):
    return exchange(GEMINI, CHAT, payload).request


def from_chat(*messages, **fields):
    return exchange(CHAT, GEMINI, {"model": "m", "messages": list(messages) or [said("Hi")], **fields})


def said(content, role="user"):
    return {"role": role, "content": content}


@pytest.mark.parametrize("provider", [*OTHERS, GEMINI])
def test_every_spelling_means_the_same_and_the_payload_is_not_changed(provider):
    arguments = {"snake_key": None}
    official = ask(
        user("Hi"),
        model(call(args=arguments)),
        user(response()),
        systemInstruction={"parts": [{"text": "Be brief."}]},
        tools=[{"functionDeclarations": [WEATHER]}],
        toolConfig={"functionCallingConfig": {"mode": "ANY"}},
        generationConfig={"maxOutputTokens": 99, "thinkingConfig": {"thinkingLevel": "LOW"}},
    )
    other = {
        "model": "models/m",
        "contents": [
            {"role": "user", "parts": {"text": "Hi", "inline_data": None}},
            model({"function_call": {"name": "weather", "args": arguments}}),
            user({"function_response": response()["functionResponse"]}),
        ],
        "system_instruction": {"parts": {"text": "Be brief."}},
        "tools": {
            "function_declarations": {"name": "weather", "parameters_json_schema": WEATHER["parametersJsonSchema"]}
        },
        "tool_config": {"function_calling_config": {"mode": "any"}},
        "generation_config": {"max_output_tokens": 99, "thinkingConfig": {"thinking_level": "low"}},
    }
    before = copy.deepcopy(other)
    made = exchange(GEMINI, provider, other)
    assert made.request == exchange(GEMINI, provider, official).request
    assert "snake_key" in str(made.request) and not made.losses and other == before


def test_the_library_has_the_model_and_the_stream_flag_in_the_payload():
    assert translate_request(GEMINI, MESSAGES, ask(stream=True))["stream"] is True
    body = translate_request(CHAT, GEMINI, {"model": "m", "messages": [said("Hi")], "stream": True})
    assert body == {"model": "m", "stream": True, "contents": [user("Hi")]}
    with pytest.raises(Failure, match="model: Field required"):
        translate_request(GEMINI, CHAT, {"contents": [user("Hi")]})


def test_responses_are_paired_by_id_and_else_by_name_and_order():
    calls = model(call("a", {"n": 1}), call("b", id="own"), call("a", {"n": 2}), call("b"))
    answers = user(response("b", "B", id="own"), response("a", "A1"), response("b", "B2"), response("a", "A2"))
    messages = to_chat(ask(user("Hi"), calls, answers))["messages"]
    assert [message["content"] for message in messages[2:]] == ["A1", "B", "A2", "B2"]
    assert [message["tool_call_id"] for message in messages[2:]] == [made["id"] for made in messages[1]["tool_calls"]]


@pytest.mark.parametrize(
    ("given", "text", "is_error"),
    [
        ({"output": "a\nb"}, "a\nb", None),
        ({"result": "ok"}, "ok", None),
        ({"error": "no"}, "no", True),
        ({"error": None, "degrees": 3}, '{"error":null,"degrees":3}', None),
    ],
)
def test_a_response_is_its_text_or_else_its_json(given, text, is_error):
    payload = ask(user("Hi"), model(call()), user({"functionResponse": {"name": "weather", "response": given}}))
    [result] = exchange(GEMINI, MESSAGES, payload).request["messages"][2]["content"]
    assert (result["content"], result.get("is_error")) == (text, is_error)


def test_the_chunks_that_an_sdk_keeps_of_a_stream_are_one_text():
    history = [user("Hi"), model({"text": "Hm", "thought": True}), model("Hel"), model("lo"), model(""), user("Bye")]
    assert to_chat(ask(*history))["messages"][1] == said("Hello", "assistant")


def test_url_safe_base64_becomes_standard():
    [part] = to_chat(ask(user({"inlineData": {"mimeType": "image/png", "data": "-_-_AA"}})))["messages"][0]["content"]
    assert part["image_url"]["url"] == "data:image/png;base64,+/+/AA=="


def test_an_openapi_schema_becomes_json_schema():
    given = {
        "type": "OBJECT",
        "property_ordering": ["type", "max_items"],
        "properties": {
            "max_items": {"type": "ARRAY", "max_items": "3", "items": {"ref": "#/defs/n"}},
            "type": {"type": "STRING", "enum": ["OBJECT"], "nullable": True},
        },
        "defs": {"n": {"type": "INTEGER", "format": "enum", "enum": ["1"]}},
    }
    [tool] = to_chat(ask(tools=[{"functionDeclarations": [{"name": "f", "parameters": given}]}]))["tools"]
    schema = tool["function"]["parameters"]
    assert list(schema["properties"]) == ["type", "max_items"]
    assert schema == {
        "type": "object",
        "properties": {
            "type": {"type": ["string", "null"], "enum": ["OBJECT", None]},
            "max_items": {"type": "array", "maxItems": 3, "items": {"$ref": "#/$defs/n"}},
        },
        "$defs": {"n": {"type": "integer", "enum": [1]}},
    }


@pytest.mark.parametrize(
    ("given", "sent", "strict"), [({"type": "OBJECT"}, {"type": "object"}, False), (CLOSED, CLOSED, True)]
)
def test_an_output_schema_is_strict_only_if_openai_can_enforce_it(given, sent, strict):
    body = to_chat(ask(generationConfig={"responseMimeType": "application/json", "responseJsonSchema": given}))
    assert body["response_format"]["json_schema"] == {"name": "output", "schema": sent, "strict": strict}


@pytest.mark.parametrize(
    ("config", "choice"),
    [
        ({"mode": "NONE"}, "none"),
        ({"mode": "ANY"}, "required"),
        ({"mode": "ANY", "allowedFunctionNames": ["time"]}, CHAT_TOOLS[1]),
        (
            {"mode": "VALIDATED", "allowedFunctionNames": ["time"]},
            {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": CHAT_TOOLS[1:]}},
        ),
    ],
)
def test_the_tool_choice_maps_both_ways(config, choice):
    assert to_chat(ask(tools=TOOLS, toolConfig={"functionCallingConfig": config}))["tool_choice"] == choice
    assert from_chat(tools=CHAT_TOOLS, tool_choice=choice).request["toolConfig"] == {"functionCallingConfig": config}


@pytest.mark.parametrize(
    ("thinking", "effort"),
    [
        ({"thinkingLevel": "HIGH"}, "high"),
        *(({"thinkingBudget": n}, effort) for n, effort in ((-1, None), (0, "none"), (1024, "low"), (8192, "medium"))),
        ({"thinkingBudget": 8193}, "high"),
    ],
)
def test_a_level_or_budget_becomes_an_effort(thinking, effort):
    assert to_chat(ask(generationConfig={"thinkingConfig": thinking})).get("reasoning_effort") == effort


def test_controls_reach_gemini():
    payload = {
        "model": "m",
        "input": "Hi",
        "max_output_tokens": 50,
        "temperature": 0,
        "top_p": 0.5,
        "reasoning": {"effort": "low", "summary": "auto"},
        "text": {"format": {"type": "json_schema", "name": "n", "schema": CLOSED}},
    }
    assert exchange(RESPONSES, GEMINI, payload).request["generationConfig"] == {
        "maxOutputTokens": 50,
        "temperature": 0,
        "topP": 0.5,
        "thinkingConfig": {"thinkingLevel": "LOW", "includeThoughts": True},
        "responseMimeType": "application/json",
        "responseJsonSchema": CLOSED,
    }
    config = from_chat(reasoning_effort="none", stop=list("abcdef")).request["generationConfig"]
    assert config == {"thinkingConfig": {"thinkingBudget": 0}, "stopSequences": list("abcde")}


@pytest.mark.parametrize("provider", OTHERS)
@pytest.mark.parametrize(
    ("payload", "path"),
    [
        (ask(cachedContent="cachedContents/1"), "cachedContent"),
        (ask(generationConfig={"candidateCount": 2}), "generationConfig.candidateCount"),
        (ask(generationConfig={"responseModalities": ["image"]}), "generationConfig.responseModalities"),
        (ask(user({"inlineData": {"mimeType": "audio/wav", "data": "AAAA"}})), "contents[0].parts[0]"),
        (ask(user({"fileData": {"mimeType": "image/png", "fileUri": "gs://b/a.png"}})), "contents[0].parts[0]"),
        (ask(user(call())), "contents[0].parts[0]"),
        (ask({"role": "narrator", "parts": []}), "contents[0].role"),
        (ask(tools=[{"urlContext": {}}]), "tools[0].urlContext"),
    ],
)
def test_what_would_change_the_answer_is_a_bad_request(provider, payload, path):
    with pytest.raises(Failure) as caught:
        exchange(GEMINI, provider, payload)
    assert (caught.value.status, caught.value.param) == (400, path)


def test_dropped_hints_are_listed():
    payload = ask(safetySettings=[{"threshold": "OFF"}], generationConfig={"top_k": 3})
    assert lost(exchange(GEMINI, CHAT, payload)) == ["safetySettings", "generationConfig.topK"]
    assert lost(from_chat(tools=CHAT_TOOLS, parallel_tool_calls=False)) == ["parallel_tool_calls"]


def test_search_maps_both_ways_and_a_filter_is_never_widened():
    assert exchange(GEMINI, RESPONSES, ask(tools=[{"google_search": {}}])).request["tools"][0]["type"] == "web_search"
    body = from_chat(tools=CHAT_TOOLS, web_search_options={}).request
    assert body["tools"][1] == {"googleSearch": {}}
    assert body["toolConfig"] == {"includeServerSideToolInvocations": True}
    search = {"type": "web_search", "filters": {"allowed_domains": ["a.org"]}}
    with pytest.raises(Failure, match="certain domains"):
        exchange(RESPONSES, GEMINI, {"model": "m", "input": "Hi", "tools": [search]})


def test_a_tool_loop_is_written_as_google_demands():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    uses = [{"type": "tool_use", "id": name, "name": name, "input": {}} for name in ("a", "b")]
    results = [
        {"type": "tool_result", "tool_use_id": "b", "content": '{"$ref": 1}', "is_error": True},
        {"type": "tool_result", "tool_use_id": "a", "content": [image]},
    ]
    payload = {"model": "m", "messages": [said(uses, "assistant"), said(results)]}
    opening, calls, answers = exchange(MESSAGES, GEMINI, payload).request["contents"]
    assert opening["role"] == "user"
    assert calls == model(
        call("a", id="a") | {"thoughtSignature": "skip_thought_signature_validator"}, call("b", id="b")
    )
    assert answers == user(
        response("a", "", id="a", parts=[{"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]),
        {"functionResponse": {"id": "b", "name": "b", "response": {"error": '{"$ref": 1}'}}},
    )


def test_an_image_by_address_is_given_a_type():
    [content] = from_chat(said([{"type": "image_url", "image_url": {"url": "https://a.org/b.PNG?c"}}])).request[
        "contents"
    ]
    assert content == user({"fileData": {"mimeType": "image/png", "fileUri": "https://a.org/b.PNG?c"}})


def test_a_text_only_gemini_provider_gets_a_marker_for_an_image_in_a_result():
    answer = response(parts=[{"inline_data": {"mime_type": "image/png", "data": "AAAA"}}])
    body = exchange(GEMINI, GEMINI, ask(user("Hi"), model(call()), user(answer)), images=False).request
    assert "was left out" in str(body) and "AAAA" not in str(body)


def test_a_rejected_image_is_replaced_in_earlier_turns_only():
    image = {"inlineData": {"mimeType": "image/png", "data": "AAAA"}}
    history = [user(image), model(call()), user(response(parts=[image])), user(image)]
    editor = WIRES[GEMINI].editor(ask(*history), Losses())
    images = editor.images()
    assert [each.is_new for each in images] == [False, False, True]
    editor.replace_earlier_images(lambda digest: digest == images[0].digest, "[gone]", "rejected")
    assert editor.body["contents"] == [user("[gone]"), model(call()), user(response(), "[gone]"), user(image)]


def test_a_functions_name_begins_with_a_letter_or_an_underscore():
    [tool] = from_chat(tools=[{"type": "function", "function": {"name": "3d_view"}}]).request["tools"]
    assert tool["functionDeclarations"][0]["name"].startswith("_3d_view")


def test_a_relayed_image_gets_its_true_type():
    def history(media_type):
        jpeg = {"inlineData": {"mimeType": media_type, "data": "_9j_4AAQSkZJRgAB"}}
        return ask(user(jpeg), model(call()), user(response(parts=[jpeg])))

    assert exchange(GEMINI, GEMINI, history("image/png")).request == history("image/jpeg")


def test_a_negative_limit_is_no_limit():
    assert "generationConfig" not in from_chat(max_tokens=-1).request
    assert "max_completion_tokens" not in to_chat(ask(generationConfig={"maxOutputTokens": -1}))
