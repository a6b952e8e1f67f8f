"""The output of one assignment that the leader has yet to commit.

Output is addressed by its offset, in bytes of UTF-8 over all of the assignment's pods. Every request starts
at the first byte that has not been acknowledged, and the service skips the bytes that it has already. So
requests may overlap, be repeated and arrive in any order, and a gap always means that output was dropped.
"""

from collections import deque
from collections.abc import Iterator
from typing import Final

import attrs

from vecsched.worker.protocol import Output

# The service keeps as much, so dropping the oldest output beyond this loses nothing that it would keep.
_KEPT_BYTES: Final = 8 * 2**20
_CHUNK_BYTES: Final = 2**16


@attrs.define
class _Chunk:
    pod: int
    offset: int
    data: bytearray
    mark: str | None = None  # its pod's position at the end of `data`


class OutputBuffer:
    def __init__(self, key: str) -> None:
        self.written_bytes = 0
        self._key = key
        self._chunks: deque[_Chunk] = deque()

    def __len__(self) -> int:
        """Return how many bytes wait."""
        return self.written_bytes - self._chunks[0].offset if self._chunks else 0

    def write(self, pod: int, text: str, mark: str | None) -> None:
        data, start, chunks = text.encode(errors="replace"), 0, self._chunks
        while start < len(data):
            end = _character_start(data, start + _CHUNK_BYTES)
            if not chunks or chunks[-1].pod != pod or len(chunks[-1].data) + end - start > _CHUNK_BYTES:
                chunks.append(_Chunk(pod, self.written_bytes, bytearray()))
            chunks[-1].data += data[start:end]
            self.written_bytes += end - start
            start = end
        if data and mark is not None:
            chunks[-1].mark = mark
        while len(self) > _KEPT_BYTES:
            chunks.popleft()

    def pieces(self, most_bytes: int) -> Iterator[tuple[Output, int]]:
        """Yield the oldest output, up to a size, with the offset at which each piece ends."""
        for chunk in self._chunks:
            if not (size := _character_start(chunk.data, most_bytes)):
                return
            text = chunk.data[:size].decode()
            piece = Output(key=self._key, pod=chunk.pod, offset=chunk.offset, text=text)
            if size == len(chunk.data) and chunk.mark is not None:
                piece["mark"] = chunk.mark
            yield piece, chunk.offset + size
            if size < len(chunk.data):
                return
            most_bytes -= size

    def drop_before(self, offset: int) -> None:
        while self._chunks and (first := self._chunks[0]).offset < offset:
            del first.data[: offset - first.offset]
            first.offset = offset
            if not first.data:
                self._chunks.popleft()


def _character_start(data: bytes | bytearray, at: int) -> int:
    """Return the last position, up to `at`, where UTF-8 can be cut."""
    while at < len(data) and data[at] & 0xC0 == 0x80:
        at -= 1
    return min(at, len(data))
