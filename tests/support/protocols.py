"""The protocols' names and addresses, and the smallest request in each."""

# These three have one path each, and name the model in the body.
RESPONSES, CHAT, MESSAGES = PROTOCOLS = ("openai_responses", "openai_chat_completions", "anthropic_messages")
GEMINI = "gemini_generate_content"
ALL_PROTOCOLS = (*PROTOCOLS, GEMINI)
PATHS = {RESPONSES: "/v1/responses", CHAT: "/v1/chat/completions", MESSAGES: "/v1/messages"}
VENDORS = {
    RESPONSES: "https://api.openai.com",
    CHAT: "https://api.openai.com",
    MESSAGES: "https://api.anthropic.com",
    GEMINI: "https://generativelanguage.googleapis.com",
}


def path_of(protocol, model, *, stream=False):
    if protocol != GEMINI:
        return PATHS[protocol]
    return f"/v1beta/models/{model}:{'streamGenerateContent?alt=sse' if stream else 'generateContent'}"


def question(protocol, model, text="Hello", *, stream=False):
    """As the library takes it. On the wire, Gemini's `model` and `stream` are in the path: see `on_the_wire`."""
    if protocol == GEMINI:
        return {"model": model, "stream": stream, "contents": [{"role": "user", "parts": [{"text": text}]}]}
    turns = [{"role": "user", "content": text}]
    fields = {RESPONSES: {"input": turns}, CHAT: {"messages": turns}, MESSAGES: {"messages": turns, "max_tokens": 1024}}
    return {"model": model, "stream": stream, **fields[protocol]}


def on_the_wire(protocol, request):
    """The body of a request that is in the library's form."""
    if protocol != GEMINI:
        return request
    return {name: value for name, value in request.items() if name not in ("model", "stream")}
