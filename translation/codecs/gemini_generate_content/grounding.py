"""Search results and citations. Gemini gives them once, at a reply's end, with offsets that count bytes."""

from collections.abc import Iterable

from crosswire.protocol import gemini_generate_content as wire
from crosswire.translation.events import Block, Citation

BETWEEN_BLOCKS = "\n\n"  # Clients join the parts of a reply with nothing, so a later block of text begins with this.
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))  # In UTF-8, all of a character but its first byte.
_MAX_DRIFT = 2048  # In bytes. It bounds the search for a quotation.


def read_pages(metadata: wire.GroundingMetadata) -> dict[int, Citation]:
    """The web pages that were found, by the number that a citation knows them by."""
    pages = {}
    for number, chunk in enumerate(metadata.get("groundingChunks") or ()):
        web = chunk.get("web") or {}
        url = web.get("uri")
        if url:
            pages[number] = Citation(url, web.get("title") or url)
    return pages


def read_citations(metadata: wire.GroundingMetadata, text: str, part_starts: dict[int, int]) -> list[Citation]:
    """`text` is the passage that they point into. `part_starts` are the bytes at which a whole reply's parts begin."""
    data = text.encode()
    pages = read_pages(metadata)
    spans = []
    for support in metadata.get("groundingSupports") or ():
        segment = support.get("segment") or {}
        part_start = part_starts.get(segment.get("partIndex") or 0, 0)
        start, end = _byte_span(segment, data, part_start)
        for number in support.get("groundingChunkIndices") or ():
            if number in pages:
                spans.append((pages[number], start, end))
    characters = _character_offsets(data, (offset for _, start, end in spans for offset in (start, end)))
    return [page._replace(start=characters[start], end=characters[end]) for page, start, end in spans]


def _byte_span(segment: wire.Segment, data: bytes, part_start: int) -> tuple[int, int]:
    """The offsets are at times a little off. Then the words that the segment quotes decide."""
    start = min(max(part_start + (segment.get("startIndex") or 0), 0), len(data))
    end = min(max(part_start + (segment.get("endIndex") or 0), start), len(data))
    quoted = (segment.get("text") or "").encode()
    if quoted and not data.startswith(quoted, start):
        found = data.find(quoted, max(start - _MAX_DRIFT, 0), start + _MAX_DRIFT + len(quoted))
        if found >= 0:
            return found, found + len(quoted)
    return start, end


def _character_offsets(data: bytes, byte_offsets: Iterable[int]) -> dict[int, int]:
    """Count each character at its first byte, since an offset may fall inside one."""
    offsets = {}
    position = 0
    characters = 0
    for offset in sorted(set(byte_offsets)):
        characters += len(data[position:offset].translate(None, _CONTINUATION_BYTES))
        position = offset
        offsets[offset] = characters
    return offsets


def write(blocks: list[Block]) -> wire.GroundingMetadata:
    """The offsets are into all of the reply's text, which is how Google's clients read them."""
    queries = [block.text for block in blocks if block.kind == "search" and block.text]
    numbers: dict[str, int] = {}
    chunks: list[wire.GroundingChunk] = []
    for block in blocks:
        for page in block.citations:
            if page.url not in numbers:
                numbers[page.url] = len(chunks)
                chunks.append({"web": {"uri": page.url, "title": page.title}})
    metadata: wire.GroundingMetadata = {}
    if queries:
        metadata["webSearchQueries"] = queries
    if chunks:
        metadata["groundingChunks"] = chunks
        metadata["groundingSupports"] = _supports(blocks, numbers)
    return metadata


def _supports(blocks: list[Block], numbers: dict[str, int]) -> list[wire.GroundingSupport]:
    supports: list[wire.GroundingSupport] = []
    block_start = 0
    for block in blocks:
        if block.kind not in ("text", "refusal"):
            continue
        by_span: dict[tuple[int, int], list[int]] = {}
        for citation in block.citations:
            by_span.setdefault((citation.start, citation.end), []).append(numbers[citation.url])
        offsets = _byte_offsets(block.text, (offset for span in by_span for offset in span))
        for (start, end), pages in by_span.items():
            segment: wire.Segment = {
                "startIndex": block_start + offsets[start],
                "endIndex": block_start + offsets[end],
                "text": block.text[start:end],
            }
            supports.append({"segment": segment, "groundingChunkIndices": pages})
        block_start += len(block.text.encode()) + len(BETWEEN_BLOCKS)
    return supports


def _byte_offsets(text: str, character_offsets: Iterable[int]) -> dict[int, int]:
    offsets = {}
    position = 0
    size = 0
    for offset in sorted(set(character_offsets)):
        size += len(text[position:offset].encode())
        position = offset
        offsets[offset] = size
    return offsets
