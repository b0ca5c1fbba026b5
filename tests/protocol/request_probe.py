"""Sends every field, block and enum value of an SDK's request type through translation, and sees what becomes of it."""

from os import PathLike
from typing import IO, Literal, get_origin

from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from typing_extensions import is_typeddict

from crosswire.translation import Context, Exchange, Failure
from tests.protocol.sdk_types import branches, fields, is_required, item_of, label, tags, values
from tests.support.protocols import CHAT, MESSAGES, PROTOCOLS, RESPONSES
from tests.translation.asking import tool

REQUESTS = {
    RESPONSES: ResponseCreateParamsStreaming,
    CHAT: CompletionCreateParamsStreaming,
    MESSAGES: MessageCreateParamsStreaming,
}
_NAMES = ("sample", "other")  # Every probed string is one of these, so tools and calls that it names exist.
_USER = {"role": "user", "content": "Hello"}
_CALLS = [{"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}} for name in _NAMES]
_USES = [{"type": "tool_use", "id": name, "name": name, "input": {}} for name in _NAMES]
_HISTORY = {
    RESPONSES: {"input": [_USER, *({"type": "function_call", "call_id": name, "name": name} for name in _NAMES)]},
    CHAT: {"messages": [_USER, {"role": "assistant", "tool_calls": _CALLS}]},
    MESSAGES: {"messages": [_USER, {"role": "assistant", "content": _USES}]},
}
# Optional in the types, but an object means nothing without them.
_NEEDED = {
    "input_image": {"image_url": "https://example.com/a.png"},
    "input_file": {"file_url": "data:application/pdf;base64,JVBERi0="},
    "FileFile": {"file_data": "JVBERi0="},
    "JSONSchema": {"schema": {"type": "object"}},
    "output_text": {"annotations": []},
    "allowed_tools": {"tools": [{"type": "function", "name": "sample"}]},
    "ChatCompletionAllowedToolsParam": {"tools": [{"type": "function", "function": {"name": "sample"}}]},
    "system": {"content": "sample"},
    "base64": {"data": "JVBERi0="},
    "tool_use": {"id": "new"},
    "function_call_output": {"call_id": "sample"},
    "tool_search": {"execution": "client"},
    "tool_search_call": {"execution": "client"},
    "tool_search_output": {"call_id": "sample"},
    "compaction": {"content": "sample"},
    "assistant": {"content": "sample"},
    "configuration_update": {"reasoning": {"effort": "low"}},
}
_PYTHON_ONLY = (IO[bytes], PathLike, PathLike[str])
_JSON = ['{"n": 1}', '{"n": 2}']


def fates(client):
    """What is not simply carried, as {path: fate}. A fate has a word for each provider, or one if they agree."""
    probe = _Probe(client)
    request = {"model": "sample", "stream": True, "tools": [tool(client, name) for name in _NAMES], **_HISTORY[client]}
    probe.object(REQUESTS[client], request, "", lambda changed: changed, [p for p in PROTOCOLS if p != client])
    return probe.found


def _samples(branch):
    if item := item_of(branch):
        return [[sample] for sample in _samples(branches(item)[0])]
    if fields(branch):
        return [_least(branch, tags(branch)[0])]
    if get_origin(branch) is Literal:
        return values(branch)
    plain = {str: [*_NAMES], bool: [True, False], int: [2000, 9000], float: [0.25, 0.5]}
    return plain.get(branch, [{"type": "object", "title": name} for name in _NAMES])


def _least(branch, tag):
    hints = fields(branch)
    least = {name: _samples(branches(hint)[0])[0] for name, hint in hints.items() if is_required(hint)}
    needed = _NEEDED.get(next(iter(tag.values()), branch.__name__), {})
    least |= {name: value for name, value in needed.items() if name in hints}
    return least | {name: _JSON[0] for name in ("arguments",) if name in least} | tag


class _Probe:
    def __init__(self, client):
        self.client, self.found, self._seen = client, {}, set()

    def object(self, branch, least, path, place, providers):
        """`place` makes a whole request around such an object. Only `providers` carry the object itself."""
        for name, hint in sorted(fields(branch).items(), key=lambda field: field[0] in ("input", "messages")):
            if name != "type" and not (name == "role" and len(values(hint)) == 1):
                self._field(name, hint, least, f"{path}.{name}", place, providers)

    def _field(self, name, hint, least, path, place, providers):
        def put(value):
            leading = {"tools": [tool(self.client, "unrelated")], **_HISTORY[self.client]}
            follows = path == f".{name}" and name in leading and isinstance(value, list)
            return place(least | {name: [*leading[name], *value] if follows else value})

        options = [(branch, put) for branch in branches(hint) if not item_of(branch)]
        lists = [item for branch in branches(hint) if (item := item_of(branch))]
        options += [(branch, lambda value: put([value])) for item in lists for branch in branches(item)]
        tried, objects = {}, []
        for branch, wrap in options:
            if is_typeddict(branch):
                for tag in tags(branch):
                    value = _least(branch, tag)
                    tried.setdefault(label(tag), []).append(wrap(value))
                    objects.append((label(tag), branch, value, wrap))
            elif get_origin(branch) is Literal and name != "model":
                tried |= {f"={value}": [wrap(value)] for value in values(branch) if value != least.get(name)}
            elif not fields(branch) and branch not in _PYTHON_ONLY:  # A reply's own objects repeat the TypedDicts.
                tried.setdefault("", []).extend(map(wrap, _JSON if name == "arguments" else _samples(branch)))
        judged = {
            key: {provider: self._judge(provider, place(least), requests) for provider in providers}
            for key, requests in tried.items()
        }
        if (words := {word for fate in judged.values() for word in fate.values()}) in ({"listed"}, {"refused"}):
            self.found[path] = words.pop()
            return
        for key, fate in judged.items():
            # An object that has nothing in it yet changes nothing. Its fields will tell.
            if any(key == tag and len(fields(branch)) > bool(tag) for tag, branch, *_ in objects):
                fate |= {provider: "carried" for provider, word in fate.items() if word == "ignored"}
            if set(fate.values()) != {"carried"}:
                self.found[path + key] = "/".join(dict.fromkeys(fate.values()))
        for key, branch, value, wrap in objects:
            carriers = [provider for provider, word in judged[key].items() if word == "carried"]
            if carriers and (branch, key) not in self._seen:
                self._seen.add((branch, key))
                self.object(branch, value, path + key, wrap, carriers)

    def _judge(self, provider, without, requests):
        before = self._outcome(provider, without)
        words = (_fate(before, self._outcome(provider, request)) for request in requests)
        return min(words, key=("refused", "listed", "carried", "ignored").index)

    def _outcome(self, provider, request):
        match request.get("messages"):
            case [*earlier, {"content": [{"type": "tool_use" | "thinking" | "redacted_thinking"}]} as last]:
                request = request | {"messages": [*earlier, last | {"role": "assistant"}]}
        try:
            exchange = Exchange(self.client, provider, request, Context("seed", 0))
        except Failure as failure:
            return failure
        return exchange.request, {loss for loss in exchange.losses if loss.path != "history"}


def _fate(before, after):
    if isinstance(after, Failure):
        return "refused"
    body, losses = (None, set()) if isinstance(before, Failure) else before
    return "listed" if after[1] - losses else "carried" if after[0] != body else "ignored"
