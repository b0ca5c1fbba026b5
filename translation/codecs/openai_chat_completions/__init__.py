from crosswire.protocol.openai_chat_completions import Request
from crosswire.translation.codec import Codec
from crosswire.translation.rules.errors import openai_error

from . import relay, reply_reader, reply_writer, request_reader, request_writer

CODEC = Codec(
    request_model=Request,
    conversation_fields=frozenset(("messages", "tools", "tool_choice", "parallel_tool_calls")),
    read_request=request_reader.read,
    write_request=request_writer.write,
    reply_reader=reply_reader.Reader,
    stream_writer=reply_writer.Writer,
    write_reply=reply_writer.write,
    write_error=openai_error,
    needs_lowering=relay.needs_lowering,
    prepare_relay=relay.prepare,
    relay=relay.ChatRelay,
)
