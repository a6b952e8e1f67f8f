"""What a Spark application starts under each master: Kubernetes, YARN, standalone and local."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from vecsched import Demand
from vecsched.demand import Context, PodSpec, Workload
from vecsched_spark._conf import Conf
from vecsched_spark._sizing import counts, executor_count, heap_mib, memory_mib, overhead_mib, sized

_LOCAL = re.compile(r"local(?:\[([0-9]{1,9}|\*)(?:\s*,\s*[0-9]+)?\])?")
_APPLICATION_MASTER_HEAP_MIB = 512
_HEAP_ONLY = "Only the JVM heap is counted, since {} reserves no overhead or off-heap memory."


class Role(NamedTuple):
    name: str
    pods: int
    pod: PodSpec


class Application(NamedTuple):
    """A conf, and what it does not tell."""

    conf: Conf
    language: str
    # The deploy mode on Kubernetes if the conf has none. Under the other masters it is `client`.
    kubernetes_mode: str
    # The pod that a role starts from, if it is not an empty one.
    bases: Mapping[str, PodSpec]


def workload_of_application(app: Application, context: Context, kind: str | None = None) -> Workload:
    """Return the workload of an application, with notes about what is left out."""
    pod_sets = [context.pod_set(role.pod, role.pods, name=role.name) for role in roles(app, context.note)]
    name = app.conf["spark.app.name"].text("").strip() or None
    return Workload(Demand(*pod_sets), kind=kind, name=name)


def roles(app: Application, note: Callable[[str], None]) -> list[Role]:
    """Return the processes that start under the conf's master, or raise if the conf does not tell."""
    master = app.conf["spark.master"]
    url = master.text("").strip()
    is_kubernetes = not url or url.startswith("k8s://")
    mode = app.conf["spark.submit.deployMode"]
    client = (
        mode.choice(("cluster", "client"), app.kubernetes_mode if is_kubernetes else "client") == "client"
    )
    if local := _LOCAL.fullmatch(url):
        if not client:
            raise mode.error("a local master has no cluster mode. Write client, or name another master.")
        return _local(app, local[1] or "1", note)
    if is_kubernetes:
        if not url:
            note(
                "No master is named, so this is counted as Spark on Kubernetes. Set spark.master to be sure."
            )
        found = _kubernetes(app, client)
    elif url == "yarn":
        found = _yarn(app, client, note)
    elif url.startswith("spark://"):
        found = _standalone(app, client, note)
    else:
        raise master.error(
            f"the master {url!r:.80} cannot be counted. "
            "Write k8s://HOST, yarn, spark://HOST:PORT or local[N], or give the demand directly."
        )
    if client:
        note("In client mode the driver runs where the application is submitted, so it is not counted.")
    if app.conf.flag("spark.dynamicAllocation.enabled"):
        note("Executors that dynamic allocation adds later are not counted.")
    return found


def _kubernetes(app: Application, client: bool) -> list[Role]:
    return [
        Role(role, count, sized(_base(app, role), app.conf, role, language=app.language, client=client))
        for role, count in counts(app.conf, client=client).items()
    ]


def _yarn(app: Application, client: bool, note: Callable[[str], None]) -> list[Role]:
    conf = app.conf
    note("YARN rounds each container up to its allocation increment, which is not counted.")
    for role in ("am", "driver", "executor"):
        if conf.under(f"spark.yarn.{role}.resource."):
            note(f"The resources under spark.yarn.{role}.resource are not counted.")
    found = [
        Role(role, count, _pod(app, role, _cores(conf, role), memory_mib(conf, role, app.language), note))
        for role, count in counts(conf, client=client).items()
    ]
    # In cluster mode the driver is the application master. In client mode that is one more container.
    if client and not conf.flag("spark.yarn.unmanagedAM.enabled"):
        heap = heap_mib(conf, "yarn.am", _APPLICATION_MASTER_HEAP_MIB)
        pod = _pod(app, "yarn.am", _cores(conf, "yarn.am"), heap + overhead_mib(conf, "yarn.am", heap), note)
        found.insert(0, Role("application-master", 1, pod))
    return found


def _standalone(app: Application, client: bool, note: Callable[[str], None]) -> list[Role]:
    conf = app.conf
    if not client and app.language in ("python", "r"):
        raise conf["spark.submit.deployMode"].error(
            "a standalone master cannot run a Python or R application in cluster mode. Write client."
        )
    note(_HEAP_ONLY.format("a standalone master"))
    wanted = {} if client else {"driver": 1}
    wanted["executor"] = _standalone_executors(conf, note)
    return [
        Role(role, count, _pod(app, role, _cores(conf, role), heap_mib(conf, role), note))
        for role, count in wanted.items()
    ]


def _standalone_executors(conf: Conf, note: Callable[[str], None]) -> int:
    if not conf["spark.executor.cores"].present:
        raise conf["spark.executor.cores"].error(
            "under a standalone master, an executor without this takes all the free cores of its worker, "
            "so it cannot be counted. Set it (--executor-cores)."
        )
    cores, limit = _cores(conf, "executor"), conf["spark.cores.max"]
    dynamic = conf.flag("spark.dynamicAllocation.enabled")
    if not limit.present:
        if dynamic:
            return executor_count(conf, None)
        raise limit.error(
            "under a standalone master, an application without this takes every free core, whatever "
            "spark.executor.instances says, so it cannot be counted. Set it (--total-executor-cores)."
        )
    most = conf.count("spark.cores.max", 0, least=1) // cores
    if not most:
        raise limit.error(f"this is less than one executor's cores, so none starts. Write {cores:,} or more.")
    if dynamic:
        return min(most, executor_count(conf, None))
    if conf.count("spark.executor.instances", most) != most:
        note("A standalone master ignores spark.executor.instances, and goes by spark.cores.max.")
    return most


def _local(app: Application, threads: str, note: Callable[[str], None]) -> list[Role]:
    if threads == "*" or not int(threads):
        cause = (
            "takes every core of whichever machine runs it" if threads == "*" else "has no thread to run on"
        )
        raise app.conf["spark.master"].error(
            f"local[{threads}] {cause}, so it cannot be counted. Write a number of cores, such as local[4]."
        )
    note(_HEAP_ONLY.format("a local master"))
    if "executor" in app.bases or app.conf.under("spark.executor.resource."):
        note("A local master starts no executors, so their GPUs and other resources are not counted.")
    return [Role("driver", 1, _pod(app, "driver", int(threads), heap_mib(app.conf, "driver"), note))]


def _base(app: Application, role: str) -> PodSpec:
    return app.bases.get(role) or PodSpec()


def _cores(conf: Conf, role: str) -> int:
    return conf.count(f"spark.{role}.cores", 1, least=1)


def _pod(app: Application, role: str, cores: int, mib: int, note: Callable[[str], None]) -> PodSpec:
    """Return a process outside Kubernetes, where a resource needs no vendor."""
    requests: dict[str, object] = {"cpu": cores, "memory": f"{mib}Mi"}
    prefix = f"spark.{role}.resource."
    for name in dict.fromkeys(key.partition(".")[0] for key in app.conf.under(prefix)):
        app.conf[f"{prefix}{name}.amount"].required()
        amount = app.conf.count(f"{prefix}{name}.amount", 0)
        vendor = app.conf[f"{prefix}{name}.vendor"].text("").strip()
        if "." in vendor or name == "gpu":
            requests[f"{vendor if '.' in vendor else 'nvidia.com'}/{name}"] = amount
        elif amount:
            note(f"{prefix}{name} is not counted. Set its vendor to count it as a custom resource.")
    return _base(app, role).with_resources({"requests": requests})
