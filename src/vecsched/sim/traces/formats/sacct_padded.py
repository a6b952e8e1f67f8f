"""The table that sacct prints by default: columns of fixed width, under a header and a rule of dashes."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import AnyStr, Final

from vecsched.model.errors import InvalidInput, quote
from vecsched.sim.traces.formats.sacct_jobs import why_no_job
from vecsched.sim.traces.source import Source
from vecsched.sim.traces.tables.table import Columns, Header, key_of

_RULE: Final = re.compile(r" *-+(?: +-+)+\s*")
_TITLE_LINES: Final = 100
# The first characters of these say all that a replay needs.
_MAY_BE_CUT: Final = frozenset({"state", "nodelist", "user", "jobname", "partition"})
# When the first field is whole, the second is not used.
_STANDS_IN_FOR: Final = (
    *(("jobid", "jobidraw"), ("jobidraw", "jobid"), ("elapsedraw", "elapsed"), ("elapsed", "end")),
    *(("timelimitraw", "timelimit"), ("timelimit", "timelimitraw")),
)


def find_header(source: Source) -> Header | None:
    """Return the line that names a job's id and has a rule under it."""
    for number, (line, rule) in enumerate(itertools.pairwise(source.head[:_TITLE_LINES]), 1):
        if _RULE.fullmatch(rule) and {"jobid", "jobidraw"}.intersection(map(key_of, line.split())):
            return Header(number, " ", tuple(line.split()))
    return None


class PaddedTable(Columns):
    """The rows below the rule, which shows how wide each column is."""

    def __init__(self, source: Source, header: Header, known: Sequence[str]) -> None:
        super().__init__(source, header, known, {})
        self._source = source
        self._titles, self._rule = (line.rstrip() for line in source.head[header.line - 1 : header.line + 1])
        self._ends = [match.end() for match in re.finditer("-+", self._rule)]
        if len(self._ends) != len(header.cells):
            raise source.error(
                header.line,
                f"the header has {len(header.cells)} names, and the rule under it has {len(self._ends)}.",
                "Give the table as sacct wrote it.",
            )

    def sample(self) -> list[list[str]]:
        """Return the first rows, to learn from how the file writes its values."""
        return [self._cells(line) for line in self._source.head[self.header.line :] if self._is_row(line)]

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row's line and cells. Empty lines, comments and repeats of the header are no rows."""
        # Only where the last column is aligned to the right is every whole row as long as the rule.
        shortest = len(self._rule) if len(self._titles) == len(self._rule) else self._ends[-2]
        below = itertools.islice(enumerate(self._source.lines(), 1), self.header.line, None)
        for number, line in below:
            if self._is_row(line):
                if not line.endswith("\n") and len(line.encode()) < shortest:
                    raise self._source.error(
                        number,
                        "the trace is cut off mid-row.",
                        "Copy the file again, or remove this last line.",
                    )
                yield number, self._cells(line)

    def whole_values(self, job: dict[str, str], positions: Mapping[str, int]) -> dict[str, str]:
        """Return a row's fields, unless sacct cut one that is needed short, which it marks with `+`."""
        cut = [name for name, value in job.items() if value.endswith("+")]
        for name in cut:
            if name == "state":
                job[name] = job[name][:-1]
            elif name.startswith("timelimit") and job[name][0].isalpha():
                job[name] = "UNLIMITED"
            # A step has no partition or user, and the cut may have taken its dot.
            elif name.startswith("jobid") and "" in (job.get("partition"), job.get("user")):
                job[name] += "."
        if not cut or why_no_job(job):
            return job
        for whole, spare in _STANDS_IN_FOR:
            if spare in cut and job.get(whole) and whole not in cut:
                job[spare] = ""
        # An allocation says all that its request does, except whether the job asked for its type of GPU.
        allocation = "" if "alloctres" in cut else job.get("alloctres", "")
        if "mem=" in allocation and "gres/gpu:" not in allocation:
            job |= dict.fromkeys({"reqtres", "reqmem"}.intersection(cut), "")
        for name in cut:
            if name not in _MAY_BE_CUT and job[name].endswith("+"):
                title = self.header.cells[positions[name]]
                raise InvalidInput(
                    f"sacct cut {title} short, to {quote(job[name])}.\n"
                    f"Run it again with --parsable2, or with a wider column, as in --format {title}%100."
                )
        return job

    def _is_row(self, line: str) -> bool:
        return line.rstrip() not in ("", self._titles, self._rule) and not line.startswith("#")

    def _cells(self, line: str) -> list[str]:
        if line.isascii() or len(line.rstrip()) == len(self._rule):
            return [cell.strip() for cell in _split(line, " ", self._ends)]
        # sacct pads to a number of bytes, not of characters.
        return [cell.decode(errors="replace").strip() for cell in _split(line.encode(), b" ", self._ends)]


def _split(line: AnyStr, space: AnyStr, ends: Sequence[int]) -> Iterator[AnyStr]:
    """Yield a row's cells. A number or a duration too wide for its column pushes the rest to the right."""
    start = shift = 0
    for end in ends[:-1]:
        stop = line.find(space, end + shift)
        stop = max(len(line), end + shift) if stop < 0 else stop
        yield line[start:stop]
        start, shift = stop, stop - end
    yield line[start:]
