"""Finds and loads plugins. Every entry-point group goes through this module, and follows the same rules:

1. A plugin from another package replaces the one that vecsched ships under the same key.
2. If two other packages provide different plugins for a key, that key is an error that names both.
3. A plugin is imported when its key is first used, so one that is broken affects only that key.

To add a group, define a `Group` below and list it in `GROUPS`.
"""

from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import Any, Final, Literal, NamedTuple

import attrs

from vecsched.model.errors import InvalidInput, nearest, quote
from vecsched.model.order import BUILT_IN_ORDERS

OWN_PACKAGE: Final = "vecsched"
# The extra that installs the dependencies of the shipped plugins under each module.
_EXTRAS: Final = {"vecsched.worker.kubernetes": "kubernetes"}


@attrs.frozen
class Group:
    """An entry-point group, and what its plugins must look like."""

    name: str
    # What `vecsched plugins` says that the group adds.
    purpose: str
    # How a message refers to one plugin, with `{}` for its key.
    subject: str
    # The functions that a plugin must have. With none, the plugin must itself be a function or a class.
    functions: tuple[str, ...] = ()
    ignores_case: bool = False
    # Shipped plugins that work even where vecsched's own metadata is not installed, as `module:name` by key.
    built_in: Mapping[str, str] = attrs.Factory(dict)
    # Keys that the engine serves itself, and that no plugin can replace.
    reserved: tuple[str, ...] = ()


DEMAND: Final = Group(
    "vecsched.demand",
    "kinds of workload",
    "the plugin for {}",
    built_in={
        "core/Pod": "vecsched.demand._kubernetes:pod",
        "batch/Job": "vecsched.demand._kubernetes:job",
        "batch/CronJob": "vecsched.demand._kubernetes:cron_job",
        "apps/Deployment": "vecsched.demand._kinds.apps:deployment",
        "apps/StatefulSet": "vecsched.demand._kinds.apps:stateful_set",
        "batch.volcano.sh/Job": "vecsched.demand._kinds.volcano:volcano_job",
        "jobset.x-k8s.io/JobSet": "vecsched.demand._kinds.jobset:jobset",
        "kubeflow.org/MPIJob": "vecsched.demand._kinds.kubeflow:mpi_job",
        "kubeflow.org/TFJob": "vecsched.demand._kinds.kubeflow:tf_job",
        "leaderworkerset.x-k8s.io/LeaderWorkerSet": (
            "vecsched.demand._kinds.leader_worker_set:leader_worker_set"
        ),
        "ray.io/RayService": "vecsched_ray._service:ray_service",
        "sparkoperator.k8s.io/ScheduledSparkApplication": (
            "vecsched_spark._scheduled:scheduled_spark_application"
        ),
        "script/sbatch": "vecsched.demand._sbatch:sbatch",
        "python/flyte.TaskEnvironment": "vecsched.demand._flyte_objects:environment",
        "python/flyte._task.TaskTemplate": "vecsched.demand._flyte_objects:task",
        "flyte/actor": "vecsched.demand._flyte:actor",
        **{
            f"flyte/{kind}": "vecsched.demand._flyte:plain_task"
            for kind in ("python", "python-task", "container", "raw-container", "sidecar")
        },
    },
)
KUBERNETES: Final = Group("vecsched.kubernetes", "kinds that run on Kubernetes", "the adapter for {}")
EXECUTORS: Final = Group("vecsched.executors", "ways to run work", 'the executor "{}"')
TRACES: Final = Group(
    "vecsched.traces",
    "formats of job logs",
    'the reader of format "{}"',
    functions=("recognises", "read"),
    ignores_case=True,
)
ORDERS: Final = Group(
    "vecsched.orders", "orders within a queue", 'the order "{}"', ignores_case=True, reserved=BUILT_IN_ORDERS
)
SCORERS: Final = Group(
    "vecsched.scorers",
    "rankings of nodes and clusters",
    'the scorer "{}"',
    ignores_case=True,
    built_in={name: f"vecsched.kernels:{name}" for name in ("least_fragmentation", "pack", "spread")},
)
GROUPS: Final = (DEMAND, KUBERNETES, EXECUTORS, TRACES, ORDERS, SCORERS)


class Loaded(NamedTuple):
    plugin: Any
    package: str


class PluginStatus(NamedTuple):
    """The state of one package's plugin for one key. `problem` says why it cannot be used, or is None."""

    key: str
    package: str
    state: Literal["ok", "broken", "replaced", "needs extra"]
    problem: str | None = None


class MissingExtra(InvalidInput):
    """A shipped plugin needs an optional dependency that is not installed."""


class _Provider(NamedTuple):
    package: str
    entry: metadata.EntryPoint


class Plugins:
    """The plugins of one group that were installed when this object was made."""

    def __init__(self, group: Group) -> None:
        self._group = group
        self._loaded: dict[str, Loaded] = {}
        self._providers = {
            key: [_Provider(OWN_PACKAGE, metadata.EntryPoint(key, target, group.name))]
            for key, target in group.built_in.items()
        }
        # Asking a distribution for its name reads its whole metadata file, so each is asked only once.
        packages: dict[object, str] = {}
        for entry in metadata.entry_points(group=group.name):
            if entry.dist not in packages:
                packages[entry.dist] = entry.dist.name if entry.dist else entry.module
            key = entry.name.lower() if group.ignores_case else entry.name
            self._providers.setdefault(key, []).append(_Provider(packages[entry.dist], entry))

    def __contains__(self, key: str) -> bool:
        return key in self._providers

    def names(self) -> list[str]:
        """Return every key that some package provides, in order."""
        return sorted(self._providers)

    def load(self, key: str) -> Loaded:
        """Return the plugin for a key that is among `names()`, or raise `InvalidInput` with its fault."""
        if key in self._group.reserved:
            raise self.broken(key, "has a name that is built in, so it is never used")
        if key not in self._loaded:
            candidates = self._candidates(key)
            if len({each.entry.value for each in candidates}) > 1:
                names = " and ".join(sorted(f"{each.package} ({each.entry.value})" for each in candidates))
                subject = self._group.subject.format(key)
                raise InvalidInput(f"{subject} is provided by {names}. Uninstall all but one.")
            self._loaded[key] = Loaded(self._import(key, candidates[0]), candidates[0].package)
        return self._loaded[key]

    def broken(self, key: str, cause: str) -> InvalidInput:
        """Return the error for a plugin that cannot be used, naming its package."""
        package, entry = self._candidates(key)[0]
        return InvalidInput(
            f"{self._group.subject.format(key)} is broken: {entry.value}, from the package {package}, "
            f"{cause}. Fix or uninstall that package."
        )

    def statuses(self) -> list[PluginStatus]:
        """Import every plugin that is in use, and return a row for each key and package."""
        rows = [PluginStatus(key, OWN_PACKAGE, "ok") for key in self._group.reserved]
        for key in self.names():
            status = PluginStatus(key, "", "ok")
            try:
                self.load(key)
            except InvalidInput as error:
                status = PluginStatus(
                    key, "", "needs extra" if isinstance(error, MissingExtra) else "broken", str(error)
                )
            in_use = {each.package for each in self._candidates(key)}
            for package in sorted({each.package for each in self._providers[key]}):
                rows.append(
                    status._replace(package=package)
                    if package in in_use
                    else PluginStatus(key, package, "replaced")
                )
        return rows

    def _candidates(self, key: str) -> list[_Provider]:
        """Return the providers from other packages if there are any, and otherwise the shipped one."""
        providers = self._providers[key]
        return [each for each in providers if each.package != OWN_PACKAGE] or providers

    def _import(self, key: str, provider: _Provider) -> Any:
        try:
            plugin = provider.entry.load()
        except (Exception, SystemExit) as error:
            for module, extra in _EXTRAS.items():
                if isinstance(error, ModuleNotFoundError) and provider.entry.value.startswith(module):
                    raise MissingExtra(
                        f"{self._group.subject.format(key)} needs {error.name}. "
                        f"Install vecsched with the extra [{extra}]."
                    ) from None
            raise self.broken(key, f"cannot be imported: {summary(error)}") from error
        if not self._group.functions and not callable(plugin):
            raise self.broken(key, "is not a function or a class")
        for name in self._group.functions:
            if not callable(getattr(plugin, name, None)):
                raise self.broken(key, f"has no function {name}")
        return plugin


def unknown_plugin(noun: str, name: object, known: Sequence[str]) -> InvalidInput:
    """Return the error for a name that no plugin has.

    A name that resembles a known one may still be right, and its package missing, so both fixes are given.
    """
    return InvalidInput(
        f"{noun} {quote(name)} is not one of: {', '.join(known)}.{nearest(name, known)} "
        "If it is a plugin, install its package."
    )


def summary(error: BaseException) -> str:
    """Describe an exception on one line that is free of terminal escapes."""
    text = "".join(c if c.isprintable() else " " for c in str(error)[:300]).rstrip(". ")
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
