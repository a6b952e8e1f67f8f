"""Cuts a failing scenario down to the few calls that matter, and writes them out."""

import attrs

from properties.pair import Pair
from vecsched import Queue, VecschedError


def failure(fleet, calls, pair_type):
    """The error that these calls run into, or None."""
    try:
        pair = pair_type(**fleet)
    except VecschedError:
        return None
    try:
        for name, args, kwargs in calls:
            pair.call(name, *args, **kwargs)
    except Exception as error:
        return error
    return None


def without_each(items):
    """The list with a stretch left out, the longest stretches first."""
    size = len(items)
    while size := size // 2:
        for start in reversed(range(0, len(items), size)):
            yield items[:start] + items[start + size :]


def changed_fields(queue):
    plain = attrs.asdict(Queue(queue.name), recurse=False)
    return {field: value for field, value in plain.items() if getattr(queue, field) != value}


def simpler(fleet, calls):
    for fewer in without_each(calls):
        yield fleet, fewer
    for key in ("clusters", "queues", "tenants"):
        for fewer in without_each(fleet[key]):
            yield fleet | {key: fewer}, calls
    for queue in fleet["queues"]:
        for field, value in changed_fields(queue).items():
            plainer = attrs.evolve(queue, **{field: value})
            yield fleet | {"queues": [plainer if q is queue else q for q in fleet["queues"]]}, calls
    for index, (name, args, kwargs) in enumerate(calls):
        if name == "submit":
            for key in [key for key, value in kwargs.items() if key != "queue" and value is not None]:
                fewer = {other: value for other, value in kwargs.items() if other != key}
                yield fleet, [*calls[:index], (name, args, fewer), *calls[index + 1 :]]
        if name == "submit_many":
            singles = [
                ("submit", (id, _nth(args[1], n)), {key: _nth(value, n) for key, value in kwargs.items()})
                for n, id in enumerate(args[0])
            ]
            yield fleet, calls[:index] + singles + calls[index + 1 :]


def _nth(value, n):
    return value[n] if isinstance(value, list) else value


def _show(value):
    if isinstance(value, Queue):
        fields = "".join(f", {field}={getattr(value, field)!r}" for field in changed_fields(value))
        return f"Queue({value.name!r}{fields})"
    return repr(value)


def report(fleet, calls, pair_type=Pair):
    """A short scenario that still fails, with its error."""
    while step := next((case for case in simpler(fleet, calls) if failure(*case, pair_type)), None):
        fleet, calls = step
    lines = [f"use_workers={fleet['use_workers']}, gate={fleet['gate']!r}"]
    lines += map(_show, fleet["clusters"] + fleet["tenants"] + fleet["queues"])
    for name, args, kwargs in calls:
        words = [*map(_show, args), *(f"{k}={v!r}" for k, v in kwargs.items() if v is not None)]
        lines.append(f"{name}({', '.join(words)})")
    error = failure(fleet, calls, pair_type)
    return "\n".join([*lines, f"{type(error).__name__}: {error}"])
