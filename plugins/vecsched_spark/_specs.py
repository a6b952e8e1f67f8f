"""Spark applications described in Python, for those who have no manifest."""

from collections.abc import Mapping
from typing import Any

import attrs

from vecsched import Demand, Resources
from vecsched.demand import Context, Field, PodSpec, Workload
from vecsched_spark._conf import Conf
from vecsched_spark._sizing import LANGUAGES, Language, counts, sized

_KEYS = {
    "executors": "spark.executor.instances",
    "executor_cores": "spark.executor.cores",
    "executor_memory": "spark.executor.memory",
    "driver_cores": "spark.driver.cores",
    "driver_memory": "spark.driver.memory",
}


def _copied(conf: Mapping[str, Any]) -> Mapping[str, Any]:
    return {key: value.value for key, value in Field({"conf": conf})["conf"].required().items()}


@attrs.frozen
class SparkConf:
    """A plain Spark conf. It does not tell the application's `language`, which sets the memory overhead."""

    conf: Mapping[str, Any] = attrs.field(converter=_copied)
    language: Language = attrs.field(default="scala", kw_only=True)

    def __attrs_post_init__(self) -> None:
        _pods(self)


@attrs.frozen(kw_only=True)
class Spark:
    """A Spark application. An argument left out comes from `conf`, or else is Spark's default.

    Memory is the heap, as a JVM size such as `"4g"`. `executor_gpu` is a count or `"H100:1"`.
    """

    executors: int | None = None
    executor_cores: int | None = None
    executor_memory: str | None = None
    executor_gpu: int | str | None = None
    driver_cores: int | None = None
    driver_memory: str | None = None
    language: Language = "scala"
    conf: Mapping[str, Any] = attrs.field(factory=dict, converter=_copied)

    def __attrs_post_init__(self) -> None:
        _pods(self)


def python_spec(obj: Spark | SparkConf, context: Context) -> Workload:
    """Return the workload of a `Spark` or a `SparkConf`."""
    return Workload(Demand(*(context.pod_set(pod, count, name=role) for role, count, pod in _pods(obj))))


def _pods(spec: Spark | SparkConf) -> list[tuple[str, int, PodSpec]]:
    arguments = Field(attrs.asdict(spec, recurse=False))
    language = arguments["language"].choice(LANGUAGES)
    conf = Conf(arguments["conf"], {key: arguments.get(name) for name, key in _KEYS.items()})
    client = conf["spark.submit.deployMode"].choice(("cluster", "client"), "cluster") == "client"
    bases = {"driver": PodSpec(), "executor": PodSpec()}
    if (gpu := arguments.get("executor_gpu")).present:
        if conf.under("spark.executor.resource.gpu.amount"):
            raise gpu.error("conf sets spark.executor.resource.gpu.amount too. Keep one of them.")
        bases["executor"] = PodSpec(gpu.parse(lambda value: Resources(gpu=value)))
    return [
        (role, count, sized(bases[role], conf, role, language=language, client=client))
        for role, count in counts(conf, client=client).items()
    ]
