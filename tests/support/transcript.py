"""What a request's body holds, read the same way whatever its protocol."""

from tests.support import gemini_transcript
from tests.support.protocols import CHAT, GEMINI, MESSAGES, RESPONSES


def history(protocol, body):
    if protocol == GEMINI:
        return gemini_transcript.history(body)
    turns = body["input" if protocol == RESPONSES else "messages"]
    return [{"role": "user", "content": turns}] if isinstance(turns, str) else turns


def parts(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def text(content):
    return "".join(part.get("text", "") for part in parts(content))


def nodes(protocol, body):
    """Every message, item and content part of the history, those in tool results too."""
    if protocol == GEMINI:
        return gemini_transcript.nodes(body)

    def walk(content):
        for node in parts(content):
            yield node
            for inner in (node.get("content"), node.get("output")):
                if isinstance(inner, str | list):
                    yield from walk(inner)

    return list(walk(history(protocol, body)))


def tools(protocol, body):
    """The JSON Schema of each function tool, by name."""
    if protocol == GEMINI:
        return gemini_transcript.tools(body)
    declared = [tool.get("function", tool) for tool in body.get("tools") or []]
    key = "input_schema" if protocol == MESSAGES else "parameters"
    return {tool["name"]: tool[key] for tool in declared if key in tool and "name" in tool}


def results(protocol, body):
    """The text of each tool result, by call id."""
    if protocol == GEMINI:
        return gemini_transcript.results(body)
    key, content = {
        RESPONSES: ("call_id", "output"),
        CHAT: ("tool_call_id", "content"),
        MESSAGES: ("tool_use_id", "content"),
    }[protocol]
    return {node[key]: text(node[content]) for node in nodes(protocol, body) if key in node and content in node}


def reasoning(protocol, body):
    """Each replayed piece of signed reasoning, as (text, signature). Gemini takes back no text, so that is None."""
    if protocol == GEMINI:
        return [(None, signature) for signature in gemini_transcript.signatures(body)]
    found = []
    for node in nodes(protocol, body):
        if node.get("type") == "thinking":
            found.append((node.get("thinking"), node.get("signature")))
        elif node.get("type") == "reasoning" and node.get("encrypted_content"):
            found.append((text(node.get("summary")), node["encrypted_content"]))
        found += [(detail.get("text"), detail.get("signature")) for detail in node.get("reasoning_details") or []]
    return found


def images(protocol, body):
    """Each image that the model would see as one, as a URL."""
    if protocol == GEMINI:
        return gemini_transcript.images(body)
    found = []
    for node in nodes(protocol, body):
        match protocol, node:
            case "openai_responses", {"type": "input_image", "image_url": url}:
                found.append(url)
            case "openai_chat_completions", {"type": "image_url", "image_url": {"url": url}}:
                found.append(url)
            case "anthropic_messages", {"type": "image", "source": source}:
                found.append(source.get("url") or f"data:{source['media_type']};base64,{source['data']}")
    return found
