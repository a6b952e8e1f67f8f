"""The kind of each action, and the kinds that each worker runs. The engine matches the two."""

from collections.abc import Mapping, Sequence
from typing import Final

from vecsched._internal import known_actions, set_kind, set_kinds
from vecsched.scheduler import Scheduler
from vecsched.service.storage.rows import LaunchSpec, Worker, decode_launch
from vecsched.service.workers.registry import WorkerRegistry
from vecsched.worker.kinds import (
    ADMITTED,
    COMMAND,
    ENVIRONMENT,
    ENVIRONMENT_IMAGE,
    IMAGE,
    kind_in_environment,
    kind_of_workload,
)

# An executor that does not name its kinds runs all that it could before workers named them.
_ALL: Final = (
    "*",
    f"!{ENVIRONMENT}",
    f"!{ENVIRONMENT_IMAGE}",
    f"!{kind_in_environment('*')}",
    f"!{ADMITTED}",
)
_OF_EARLIER_RELEASES: Final = {"process": (COMMAND,), "kubernetes": (*_ALL, f"!{COMMAND}")}


def kind_of(launch: LaunchSpec) -> str | None:
    """Return the kind of an action outside any environment. None is the engine's default, a bare command."""
    if launch.workload is not None:
        return kind_of_workload(launch.workload)
    return None if launch.image is None else IMAGE


def kind_in(environment: LaunchSpec, manifest_kind: str | None) -> str:
    """Return the kind of an action in an environment. `manifest_kind` is its own, or None for a command."""
    if environment.workload is not None:
        return kind_in_environment(kind_of_workload(environment.workload), manifest_kind)
    return ENVIRONMENT if environment.image is None else ENVIRONMENT_IMAGE


def kinds_of(worker: Worker) -> Sequence[str]:
    if isinstance(worker.kinds, list):
        return worker.kinds
    return _OF_EARLIER_RELEASES.get(worker.executor, _ALL)


def tell_engine(scheduler: Scheduler, registry: WorkerRegistry, cluster: str) -> None:
    """Tell the engine what a cluster's workers run."""
    workers = [each for each in registry.rows if each.cluster == cluster]
    by_worker: Mapping[str, Sequence[str]] = {each.name: tuple(kinds_of(each)) for each in workers}
    if len(distinct := set(by_worker.values())) <= 1:
        set_kinds(scheduler, cluster, next(iter(distinct), None))
        return
    # A node that is away counts only for kinds that a connected worker runs too. Work that needs it then
    # waits as `no_worker`, with a message that says what is missing.
    connected = {
        by_worker[each.name] for each in workers if registry.state_of(each) not in ("gone", "suspect")
    }
    offered = {kind for kinds in connected or distinct for kind in kinds}
    if "*" not in offered:
        by_worker = {name: [kind for kind in kinds if kind in offered] for name, kinds in by_worker.items()}
    set_kinds(scheduler, cluster, (), by_worker)


def give_kinds(scheduler: Scheduler, ids: list[str]) -> None:
    """Give their kinds to actions that a release without kinds stored."""
    for id, each in known_actions(scheduler, ids).items():
        if (kind := kind_of(decode_launch(each.data))) is not None:
            set_kind(scheduler, id, kind)
