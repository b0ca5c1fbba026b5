from crosswire.protocol.anthropic_messages import Request
from crosswire.translation.codec import Codec

from . import relay, reply_reader, reply_writer, request_reader, request_writer

CODEC = Codec(
    request_model=Request,
    conversation_fields=frozenset(("system", "messages", "tools", "tool_choice")),
    read_request=request_reader.read,
    write_request=request_writer.write,
    reply_reader=reply_reader.Reader,
    stream_writer=reply_writer.Writer,
    write_reply=reply_writer.write,
    write_error=reply_writer.write_error,
    needs_lowering=relay.needs_lowering,
    prepare_relay=relay.prepare,
    relay=relay.MessagesRelay,
)
