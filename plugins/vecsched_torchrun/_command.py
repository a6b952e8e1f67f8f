"""Read the node and process counts from a torchrun command line and its environment."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence

from vecsched import InvalidInput

# Every option must be known: only that tells an option's value from the script's name.
_WITH_VALUE = (
    *("nnodes", "nproc-per-node", "node-rank", "master-addr", "master-port", "local-addr", "role"),
    *("rdzv-backend", "rdzv-endpoint", "rdzv-id", "rdzv-conf", "max-restarts", "monitor-interval"),
    *("start-method", "log-dir", "logs-specs", "redirects", "tee", "local-ranks-filter", "numa-binding"),
    *("duplicate-stdout-filters", "duplicate-stderr-filters", "event-log-handler", "signals-to-handle"),
    "shutdown-timeout",
)
_FLAGS = ("standalone", "module", "no-python", "run-path", "use-env", "virtual-local-rank")
_SHORT = {"-m": "module", "-r": "redirects", "-t": "tee"}
_MODULES = ("torch.distributed.run", "torch.distributed.launch")
_VARIABLES = {"nnodes": "PET_NNODES", "nproc-per-node": "PET_NPROC_PER_NODE"}
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)


def counts_in(command: str | Sequence[str], env: Mapping[str, str]) -> tuple[str, str]:
    """Return the text of `--nnodes` and of `--nproc-per-node`, as torchrun would see them."""
    if not isinstance(env, Mapping):
        raise InvalidInput('env must be a mapping, such as {"PET_NNODES": "2"}.')
    words = iter(_words(command))
    variables = {**env, **_read_launcher(words)}
    options = {option: variables.get(variable, "1") for option, variable in _VARIABLES.items()}
    options.update(_read_options(words))
    return options["nnodes"], options["nproc-per-node"]


def _words(command: object) -> Sequence[str]:
    if isinstance(command, str):
        try:
            return shlex.split(re.sub(r"\\\r?\n", "", command))
        except ValueError as error:
            raise InvalidInput(
                f"the command cannot be split into words: {error}. Check its quotes."
            ) from None
    if isinstance(command, Sequence) and all(isinstance(word, str) for word in command):
        return command
    raise InvalidInput('the command must be a string or a list of strings, such as "torchrun train.py".')


def _read_launcher(words: Iterator[str]) -> dict[str, str]:
    """Consume the words up to the launcher's name, and return the variables they assign."""
    assigned: dict[str, str] = {}
    for word in words:
        if word.rpartition("/")[2] == "torchrun" and "=" not in word:
            return assigned
        if word.removeprefix("-m") in _MODULES:
            return assigned
        if match := _ASSIGNMENT.fullmatch(word):
            assigned[match[1]] = match[2]
    raise InvalidInput(
        'the command does not run torchrun. Start it with "torchrun" or "python -m torch.distributed.run".'
    )


def _read_options(words: Iterator[str]) -> dict[str, str]:
    """Consume the words up to the script's name; those after it are the script's own."""
    options: dict[str, str] = {}
    for word in words:
        if word == "--":
            continue
        if not word.startswith("-"):
            return options
        if word.startswith("--"):
            spelling, attached, value = word.partition("=")
        else:
            spelling, attached, value = word[:2], word[2:], word[2:]
        option = _option(spelling)
        if option in _WITH_VALUE:
            options[option] = value if attached else _value(spelling, words)
    raise InvalidInput("the torchrun command names no script. Put one after the options.")


def _value(spelling: str, words: Iterator[str]) -> str:
    value = next(words, None)
    if value is None or value.startswith("--"):
        raise InvalidInput(f"torchrun option {spelling} has no value. Write {spelling}=VALUE.")
    return value


def _option(spelling: str) -> str:
    if spelling in _SHORT:
        return _SHORT[spelling]
    name = spelling.removeprefix("--").replace("_", "-")
    # Like torchrun, take any unambiguous beginning of a name, such as --nnode.
    matches = [option for option in (*_WITH_VALUE, *_FLAGS) if option.startswith(name)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InvalidInput(
            f"torchrun option {spelling!r} is ambiguous. Write one of: --{', --'.join(matches)}."
        )
    raise InvalidInput(
        f"unknown torchrun option {spelling[:80]!r}. Fix it, or move it after the script's name."
    )
