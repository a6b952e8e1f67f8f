"""A trace file as lines of text: unpacked, decoded, and held to limits on its size."""

from __future__ import annotations

import io
import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import BinaryIO

from isal import igzip, igzip_lib

from vecsched._text import decode
from vecsched.model.errors import InvalidInput
from vecsched.sim.traces.options import Options

MAX_LINE_CHARS = 65_536
MAX_TEXT_BYTES = 4 << 30
# Job logs pack 3 to 20 times and gzip's ceiling is 1,030. Small files are harmless at any ratio.
MAX_GZIP_RATIO = 200
_RATIO_APPLIES_FROM_BYTES = 4 << 20

_CHUNK_BYTES = _BATCH_CHARS = 1 << 16
_HEAD_LINES = 1000
_FOREIGN_FORMATS = {
    b"PK\x03\x04": ("a zip archive or a spreadsheet", "Unpack it, or save the sheet as CSV."),
    b"\xd0\xcf\x11\xe0": ("a spreadsheet", "Save the sheet as CSV."),
    b"BZh9": ("packed with bzip2", "Unpack it first, or pack it with gzip."),
    b"\xfd7zXZ": ("packed with xz", "Unpack it first, or pack it with gzip."),
    b"\x28\xb5\x2f\xfd": ("packed with zstd", "Unpack it first, or pack it with gzip."),
    b"\x1f\x8b": ("gzipped twice", "Unpack it once with gunzip."),
    b"PAR1": ("a Parquet file", "Export it as CSV."),
}


class Source:
    """The text of one file, whole or as lines.

    `text` is all of it, with a line feed for every line ending. The limit on a line's length applies only
    to `head` and `lines`.
    """

    def __init__(self, name: str, file: BinaryIO, options: Options | None = None) -> None:
        self.name = name
        self.options = options or Options()
        # Known once every line has been read.
        self.ends_mid_line = False
        self.text = decode(self._unpack(file), name)
        self._batches: Iterator[list[str]] = iter(())

    def __repr__(self) -> str:
        return f"<Source {self.name!r}>"

    @cached_property
    def head(self) -> list[str]:
        """The first thousand lines or so, for readers to recognise their format by."""
        head: list[str] = []
        self._batches = self._split(self.text)
        for batch in self._batches:
            head += batch
            if len(head) >= _HEAD_LINES:
                break
        return head

    def lines(self) -> Iterator[str]:
        """Yield every line from the first, once. Each ends in a line feed, except perhaps the last."""
        return itertools.chain(self.head, itertools.chain.from_iterable(self._batches))

    def error(self, line: int | None, cause: str, hint: str = "", *, mend: str = "") -> InvalidInput:
        """Return an error that names this file and, if given, a line of it. `hint` says how to fix it.

        `mend` is another name for `hint`, which readers in other packages may use as a keyword.
        """
        place = self.name if line is None else f"{self.name}:{line}"
        return InvalidInput(f"{place}: {cause}\n{hint or mend}".rstrip())

    def check_length(self, number: int, line: str) -> None:
        """Refuse a line that is past the limit. `head` and `lines` do this themselves."""
        if len(line) > MAX_LINE_CHARS:
            raise self.error(
                number,
                f"the line is longer than the limit of {MAX_LINE_CHARS:,} characters.",
                "A trace has one job on each line; check that this is the right file.",
            )

    def _unpack(self, file: BinaryIO) -> bytes:
        """Return all of the file's bytes, since one that shows its encoding may come anywhere in it."""
        packed = _CountingReader(file)
        stream = io.BufferedReader(packed)
        gzipped = stream.peek(2).startswith(b"\x1f\x8b")
        # read1 hands over the text before a cut, so that the error can name the line.
        read = igzip.GzipFile(fileobj=stream).read1 if gzipped else stream.read  # type: ignore[no-untyped-call]
        data = io.BytesIO()

        def error_here(cause: str, hint: str) -> InvalidInput:
            return self.error(data.getvalue().count(b"\n") + 1, cause, hint)

        while True:
            try:
                chunk = read(_CHUNK_BYTES)
            except EOFError:
                raise error_here("the gzip data is cut off.", "Copy or download the file again.") from None
            except (igzip.BadGzipFile, igzip_lib.IsalError) as error:  # type: ignore[misc]
                raise error_here(
                    f"the gzip data is damaged ({error}).", "Copy or download the file again."
                ) from None
            if not chunk:
                return data.getvalue()
            if not data.tell():
                self._refuse_foreign(chunk)
            data.write(chunk)
            if data.tell() > max(_RATIO_APPLIES_FROM_BYTES, MAX_GZIP_RATIO * packed.count):
                raise error_here(
                    f"the gzip data unpacks to more than the limit of {MAX_GZIP_RATIO} times its size.",
                    "If it really is a trace, unpack it with gunzip first.",
                )
            if data.tell() > MAX_TEXT_BYTES:
                raise error_here(
                    f"the trace is larger than the limit of {MAX_TEXT_BYTES >> 30} GiB.",
                    "Split it into shorter periods.",
                )

    def _refuse_foreign(self, first: bytes) -> None:
        if first[257:262] == b"ustar":
            raise self.error(None, "this is a tar archive.", "Unpack it and give one of the traces inside.")
        for magic, (kind, hint) in _FOREIGN_FORMATS.items():
            if first.startswith(magic):
                raise self.error(None, f"this is {kind}.", hint)

    def _split(self, text: str) -> Iterator[list[str]]:
        """Yield the lines in batches: as separate strings, all of them would take far more memory."""
        unfinished, lines_read = "", 0
        for start in range(0, len(text), _BATCH_CHARS):
            batch = io.StringIO(unfinished + text[start : start + _BATCH_CHARS]).readlines()
            if max(map(len, batch), default=0) > MAX_LINE_CHARS:
                for number, line in enumerate(batch, lines_read + 1):
                    self.check_length(number, line)
            unfinished = batch.pop() if batch and not batch[-1].endswith("\n") else ""
            lines_read += len(batch)
            yield batch
        if unfinished:
            self.ends_mid_line = True
            yield [unfinished]


class _CountingReader(io.RawIOBase):
    """Counts the bytes taken from a file, which may be a pipe and so have no position."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        self.count += len(data)
        return len(data)
