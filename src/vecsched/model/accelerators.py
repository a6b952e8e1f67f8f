"""Accelerator models: their many spellings, their families, and which request allows which device.

A spelling is cut into words. Words that name a vendor, a brand, an architecture or a socket say nothing
about the model and are dropped; what is left is looked up in `_TABLE`. So a new model needs one entry,
not one for each cloud's way of writing it.
"""

import re
from functools import lru_cache
from typing import Final

from vecsched.model.errors import InvalidInput, quote
from vecsched.model.names import parse_name

# Family -> models. After "=" come other spellings. "A100/80GB" is the model A100-80GB, a roomier
# A100: asking for an A100 allows it, but not the reverse.
_TABLE: Final = {
    "NVIDIA": (
        "K80 M60 P4 P40 P100 V100 V100/32GB T4 T4G A2 A10 A10G A16 A30 A40 A100 A100/80GB A800 L4 L20 L40 "
        "L40S H20 H100 H100/NVL H200 H200/NVL H800 GH200 B200 B300 GB10 GB200 GB300 RTX-3090 RTX-4090 "
        "RTX-5090 RTX-A4000=A4000 RTX-A5000=A5000 RTX-A6000=A6000 "
        "RTX-4000-ADA RTX-5000-ADA RTX-6000-ADA RTX-PRO-2000 RTX-PRO-4000 RTX-PRO-4000/SFF RTX-PRO-4500 "
        "RTX-PRO-4500/SERVER RTX-PRO-5000 RTX-PRO-5000/72GB RTX-PRO-6000 RTX-PRO-6000/WORKSTATION "
        "RTX-PRO-6000/SERVER=RTX-PRO-SERVER-6000 RTX-PRO-6000/MAX-Q=RTX-PRO-6000-MAX-Q-WORKSTATION"
    ),
    "AMD": "MI100 MI210 MI250 MI250X MI300A MI300X MI325X MI350X MI355X",
    "TPU": "V2 V3 V4 V5E=V5LITE=V5LITEPOD V5P V6E=TRILLIUM V7X=TPU7X=IRONWOOD",
    "Neuron": "Inf1=INFERENTIA Inf2=INFERENTIA2 Trn1=TRAINIUM Trn1n Trn2=TRAINIUM2 Trn2u Trn3=TRAINIUM3",
    "Gaudi": "Gaudi1 Gaudi2 Gaudi3",
}
FAMILIES: Final = tuple(_TABLE)
# What a bare count asks for, and the model of a node that gives only a count.
DEFAULT_FAMILY: Final = "NVIDIA"
# This ends the name of a share of a device, by time-slicing or MPS, as it does in NVIDIA's product label.
SHARED: Final = "-SHARED"

_FAMILY_WORDS: Final = {family.upper(): family for family in FAMILIES} | {
    "HABANA": "Gaudi",
    "INSTINCT": "AMD",
}
_BRANDS: Final = frozenset({"TESLA", "GEFORCE", "GOOGLE", "AWS", "AMAZON", "INTEL", "COM", "AI", "GPU"})
_PACKAGING: Final = re.compile(
    r"SXM[0-9]?|PCIE|HBM[0-9]?E?|OAM|MEGA|SLICE|PODSLICE|DEVICE|BLACKWELL|GENERATION|EDITION"
)
_SHARED_WORD: Final = re.compile(r"(?:^|[\s_/.-]+)SHARED(?![^\s_/.-])")
_MEMORY: Final = re.compile(r"([0-9]+)G(?:I?B|I)?")
_MIG: Final = re.compile(r"(?:MIG[\s_-]*)?(?<![0-9])((?:[0-9]C\.)?[0-9]G\.[0-9]+GB)((?:[.+-][A-Z]+)*)$")


def _read_table() -> tuple[dict[str, str], dict[str, str], dict[str, str]]:
    spellings, families, bases = {}, {}, {}
    for family, entries in _TABLE.items():
        for entry in entries.split():
            name, *others = entry.split("=")
            model = name.replace("/", "-")
            families[model] = family
            if "/" in name:
                bases[model] = name.partition("/")[0]
            for spelling in (model, *others):
                spellings[spelling.upper().replace("-", "")] = model
    return spellings, families, bases


_MODEL_BY_SPELLING, _FAMILY_BY_MODEL, _BASE_BY_MODEL = _read_table()


def canonical(name: str) -> str:
    """Return the one name of a model or family: `nvidia-tesla-h100` gives `H100`."""
    return _canonical(parse_name(name, "accelerator model"))


def known_model(name: str) -> str | None:
    """Return the listed model that `name` spells, if any."""
    return _MODEL_BY_SPELLING.get(name.upper().replace("-", ""))


def family_of(model: str) -> str:
    """Return the family of a canonical model. A family is its own."""
    model = model.removesuffix(SHARED)
    parent = _slice_of(model)[0] or model
    return _FAMILY_BY_MODEL.get(parent) or _FAMILY_WORDS.get(parent.partition("-")[0].upper(), DEFAULT_FAMILY)


def allows(asked: tuple[str, ...], model: str) -> bool:
    """Tell whether a request for any of `asked` (empty: a bare count) may use a device of `model`.

    All names are canonical.
    """
    return any(_allows(one, model) for one in asked or (DEFAULT_FAMILY,))


def _allows(asked: str, model: str) -> bool:
    asked_parent, asked_profile = _slice_of(asked.removesuffix(SHARED))
    parent, profile = _slice_of(model.removesuffix(SHARED))
    if asked_profile != profile or asked.endswith(SHARED) != model.endswith(SHARED):
        return False
    # Kubernetes names a slice by its profile alone, so a parent that is not known cannot disagree.
    if not asked_parent or not parent:
        return True
    return asked_parent in (parent, _BASE_BY_MODEL.get(parent), family_of(parent))


def _slice_of(model: str) -> tuple[str, str]:
    """Split a canonical name into its device and its MIG profile; either may be empty."""
    parent, mark, profile = model.rpartition("MIG-")
    # Only a profile is written in lower case.
    return (parent.rstrip("-"), profile) if mark and profile != profile.upper() else (model, "")


@lru_cache(maxsize=4096)
def _canonical(name: str) -> str:
    text = name.strip().upper()
    if ":" in text or "|" in text or "," in text:
        raise InvalidInput(
            f"accelerator model {quote(name)} is not one name. "
            'Write a model such as H100; a request for either of two is "H100|H200:8".'
        )
    if _SHARED_WORD.search(text):
        return _canonical(_SHARED_WORD.sub("", text).strip(" _/.-") or DEFAULT_FAMILY) + SHARED
    if mig := _MIG.search(text):
        # Kubernetes writes the profile 1g.5gb+me as 1g.5gb.me.
        profile = (mig[1] + mig[2].replace("+", ".")).lower()
        parent = _device(text[: mig.start()])
        return f"MIG-{profile}" if parent in ("", DEFAULT_FAMILY) else f"{parent}-MIG-{profile}"
    model = _device(text)
    if not any(c.isalnum() for c in model):
        raise InvalidInput(f"accelerator model {quote(name)} names no device. Write a model such as H100.")
    return model


def _device(text: str) -> str:
    every = re.findall(r"[^\s_/.-]+", re.sub(r"(?<=[0-9])\s+(?=GI?B?\b)", "", text))
    family = next((_FAMILY_WORDS[word] for word in every if word in _FAMILY_WORDS), DEFAULT_FAMILY)
    words = [word for word in every if word not in _FAMILY_WORDS and word not in _BRANDS]
    if not words:
        return family if every == ["GPU"] or any(word in _FAMILY_WORDS for word in every) else "-".join(every)
    core = [f"{m[1]}GB" if (m := _MEMORY.fullmatch(w)) else w for w in words if not _PACKAGING.fullmatch(w)]
    sizeless = [word for word in core if not _MEMORY.fullmatch(word)]
    for spelling in ("".join(core), "".join(sizeless)):
        for whole in (spelling, family.upper() + spelling, spelling.removeprefix("TPU")):
            model = _MODEL_BY_SPELLING.get(whole)
            if model and family in (DEFAULT_FAMILY, _FAMILY_BY_MODEL[model]):
                return model
    # An unlisted name keeps the family it states, so that a bare count never lands on a new TPU.
    return "-".join(words if family == DEFAULT_FAMILY else [family.upper(), *words])
