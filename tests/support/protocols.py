"""The three protocols' names and addresses, and the smallest request in each."""

RESPONSES, CHAT, MESSAGES = PROTOCOLS = ("openai_responses", "openai_chat_completions", "anthropic_messages")
PATHS = {RESPONSES: "/v1/responses", CHAT: "/v1/chat/completions", MESSAGES: "/v1/messages"}
VENDORS = {RESPONSES: "https://api.openai.com", CHAT: "https://api.openai.com", MESSAGES: "https://api.anthropic.com"}


def question(protocol, model, text="Hello", *, stream=False):
    turns = [{"role": "user", "content": text}]
    fields = {RESPONSES: {"input": turns}, CHAT: {"messages": turns}, MESSAGES: {"messages": turns, "max_tokens": 1024}}
    return {"model": model, "stream": stream, **fields[protocol]}
