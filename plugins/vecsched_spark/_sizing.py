"""How Spark sizes its processes, and how its Kubernetes backend turns them into pods."""

from typing import Literal, TypeAlias

from vecsched.demand import PodSpec
from vecsched_spark._conf import Conf

Language: TypeAlias = Literal["scala", "java", "python", "r"]
LANGUAGES = ("scala", "java", "python", "r")

_DEFAULT_HEAP_MIB = 1024
_MIN_OVERHEAD_MIB = 384
_JVM_FACTOR, _NON_JVM_FACTOR = 0.1, 0.4


def counts(conf: Conf, *, client: bool, default_executors: int | None = None) -> dict[str, int]:
    """Return how many pods of each role start. `default_executors` is what an operator fills in."""
    executors = executor_count(conf, default_executors)
    return {"executor": executors} if client else {"driver": 1, "executor": executors}


def sized(pod: PodSpec, conf: Conf, role: str, *, language: str, client: bool) -> PodSpec:
    """Return `pod` with the requests and node selector that Spark writes into it."""
    cores = conf.count(f"spark.{role}.cores", 1, least=1)
    request = conf[f"spark.kubernetes.{role}.request.cores"]
    devices = _devices(conf, role)
    requests = {
        "cpu": request if request.present else cores,
        "memory": f"{memory_mib(conf, role, language, _kubernetes_factor(conf, language, client))}Mi",
        **devices,
    }
    pod = pod.with_resources({"requests": requests}, container=container_of(role))
    labels = conf.under("spark.kubernetes.node.selector.") | conf.under(
        f"spark.kubernetes.{role}.node.selector."
    )
    return pod.with_node_rules({"nodeSelector": labels}) if labels else pod


def container_of(role: str) -> str:
    return f"spark-kubernetes-{role}"


def executor_count(conf: Conf, default: int | None) -> int:
    """Return how many executors start."""
    instances = "spark.executor.instances"
    if not conf.flag("spark.dynamicAllocation.enabled"):
        return conf.count(instances, default or 2, least=1)
    start = max(
        conf.count(instances, default or 0),
        conf.count("spark.dynamicAllocation.initialExecutors", 0),
        conf.count("spark.dynamicAllocation.minExecutors", 0),
    )
    most = "spark.dynamicAllocation.maxExecutors"
    if start > conf.count(most, start, least=1):
        raise conf[most].error(
            f"the application starts with {start:,} executors, which is more than this. "
            "Raise it, or lower instances, initialExecutors and minExecutors."
        )
    return start


def heap_mib(conf: Conf, role: str, default: int = _DEFAULT_HEAP_MIB) -> int:
    heap = conf.mib(f"spark.{role}.memory", default)
    if not heap:
        raise conf[f"spark.{role}.memory"].error("this is less than 1 MiB. Write a size such as 4g.")
    return heap


def overhead_mib(conf: Conf, role: str, heap: int, factor: float = _JVM_FACTOR) -> int:
    """Return the memory that is added to a heap. `factor` applies unless the role has its own."""
    own_factor = f"spark.{role}.memoryOverheadFactor"
    if not conf.factor(own_factor, 1):
        raise conf[own_factor].error("Spark refuses 0 here. Write more, or set memoryOverhead.")
    # Spark multiplies doubles and truncates, so 700m at 0.7 gives 489.
    computed = int(conf.factor(own_factor, factor) * heap)
    least = conf.mib(f"spark.{role}.minMemoryOverhead", _MIN_OVERHEAD_MIB)
    return conf.mib(f"spark.{role}.memoryOverhead", max(computed, least))


def _kubernetes_factor(conf: Conf, language: str, client: bool) -> float:
    # Executors learn the larger factor from the driver pod's set-up, which client mode skips.
    factor = _NON_JVM_FACTOR if language in ("python", "r") and not client else _JVM_FACTOR
    return conf.factor("spark.kubernetes.memoryOverheadFactor", factor)


def memory_mib(conf: Conf, role: str, language: str, factor: float = _JVM_FACTOR) -> int:
    """Return the memory of a Kubernetes pod or a YARN container."""
    heap = heap_mib(conf, role)
    total = heap + overhead_mib(conf, role, heap, factor)
    if role == "executor":
        total += _off_heap_mib(conf)
        if language == "python":
            total += conf.mib("spark.executor.pyspark.memory", 0)
    return total


def _off_heap_mib(conf: Conf) -> int:
    if not conf.flag("spark.memory.offHeap.enabled"):
        return 0
    size = conf.mib("spark.memory.offHeap.size", 0, bare_unit=1)
    if not size:
        raise conf["spark.memory.offHeap.size"].error(
            "off-heap memory is enabled, so this must be 1m or more. Write a size with a unit, such as 1g."
        )
    return size


def _devices(conf: Conf, role: str) -> dict[str, int]:
    prefix = f"spark.{role}.resource."
    devices = {}
    for name in dict.fromkeys(key.partition(".")[0] for key in conf.under(prefix)):
        conf[f"{prefix}{name}.amount"].required()
        if amount := conf.count(f"{prefix}{name}.amount", 0):
            vendor = conf[f"{prefix}{name}.vendor"]
            if "." not in vendor.text(""):
                raise vendor.error(
                    "on Kubernetes a resource needs its vendor's domain. Write one such as nvidia.com."
                )
            devices[f"{vendor.text().strip()}/{name}"] = amount
    return devices
