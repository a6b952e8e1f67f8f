"""The engine's layers, which the compiler cannot check, since it sees the included files as one."""

import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "src/vecsched"
TICK_LAYERS = [
    "containers",
    "state",
    "fleet",
    "fit",
    "pending",
    "accounting",
    "lookahead",
    "gate",
    "policy",
    "explain",
    "tick",
    "api",
]
COLD_LAYERS = ["config", "queries", "persist", "check"]
LAYERS = TICK_LAYERS + COLD_LAYERS
# The first sets every section up, and the others restore them from records.
MAY_ASSIGN_ANY = ("state/lifetime.pxi", "persist/load.pxi", "persist/follow.pxi")


def layer_of(name):
    return name.partition("/")[0]


def includes():
    units = (PACKAGE / "_core.pyx").read_text() + (PACKAGE / "_engine/cold.pyx").read_text()
    return re.findall(r'^include "(?:_engine/)?(.+)"', units, re.MULTILINE)


@pytest.fixture
def sources():
    """The text of each file by name, with each layer's .pxd files before its .pxi files."""
    engine = PACKAGE / "_engine"
    declarations = sorted(path.relative_to(engine).as_posix() for path in engine.rglob("*.pxd"))
    names = sorted([*declarations, *includes()], key=lambda name: LAYERS.index(layer_of(name)))
    return {name: (engine / name).read_text() for name in names}


def code_of(text):
    """Leave out comments and strings."""
    return re.sub(r'"""[\s\S]*?"""|"(?:[^"\\\n]|\\.)*"|#.*', "", text)


def definitions_in(text):
    code = code_of(text)
    functions = re.findall(r"^c?def [^=(:\n]*?(\w+)[(=]", code.replace(" =", "="), re.MULTILINE)
    types = re.findall(r"^cdef (?:struct|class|enum) (\w+)", code, re.MULTILINE)
    enums = re.findall(r"^cdef enum.*\n((?:    .*\n)+)", code, re.MULTILINE)
    return {*functions, *types, *re.findall(r"^    (\w+)", "".join(enums), re.MULTILINE)}


def names_in(text):
    """Return the names that a file uses, leaving out fields, attributes, methods and keyword arguments."""
    code = re.sub(r"(?m)^    c?def [^=(\n]*\(", "(", code_of(text))
    code = re.sub(r"(?m)^(    \w+) \w+ *$", r"\1", code)
    return set(re.findall(r"(?<![.\w])[A-Za-z_]\w*(?![\w=])", code))


def misplaced_uses(sources):
    """Return each use of a name from a later file, or of another file's private name."""
    order = list(sources)
    homes = {symbol: name for name, text in sources.items() for symbol in definitions_in(text)}
    del homes["Engine"]  # _core.pxd declares its fields, and the functions before its methods take one
    found = []
    for name, text in sources.items():
        for symbol in sorted(names_in(text) & set(homes) - definitions_in(text)):
            home = homes[symbol]
            # A .pxd file cimports what it uses, so within a layer the compiler keeps those free of cycles.
            are_peers = layer_of(home) == layer_of(name) and home.endswith(".pxd")
            if symbol.startswith("_") or (order.index(home) > order.index(name) and not are_peers):
                found.append(f"{name} uses {symbol} of {home}")
    return found


def foreign_writes(sources):
    """Return each place where a section of `Core` is changed outside the layer that owns it."""
    owners = dict(re.findall(r"(\w+)  # owner: (\w+)", sources["state/core.pxd"]))
    containers = "".join(text for name, text in sources.items() if layer_of(name) == "containers")
    mutators = "|".join(re.findall(r"(\w+)\((?:Slab|Heap|HashIndex|LoserTree)\* ", containers))
    found = []
    for name, text in sources.items():
        code = code_of(text)
        targets = re.findall(r"(?m)^ *(?!cdef |if |elif |while |return )(\S.*?) [-+|&^]?= (?!.* = )", code)
        written = re.findall(r"(?:^|, |= )(?:e\.|self\.)?s\.(\w+)\.", "\n".join(targets), re.MULTILINE)
        written += re.findall(rf"(?:{mutators})\(&(?:e\.|self\.)?s\.(\w+)", code)
        written += re.findall(r"cdef (?!const)\w+\* \w+ = &(?:e\.|self\.)?s\.(\w+)", code)
        found += [
            f"{name} changes {section}, which {owners[section]} owns"
            for section in sorted(set(written))
            if owners[section] not in ("any", layer_of(name)) and name not in MAY_ASSIGN_ANY
        ]
    return found


def shared_scratch(sources):
    users = {}
    for name, text in sources.items():
        if layer_of(name) not in ("state", "check"):
            for buffer in set(re.findall(r"s\.scratch\.(\w+)", code_of(text))):
                users.setdefault(buffer, []).append(name)
    return {buffer: names for buffer, names in users.items() if len(names) > 1}


def test_every_file_is_included_once_and_in_the_order_of_the_layers():
    engine = PACKAGE / "_engine"
    assert sorted(includes()) == sorted(path.relative_to(engine).as_posix() for path in engine.rglob("*.pxi"))
    assert includes() == sorted(includes(), key=lambda name: LAYERS.index(layer_of(name)))


def test_a_file_uses_only_the_public_names_of_earlier_files(sources):
    assert misplaced_uses(sources) == []


def test_only_its_owner_changes_a_section_of_the_state(sources):
    assert foreign_writes(sources) == []


def test_each_scratch_buffer_is_named_in_one_file(sources):
    assert shared_scratch(sources) == {}


@pytest.mark.parametrize(
    ("line", "check", "expected"),
    [
        ("run_tick(s, 1)", misplaced_uses, ["fit/fit.pxi uses run_tick of tick/run_tick.pxi"]),
        ("could_use(s)", misplaced_uses, ["fit/fit.pxi uses could_use of fit/feasibility.pxi"]),
        ("cdef Why why", misplaced_uses, ["fit/fit.pxi uses Why of explain/why.pxd"]),
        ("_suits(s)", misplaced_uses, ["fit/fit.pxi uses _suits of fit/node_fit.pxi"]),
        ("a, s.tick.number = 1, 2", foreign_writes, ["fit/fit.pxi changes tick, which tick owns"]),
        ("s.tick.number += 1", foreign_writes, ["fit/fit.pxi changes tick, which tick owns"]),
        ("heap_pop(&s.tick.by_priority)", foreign_writes, ["fit/fit.pxi changes tick, which tick owns"]),
        ("cdef Tick* tick = &s.tick", foreign_writes, ["fit/fit.pxi changes tick, which tick owns"]),
        (
            "s.scratch.best_victims",
            shared_scratch,
            {"best_victims": ["fit/fit.pxi", "policy/preemption.pxi"]},
        ),
    ],
)
def test_a_violation_is_found(sources, line, check, expected):
    sources["fit/fit.pxi"] += f"\n\ncdef void added():\n    {line}\n"
    assert check(sources) == expected
