"""A Gemini reply, whole or streamed, read into blocks. A stream's chunks have the shape of whole replies."""

from crosswire.protocol import Json, WireError, jsonio
from crosswire.protocol import gemini_generate_content as wire
from crosswire.protocol.validation import validate
from crosswire.translation.blocks import Blocks
from crosswire.translation.error_reader import is_error, not_a_reply, read_error
from crosswire.translation.events import Ending, Usage
from crosswire.translation.failure import Failure, bad_tool_call, shorten
from crosswire.translation.reply_reader import ReplyReader

from . import grounding, signatures

_FILTERS = (
    "SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "LANGUAGE", "ESCALATION", "MODEL_ARMOR",
    "IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION",
)  # fmt: skip
_ENDINGS: dict[str, Ending] = {"STOP": "finished", "MAX_TOKENS": "limit", "CONTINUATION": "limit"}
_ENDINGS.update(dict.fromkeys(_FILTERS, "filtered"))
_BAD_CALLS = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL")
_REPLY_FIELDS = frozenset(("candidates", "promptFeedback", "usageMetadata", "modelVersion", "responseId"))
_PLAIN_CANDIDATE = frozenset(("content", "index", "safetyRatings"))
_TEXT = "text"
_THOUGHT = "thought"


class Reader(ReplyReader):
    def __init__(self, blocks: Blocks) -> None:
        super().__init__(blocks)
        self._reason = ""  # Why the reply ends, in Google's words.
        self._explanation = ""
        self._usage: wire.Usage = {}
        self._unread_usage: object = None  # Every chunk has the counts so far, and only the latest matter.
        self._has_final_usage = False
        self._calls = 0
        self._text: list[str] = []  # Citations point into it.
        self._passage_start = 0  # Where the latest block of text begins in `_text`.
        self._grounding: wire.GroundingMetadata = {}
        self._part_starts: dict[int, int] = {}

    def whole(self, payload: Json) -> None:
        if not is_error(payload) and _REPLY_FIELDS.isdisjoint(payload):
            raise not_a_reply(payload, "a Gemini reply")
        self.event(payload)
        if not self._reason and not payload.get("candidates"):
            raise WireError("it has no candidates")
        if self._grounding:
            self._part_starts = _part_starts(validate(wire.Reply, payload))
        self._finish()

    def event(self, payload: Json) -> None:
        text = _only_text(payload)
        if text is not None and self._text and not self._reason:  # This runs for every token, so it skips validation.
            self._unread_usage = payload.get("usageMetadata")
            self._text.append(text)
            self.blocks.delta("text", _TEXT, text)
            return
        _check_is_chunk(payload)
        if self._unread_usage:
            self._usage.update(validate(wire.Usage, self._unread_usage))
            self._unread_usage = None
        chunk = validate(wire.Reply, payload)
        reply = self.blocks.reply
        reply.model = chunk.get("modelVersion") or reply.model
        for candidate in chunk.get("candidates") or ():
            if not candidate.get("index"):
                self._candidate(candidate)
        feedback = chunk.get("promptFeedback")
        if feedback and feedback.get("blockReason"):
            self._reason = "SAFETY"
        usage = chunk.get("usageMetadata")
        self._usage.update(usage or {})
        reply.usage = _read_usage(self._usage)
        if usage and self._reason:
            self._has_final_usage = True

    @property
    def has_ending(self) -> bool:
        return bool(self._reason)

    @property
    def is_complete(self) -> bool:
        return self._has_final_usage

    def end(self, *, said_done: bool) -> None:
        """There is no closing event, and some models give a reason on every chunk. So only this ends a stream."""
        if self._reason:
            self._finish()

    def _candidate(self, candidate: wire.Candidate) -> None:
        content = candidate.get("content")
        if content:
            for part in content.get("parts", ()):
                self._part(part)
        self._grounding.update(candidate.get("groundingMetadata") or {})
        reason = (candidate.get("finishReason") or "").upper()
        if reason not in ("", "FINISH_REASON_UNSPECIFIED"):
            self._reason = reason
            self._explanation = candidate.get("finishMessage") or ""

    def _part(self, part: wire.Part) -> None:
        if "functionCall" in part:
            self._seal(part, "call_signature")
            self._call(part["functionCall"])
        elif part.get("thought"):
            self._passage_start = len(self._text)
            self.blocks.delta("reasoning", _THOUGHT, part.get("text", ""))
            self._seal(part, "text_signature")
        elif "text" in part:
            if "thoughtSignature" in part:
                self._seal(part, "text_signature")
            self._text.append(part["text"])
            self.blocks.delta("text", _TEXT, part["text"])
        elif "toolCall" in part or "toolResponse" in part:
            self.blocks.seal(_THOUGHT, {"part": part}, "")  # Google wants these back as they are.
        elif "inlineData" in part or "fileData" in part:
            self.blocks.cannot_carry(Failure(502, "The provider answered with a file, which this client cannot take."))
        elif "executableCode" in part or "codeExecutionResult" in part:
            self.blocks.lose("code that Google ran")
        else:
            self._seal(part, "text_signature")

    def _seal(self, part: wire.Part, name: str) -> None:
        signature = part.get("thoughtSignature")
        if signatures.is_real(signature):
            self.blocks.seal(_THOUGHT, {name: signature}, signature)

    def _call(self, call: wire.FunctionCall) -> None:
        if "partialArgs" in call:
            self.blocks.cannot_carry(WireError("a tool call's arguments come in pieces, which was not asked for"))
        self._calls += 1
        self._passage_start = len(self._text)
        self.blocks.call(self._calls, call.get("id", ""), call.get("name", ""))
        self.blocks.arguments(self._calls, jsonio.dumps_text(call.get("args") or {}))
        self.blocks.end_call(self._calls)

    def _finish(self) -> None:
        if self._grounding:
            self._cite()
        reason = self._reason or "STOP"
        words = shorten(f"{reason}. {self._explanation}".strip(), 500)
        if reason in _BAD_CALLS:
            self.blocks.cannot_carry(bad_tool_call(words))
        elif reason not in _ENDINGS:
            self.blocks.cannot_carry(Failure(502, f"The provider stopped early: {words}"))
        self.blocks.finish(_ENDINGS.get(reason, "finished"))

    def _cite(self) -> None:
        skipped = len("".join(self._text[: self._passage_start]))
        for citation in grounding.read_citations(self._grounding, "".join(self._text), self._part_starts):
            if citation.start < skipped:
                self.blocks.lose("a citation of text that came before a thought or a tool call")
            else:
                self.blocks.cite(citation._replace(start=citation.start - skipped, end=citation.end - skipped))
        # Google does not say which query found which page.
        pages = list(grounding.read_pages(self._grounding).values())
        queries = self._grounding.get("webSearchQueries") or []
        if pages or queries:
            self.blocks.search("; ".join(queries), pages, failed=False)


def _only_text(chunk: Json) -> str | None:
    """The chunk's text, if that is all that it adds to the reply."""
    try:
        [candidate] = chunk["candidates"]
        [part] = candidate["content"]["parts"]
        text = part["text"]
    except (KeyError, TypeError, ValueError):
        return None
    is_plain = len(part) == 1 and candidate.keys() <= _PLAIN_CANDIDATE and not candidate.get("index")
    if is_plain and type(text) is str and "error" not in chunk:
        return text
    return None


def _check_is_chunk(payload: Json) -> None:
    if is_error(payload):
        raise read_error(payload)
    if payload and _REPLY_FIELDS.isdisjoint(payload):
        raise not_a_reply(payload, "a stream of Gemini replies")


def _part_starts(reply: wire.Reply) -> dict[int, int]:
    """The byte of the reply's text at which each of its parts begins."""
    starts = {}
    size = 0
    candidates = reply.get("candidates") or [{}]
    content = candidates[0].get("content") or {}
    for place, part in enumerate(content.get("parts", ())):
        starts[place] = size
        if not part.get("thought"):
            size += len(part.get("text", "").encode())
    return starts


def _read_usage(usage: wire.Usage) -> Usage:
    thoughts = usage.get("thoughtsTokenCount") or 0
    return Usage(
        input=(usage.get("promptTokenCount") or 0) + (usage.get("toolUsePromptTokenCount") or 0),
        output=(usage.get("candidatesTokenCount") or 0) + thoughts,
        cached=usage.get("cachedContentTokenCount") or 0,
        reasoning=thoughts,
    )
