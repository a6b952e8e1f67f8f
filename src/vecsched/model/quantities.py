"""Amounts as people write them, read into exact integers.

No amount passes through binary arithmetic: 1.1 CPUs are 1,100 millicores, where `1.1 * 1000` would
round up to 1,101. A Python float stands for its shortest decimal form. As in Kubernetes, a part
of a millicore or of a byte rounds up.
"""

import math
import numbers
import re
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any

from vecsched.model.errors import InvalidInput, quote
from vecsched.model.limits import MAX_QUANTITY, MAX_SECONDS

_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_QUANTITY = re.compile(rf"([+-]?(?:{_DIGITS}(?:\.[0-9]*)?|\.[0-9]+))(?:[eE]([+-]?[0-9]+))?\s*([A-Za-z]*)")
_LONGEST = 100
# With at most _LONGEST digits, a number at this exponent is past every limit or below every unit,
# so clamping changes no answer, and 1e999999999 is never worked out.
_WIDEST_EXPONENT = 200

_FRACTIONS = {"m": Fraction(1, 10**3), "u": Fraction(1, 10**6), "n": Fraction(1, 10**9)}
_DECIMAL = {letter: 1000**power for power, letter in enumerate("KMGTPE", 1)}
_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
_COUNT_UNITS: dict[str, Fraction | int] = {"": 1, "k": 1000, **_FRACTIONS, **_DECIMAL, **_BINARY}
_BYTE_UNITS = {"": 1, "b": 1, "byte": 1, "bytes": 1} | {
    unit.lower() + tail: size for unit, size in (_DECIMAL | _BINARY).items() for tail in ("", "b")
}
_CPU_UNITS: dict[str, Fraction | int] = {
    **dict.fromkeys(("", "core", "cores", "cpu", "cpus", "vcpu", "vcpus"), 1),
    **dict.fromkeys(("millicore", "millicores"), _FRACTIONS["m"]),
    **_FRACTIONS,
    "k": 1000,
}
_SECONDS: dict[str, Fraction | int] = {
    "ns": _FRACTIONS["n"],
    "us": _FRACTIONS["u"],
    "ms": _FRACTIONS["m"],
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "week", "weeks"), 7 * 86400),
}
_DURATION_PART = re.compile(r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)\s*([a-z]+)\s*")
# Slurm's 2-00:00:00 and the "2 days, 0:00:00" that a timedelta prints.
_CLOCK = re.compile(r"(?:([0-9]+)(?:-| days?,? ))?([0-9]+):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?")

_WRITE_CPU = "Write cores or millicores, such as 8, 0.5 or 500m."
_WRITE_BYTES = "Write a number and a unit, such as 16Gi or 16G."
_WRITE_COUNT = "Write a whole number, such as 8."
_WRITE_DURATION = "Write seconds, or a form such as 90s, 1h30m or 1:30:00."


def parse_cpu(value: object, what: str = "cpu") -> int:
    """Return millicores."""
    if type(value) is int and 0 <= value <= MAX_QUANTITY // 1000:
        return value * 1000
    return _cpu(_text(value, what, _WRITE_CPU), what)


def parse_bytes(value: object, what: str = "memory") -> int:
    """Return bytes. `G` and `GB` are powers of 1,000; `Gi` and `GiB` are powers of 1,024."""
    if type(value) is int and 0 <= value <= MAX_QUANTITY:
        return value
    return _bytes(_text(value, what, _WRITE_BYTES), what)


def parse_count(value: object, what: str, most: int = MAX_QUANTITY, least: int = 0) -> int:
    """Return a whole number from `least` to `most`."""
    if type(value) is int and least <= value <= most:
        return value
    text = _text(value, what, _WRITE_COUNT)
    number, unit = _split(text, what, _WRITE_COUNT, signed=least < 0)
    if unit not in _COUNT_UNITS or (number := number * _COUNT_UNITS[unit]).denominator != 1:
        raise InvalidInput(f"{what} {_quoted(text)} is not a whole number. {_WRITE_COUNT}")
    if number < least:
        raise InvalidInput(f"{what} {_quoted(text)} is below the limit of {least:,}. Write a larger number.")
    return _limited(number, text, what, "", most)


def parse_number(value: object, what: str, least: float, most: float) -> float:
    """Return a plain number from `least` to `most`."""
    hint = f"Write a number from {Decimal(repr(least)):f} to {most:,.0f}."
    text = _text(value, what, hint)
    number, unit = _split(text, what, hint, signed=True)
    if unit or not least <= float(number) <= most:
        raise InvalidInput(f"{what} {_quoted(text)} is {'not a number' if unit else 'out of range'}. {hint}")
    return float(number)


def parse_duration(value: Any, what: str) -> float:
    """Return seconds, from a number, a `timedelta` or text such as `90s`, `1h30m` or `2-00:00:00`."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    elif type(value).__name__ == "timedelta64":
        # numpy calls it an integer, which would be read as seconds whatever its unit.
        try:
            value = float(value / type(value)(1, "s"))
        except TypeError:
            raise InvalidInput(f"{what} {quote(value)} has no fixed length. {_WRITE_DURATION}") from None
    if type(value) in (int, float) and 0 <= value <= MAX_SECONDS:
        return abs(float(value))
    return _duration(_text(value, what, _WRITE_DURATION), what)


def format_cpu(milli: int) -> str:
    """Write millicores as cores, exactly: `8`, `0.5`."""
    cores, rest = divmod(abs(milli), 1000)
    return f"{'-' if milli < 0 else ''}{cores}.{rest:03}".rstrip("0").rstrip(".")


def format_bytes(n: int) -> str:
    """Write bytes for a message, to two decimals at most: `64Gi`, `16G`, `1.5Ti`."""
    exact = exact_bytes(n)
    if isinstance(exact, str) and len(exact.rstrip("i")) <= 4:
        return exact
    for unit, size in reversed(_BINARY.items()):
        if abs(n) >= size:
            return f"{n / size:.2f}".rstrip("0").rstrip(".") + unit
    return f"{n}B" if n else "0"


def format_duration(seconds: float) -> str:
    """Write seconds for a message, in the two largest units: `45s`, `1h30m`, `2d4h`."""
    if seconds < 0:
        return "-" + format_duration(-seconds)
    if seconds < 59.5 or not math.isfinite(seconds):
        return f"{seconds:.3g}s"
    for large, per_large, small, size in (("m", 60, "s", 1), ("h", 60, "m", 60), ("d", 24, "h", 3600)):
        whole, rest = divmod(round(seconds / size), per_large)
        text = f"{whole}{large}{rest}{small}" if rest else f"{whole}{large}"
        if whole < (60 if large == "m" else 24):
            break
    return text


def rough_duration(seconds: float | None) -> str:
    """Write a time span for a table, to the second at best, or a dash if there is none."""
    if seconds is None or math.isnan(seconds):
        return "-"
    return format_duration(round(seconds, 0 if seconds >= 10 else 1))


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, as in `1 job` or `1,200 jobs`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def small_memory_warning(memory_bytes: int | None) -> str | None:
    """Return the end of a warning if an amount is so small that its unit was probably left out."""
    if memory_bytes and memory_bytes < 2**20:
        return f"{memory_bytes:,} bytes of memory. For more, write a unit, such as 64Gi."
    return None


def exact_cpu(milli: int) -> int | str:
    """Return the plainest value that `parse_cpu` reads back as `milli`."""
    return f"{milli}m" if milli % 1000 else milli // 1000


def exact_bytes(n: int) -> int | str:
    """Return the plainest value that `parse_bytes` reads back as `n`."""
    fitting = [(size, unit) for unit, size in (_DECIMAL | _BINARY).items() if n and n % size == 0]
    if not fitting:
        return n
    size, unit = max(fitting)
    return f"{n // size}{'k' if unit == 'K' else unit}"


def _text(value: object, what: str, hint: str) -> str:
    """Spell a number in decimal, so that numbers and strings take one path."""
    if isinstance(value, str):
        text = value.strip()
    elif isinstance(value, bool) or not isinstance(value, (numbers.Real, Decimal)):
        raise InvalidInput(f"{what} {quote(value)} is not a number. {hint}")
    elif isinstance(value, (int, Fraction)) and abs(value) >= 10**_LONGEST:
        raise InvalidInput(f"{what} {quote(value)} is past every limit. {hint}")
    elif isinstance(value, Fraction):
        text = str(Decimal(value.numerator) / value.denominator)
    else:
        text = str(int(value) if isinstance(value, int) else value)
    if len(text) > _LONGEST:
        raise InvalidInput(f"{what} {quote(text)} is longer than the limit of {_LONGEST} characters. {hint}")
    return text


def _quoted(text: str) -> str:
    match = _QUANTITY.fullmatch(text)
    return text if match and not match[3] else quote(text)


def _split(text: str, what: str, hint: str, *, signed: bool = False) -> tuple[Fraction, str]:
    """Return the number and the unit."""
    match = _QUANTITY.fullmatch(text)
    if match is None:
        if re.search(r"[0-9],[0-9]", text):
            raise InvalidInput(
                f"{what} {quote(text)} has a comma, which could mark decimals or thousands. "
                "Write a point for decimals, and nothing between thousands."
            )
        if text.lower().lstrip("+-.") in ("nan", "inf", "infinity"):
            raise InvalidInput(f"{what} {text} is not a finite number. {hint}")
        raise InvalidInput(f"{what} {quote(text)} is not a number. {hint}")
    exponent = max(-_WIDEST_EXPONENT, min(int(match[2] or 0), _WIDEST_EXPONENT))
    number = Fraction(match[1]) * Fraction(10) ** exponent
    if number < 0 and not signed:
        raise InvalidInput(f"{what} {_quoted(text)} is negative. Write 0 or more.")
    return number, match[3]


def _limited(amount: Fraction, text: str, what: str, unit: str, most: int = MAX_QUANTITY) -> int:
    if amount > most:
        limit = "2^53" if most == MAX_QUANTITY else f"{most:,}"
        raise InvalidInput(f"{what} {_quoted(text)} is above the limit of {limit}{unit}. Write less.")
    return math.ceil(amount)


@lru_cache(maxsize=4096)
def _cpu(text: str, what: str) -> int:
    number, unit = _split(text, what, _WRITE_CPU)
    # 500M is half a billion cores to Kubernetes, and a mistake for 500m to everyone else.
    size = None if unit == "M" else _CPU_UNITS.get(unit.lower())
    if size is None:
        raise InvalidInput(f"{what} {quote(text)} is not an amount of CPU. {_WRITE_CPU}")
    return _limited(number * size * 1000, text, what, " millicores")


@lru_cache(maxsize=4096)
def _bytes(text: str, what: str) -> int:
    number, unit = _split(text, what, _WRITE_BYTES)
    size = _FRACTIONS.get(unit) or _BYTE_UNITS.get(unit.lower())
    if size is None:
        raise InvalidInput(f"{what} {quote(text)} is not a quantity. {_WRITE_BYTES}")
    amount = number * size
    # Kubernetes itself prints 1.2Gi as 1288490188800m, so only small amounts are taken for mistakes.
    if 0 < amount < 10**6:
        if unit in _FRACTIONS:
            digits = text[:-1].strip()
            raise InvalidInput(
                f"{what} {quote(text)} would be {float(amount):g} bytes, as {unit} marks a fraction. "
                f"Write {digits}Mi or {digits}M."
            )
        if size == 1 and amount.denominator != 1:
            raise InvalidInput(f"{what} {_quoted(text)} is not a whole number of bytes. {_WRITE_BYTES}")
    return _limited(amount, text, what, " bytes (8Pi)")


@lru_cache(maxsize=4096)
def _duration(text: str, what: str) -> float:
    folded = text.lower()
    if clock := _CLOCK.fullmatch(folded):
        days, hours, minutes, rest = clock.groups()
        if days is None and rest is None:
            raise InvalidInput(
                f"{what} {quote(text)} could be hours and minutes, or minutes and seconds. "
                f"Write {hours}h{minutes}m or {hours}m{minutes}s."
            )
        seconds = int(days or 0) * 86400 + int(hours) * 3600 + int(minutes) * 60 + Fraction(rest or 0)
    else:
        parts = _DURATION_PART.findall(folded)
        if parts and not _DURATION_PART.sub("", folded) and all(unit in _SECONDS for _, unit in parts):
            seconds = sum((Fraction(number) * _SECONDS[unit] for number, unit in parts), Fraction(0))
        else:
            if folded.startswith("-") and folded[1:2].isdigit() and not _QUANTITY.fullmatch(folded):
                raise InvalidInput(f"{what} {quote(text)} is negative. Write 0 or more.")
            seconds, unit = _split(text, what, _WRITE_DURATION)
            if unit and unit.lower() not in _SECONDS:
                raise InvalidInput(f"{what} {quote(text)} is not a duration. {_WRITE_DURATION}")
            seconds *= _SECONDS.get(unit.lower(), 1)
    _limited(seconds, text, what, " seconds", MAX_SECONDS)
    return float(seconds)
