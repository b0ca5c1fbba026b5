"""An Ollama that treats its window as 0.24.0 does. tests/e2e/test_ollama.py holds the two to the same tests.

A word is a token, and a message takes five more. The model answers with as many words as it may.
"""

import json

from tests.support import transcript
from tests.support.protocols import CHAT, RESPONSES
from tests.support.provider import Provider
from tests.support.replies import Answer, Usage
from tests.support.server import Raw


class MockOllama(Provider):
    def __init__(self, window):
        self.has_dry_run = True
        self.shows_history = True  # Some chat templates show only the last message.
        self.set_window(window)
        super().__init__(self._reply_to, rules=None)

    def set_window(self, window):
        self.window = window
        self.loaded = []

    def _reply_to(self, request):
        if request.path == "/api/ps":
            return Raw.json({"models": [{"name": name, "context_length": self.window} for name in self.loaded]})
        self.loaded = [request.body["model"].lower().removeprefix("library/").removesuffix(":latest") + ":latest"]
        prompt = self._prompt(request.protocol or CHAT, request.body)
        if request.path != "/api/chat":
            return self._generate(request, prompt)
        if self.has_dry_run and request.body.get("_debug_render_only"):
            return Raw.json({"done": False, "_debug_info": {"rendered_template": " ".join(prompt)}})
        return Raw.json({"done": True, "message": {"role": "assistant", "content": "word"}})

    def _prompt(self, protocol, body):
        """The oldest messages go first. Tools, system messages and the last message always stay."""
        kept = f"{transcript.text(body.get('system'))} {body.get('instructions') or ''}".split()
        if body.get("tools"):
            kept += json.dumps(body["tools"]).split()
        messages = []
        for message in transcript.history(protocol, body):
            if message.get("role") == "system":
                kept += _tokens(message)
            else:
                messages.append(_tokens(message))
        while len(messages) > 1 and (len(kept) + sum(map(len, messages)) > self.window or not self.shows_history):
            del messages[0]
        return kept + [token for message in messages for token in message]

    def _generate(self, request, prompt):
        """The runner cuts what is still too long, and shifts the window as the reply grows."""
        written = request.body.get("max_tokens") or request.body["max_output_tokens"]
        ending = "limit"
        if request.protocol == RESPONSES:
            ending = "finished"
        answer = Answer("word " * written, ending=ending, usage=Usage(min(len(prompt), self.window), written))
        if request.protocol == CHAT and request.body.get("stream") and not request.body.get("stream_options"):
            return Raw([frame for frame in request.frames(answer) if b"prompt_tokens" not in frame])
        return answer


def _tokens(message):
    return ["<frame>"] * 5 + _said(message).split()


def _said(node):
    if isinstance(node, list):
        return " ".join(map(_said, node))
    if isinstance(node, dict):
        names = ("content", "text", "output", "thinking", "reasoning", "summary")
        return _said([node.get(name) for name in names])
    return node or ""
