"""The `#SBATCH` lines of a Slurm batch script, read as `sbatch` reads them."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterator
from typing import NamedTuple

from vecsched.demand._fields import one_typo_apart
from vecsched.model.errors import InvalidInput, quote

COUNTED = (
    *("nodes", "ntasks", "ntasks-per-node", "ntasks-per-gpu", "cpus-per-task", "cpus-per-gpu", "mincpus"),
    *("gres", "gpus", "gpus-per-node", "gpus-per-task", "mem", "mem-per-cpu", "mem-per-gpu", "tmp"),
    *("time", "job-name", "array"),
)
# These change what a job gets, or where or when it runs, in ways that depend on the cluster.
NOT_COUNTED = (
    *("exclusive", "overcommit", "constraint", "nodelist", "nodefile", "exclude", "partition", "licenses"),
    *("gpus-per-socket", "tres-per-task", "ntasks-per-core", "ntasks-per-socket", "sockets-per-node"),
    *("cores-per-socket", "threads-per-core", "extra-node-info", "core-spec", "thread-spec", "switches"),
    *("segment", "contiguous", "resources", "bb", "bbf", "dependency", "begin", "deadline", "hold"),
)
_OTHERS = (
    *("account", "acctg-freq", "batch", "chdir", "cluster-constraint", "clusters", "comment", "container"),
    *("container-id", "cpu-freq", "delay-boot", "distribution", "error", "export", "export-file", "extra"),
    *("get-user-env", "gid", "gpu-bind", "gpu-freq", "gres-flags", "hint", "ignore-pbs", "input"),
    *("kill-on-invalid-dep", "mail-type", "mail-user", "mcs-label", "mem-bind", "network", "nice", "no-kill"),
    *("no-requeue", "oom-kill-step", "open-mode", "output", "oversubscribe", "parsable", "prefer"),
    *("priority", "profile", "propagate", "qos", "quiet", "reboot", "requeue", "reservation", "signal"),
    *("spread-job", "test-only", "time-min", "tres-bind", "uid", "use-min-nodes", "verbose", "wait"),
    *("wait-all-nodes", "wckey"),
)
_KNOWN = (*COUNTED, *NOT_COUNTED, *_OTHERS)
_SHORT = {
    **{"N": "nodes", "n": "ntasks", "c": "cpus-per-task", "G": "gpus", "t": "time", "J": "job-name"},
    **{"a": "array", "C": "constraint", "w": "nodelist", "F": "nodefile", "x": "exclude", "p": "partition"},
    **{"L": "licenses", "B": "extra-node-info", "S": "core-spec", "d": "dependency", "b": "begin"},
    **{"O": "overcommit", "H": "hold", "A": "account", "D": "chdir", "M": "clusters", "m": "distribution"},
    **{"e": "error", "i": "input", "k": "no-kill", "o": "output", "s": "oversubscribe", "q": "qos"},
    **{"Q": "quiet", "v": "verbose", "W": "wait"},
}
_SHORT_SWITCHES = "OHsQvW"
_DIRECTIVE = "#SBATCH"
# Text that was copied from a terminal may start with a color code.
_LOOKS_LIKE_DIRECTIVE = re.compile(r"(?:\s|\x1b\[[0-9;]*m)*#SBATCH\s", re.IGNORECASE)


class Option(NamedTuple):
    name: str
    value: str
    line: int

    def error(self, message: str) -> InvalidInput:
        """Return an error about this option, to raise."""
        if "$" in self.value:
            message = f"{quote(self.value)} has a variable, which sbatch does not expand. Write its value."
        return InvalidInput(f"line {self.line}: --{self.name}: {message}")


def components_of(script: str, note: Callable[[str], None]) -> list[dict[str, Option]]:
    """Return the options of each component of a job, by their full names. The last of one name wins."""
    components: list[dict[str, Option]] = [{}]
    commands_began = False
    ignored: list[int] = []
    for number, line in enumerate(script.splitlines(), 1):
        if commands_began or not line.startswith(_DIRECTIVE):
            if _LOOKS_LIKE_DIRECTIVE.match(line):
                ignored.append(number)
            commands_began = commands_began or line.strip()[:1] not in ("", "#")
            continue
        try:
            words = shlex.split(line.removeprefix(_DIRECTIVE), comments=True)
        except ValueError:
            raise InvalidInput(
                f"line {number}: the line ends in a quote or a backslash. Finish each option on its line."
            ) from None
        if words and words[0].lower() in ("hetjob", "packjob"):
            components.append({})
            del words[0]
        for option in _options(words, number):
            if option.name not in _KNOWN:
                note(f"The option {quote('--' + option.name)} on line {number} is unknown, and not counted.")
            components[-1][option.name] = option
    if ignored:
        rule = "sbatch reads only lines that start with #SBATCH and come before the first command"
        if not any(components):
            raise InvalidInput(f"line {ignored[0]}: {rule}. Move this to the top, with no indentation.")
        others = f" and {len(ignored) - 1:,} more" if len(ignored) > 1 else ""
        note(f"The directive on line {ignored[0]}{others} had no effect: {rule}.")
    return components


def _options(words: list[str], line: int) -> Iterator[Option]:
    pending = words[::-1]
    while pending:
        word = pending.pop()
        if word.startswith("--") and len(word) > 2:
            typed, equals, value = word[2:].partition("=")
            name, is_whole = _full_name(typed, line), bool(equals)
        elif word.startswith("-") and (typed := word[1:].partition("=")[0]) in (*COUNTED, *NOT_COUNTED):
            # As a short option, -mem=4G would be -m with the value em=4G.
            raise InvalidInput(f"line {line}: {quote(word)} has only one hyphen. Write --{typed}.")
        elif word.startswith("-") and word[1:2] in _SHORT:
            name, value, is_whole = _SHORT[word[1]], word[2:], len(word) > 2
            if value and word[1] in _SHORT_SWITCHES:
                pending.append(f"-{value}")
        else:
            raise InvalidInput(
                f"line {line}: {quote(word)} is not an option of sbatch. Write one such as --nodes=2, "
                "with plain hyphens and spaces, and put # before a comment."
            )
        if not is_whole and pending and (name in COUNTED or not pending[-1].startswith("-")):
            value = pending.pop()
        option = Option(name, value, line)
        if name in COUNTED and value in ("", "="):
            raise option.error(f"this has no value. Write --{name}=VALUE, with no spaces.")
        yield option


def _full_name(typed: str, line: int) -> str:
    """Any unambiguous prefix names an option. An unknown name may belong to one of the site's plugins."""
    if typed in _KNOWN:
        return typed
    if typed == "tasks-per-node":
        return "ntasks-per-node"
    matches = [name for name in _KNOWN if name.startswith(typed)]
    if len(matches) == 1:
        return matches[0]
    if matches := matches or [name for name in COUNTED if one_typo_apart(name, typed)]:
        meant = " or ".join(f"--{name}" for name in matches[:4])
        raise InvalidInput(f"line {line}: {quote('--' + typed)} is not one option. Did you mean {meant}?")
    return typed
