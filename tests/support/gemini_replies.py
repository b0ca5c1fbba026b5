"""An `Answer` as Google would send it. Calls come whole, and one signature rides on a part that is no thought."""

import json
from secrets import token_hex

_ENDINGS = {"finished": "STOP", "limit": "MAX_TOKENS", "filtered": "SAFETY"}
_STATUSES = {400: "INVALID_ARGUMENT", 403: "PERMISSION_DENIED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}


def whole(answer, model):
    parts = []
    if answer.reasoning:
        parts.append({"text": answer.reasoning, "thought": True})
    if answer.text or not answer.calls:
        parts.append({"text": answer.text})
    return _last_chunk(answer, parts + _calls(answer), _head(model))


def frames(answer, model, split):
    """`split` cuts a text into the pieces that each get a chunk."""
    head = _head(model)
    parts = [{"text": piece, "thought": True} for piece in split(answer.reasoning)]
    parts += [{"text": piece} for piece in split(answer.text)]
    early_counts = {"promptTokenCount": answer.usage.input, "totalTokenCount": answer.usage.input}
    chunks = [{"candidates": [_candidate([part])], "usageMetadata": early_counts} | head for part in parts]
    if answer.calls:  # Gemini 3 sends the calls first, and the finish in a chunk of its own.
        calls = _signed(_calls(answer), answer.signature)
        chunks.append({"candidates": [_candidate(calls)], "usageMetadata": early_counts} | head)
        chunks.append(_finished(answer, [{"text": ""}]) | head)
    else:
        chunks.append(_last_chunk(answer, [{"text": ""}], head))
    return [frame(chunk) for chunk in chunks]


def frame(chunk):
    return f"data: {json.dumps(chunk)}\r\n\r\n".encode()


def error(status, message):
    return {"error": {"code": status, "message": message, "status": _STATUSES.get(status, "INTERNAL")}}


def _head(model):
    return {"modelVersion": model, "responseId": token_hex(8)}


def _candidate(parts):
    return {"content": {"parts": parts, "role": "model"}, "index": 0}


def _calls(answer):
    """Models before Gemini 3.1 give no ids."""
    named = [(call.id and {"id": call.id}, {"name": call.name, "args": call.arguments}) for call in answer.calls]
    return [{"functionCall": fields | dict(known_by)} for known_by, fields in named]


def _signed(parts, signature):
    if signature:
        holder = next((part for part in parts if "functionCall" in part), parts[-1])
        holder["thoughtSignature"] = signature
    return parts


def _last_chunk(answer, parts, head):
    return _finished(answer, _signed(parts, answer.signature)) | head


def _finished(answer, parts):
    usage = answer.usage
    counts = {"promptTokenCount": usage.input, "totalTokenCount": usage.input + usage.output}
    thoughts = usage.output // 2 if answer.reasoning else 0
    # Google leaves out a count of nought, and counts thoughts beside the candidates' tokens.
    optional = {
        "candidatesTokenCount": usage.output - thoughts,
        "thoughtsTokenCount": thoughts,
        "cachedContentTokenCount": usage.cached,
    }
    counts |= {name: count for name, count in optional.items() if count}
    return {"candidates": [_candidate(parts) | {"finishReason": _ENDINGS[answer.ending]}], "usageMetadata": counts}
