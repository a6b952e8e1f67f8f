"""Spark applications described in Python, for those who have no manifest."""

from collections.abc import Mapping
from typing import Any

import attrs

from vecsched import Resources
from vecsched.demand import Context, Field, PodSpec, Workload
from vecsched_spark._conf import Conf
from vecsched_spark._masters import Application, roles, workload_of_application
from vecsched_spark._sizing import LANGUAGES, Language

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
        roles(_application(self), note=lambda text: None)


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
        roles(_application(self), note=lambda text: None)


def python_spec(obj: Spark | SparkConf, context: Context) -> Workload:
    """Return the workload of a `Spark` or a `SparkConf`."""
    return workload_of_application(_application(obj), context)


def pyspark_conf(obj: Any, context: Context) -> Workload:
    """Return the workload of a `pyspark.SparkConf`, which belongs to a Python application."""
    app = Application(Conf(Field(dict(obj.getAll()))), "python", kubernetes_mode="cluster", bases={})
    return workload_of_application(app, context)


def _application(spec: Spark | SparkConf) -> Application:
    arguments = Field(attrs.asdict(spec, recurse=False))
    language = arguments["language"].choice(LANGUAGES)
    conf = Conf(arguments["conf"], {key: arguments.get(name) for name, key in _KEYS.items()})
    bases = {}
    if (gpu := arguments.get("executor_gpu")).present:
        if conf.under("spark.executor.resource.gpu.amount"):
            raise gpu.error("conf sets spark.executor.resource.gpu.amount too. Keep one of them.")
        bases["executor"] = PodSpec(gpu.parse(lambda value: Resources(gpu=value)))
    return Application(conf, language, kubernetes_mode="cluster", bases=bases)
