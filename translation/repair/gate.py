"""Holds a relay's events back while the reply may yet need repair, or turn out to be empty.

If all is well they go on as they came. After a repair, the rest of the reply waits for its end and is edited once.
"""

from crosswire.protocol import Json, jsonio
from crosswire.translation.blocks import Blocks
from crosswire.translation.relay import Relay
from crosswire.translation.reply_reader import ReplyReader


class Gate:
    def __init__(self, relay: Relay, blocks: Blocks, reader: ReplyReader) -> None:
        self._relay = relay
        self._blocks = blocks
        self._reader = reader
        self._held: list[bytes] = []  # Parsed, they would take many times the memory.

    def forward(self, payload: Json, data: bytes) -> None:
        """This runs for every token."""
        if self._held or not self._blocks.is_steady:
            data = self._relay.settle(payload, data)
            if self._must_wait(payload):
                self._held.append(data)
                return
            self._release()
        self._relay.forward(payload, data)

    def finish(self) -> None:
        corrections = self._blocks.corrections()
        if corrections:
            events = self._relay.corrected_events([jsonio.loads(data) for data in self._held], corrections)
            self._held = [jsonio.dumps(event) for event in events]
        self._release()
        self._relay.finish()

    def whole(self, payload: Json, body: bytes) -> bytes:
        corrections = self._blocks.corrections()
        if corrections:
            self._relay.correct_whole(payload, corrections)
            body = jsonio.dumps(payload)
        return self._relay.whole(payload, body)

    def _must_wait(self, payload: Json) -> bool:
        if self._blocks.is_holding or self._reader.is_holding:
            return True
        return self._blocks.is_silent and self._relay.says_nothing(payload)

    def _release(self) -> None:
        for data in self._held:
            self._relay.forward(jsonio.loads(data), data)
        self._held = []
        self._blocks.note_sent()
