"""The Spark operator's SparkApplication, and the Flyte task that becomes one."""

from collections.abc import Mapping
from typing import Any

from vecsched import Demand, Resources
from vecsched.demand import Context, Field, FlyteTask, PodSpec, Workload
from vecsched_spark._conf import Conf
from vecsched_spark._sizing import container_of, counts, sized

_ROLE_KEYS = {
    "cores": "spark.{}.cores",
    "coreRequest": "spark.kubernetes.{}.request.cores",
    "memory": "spark.{}.memory",
    "memoryOverhead": "spark.{}.memoryOverhead",
}
_DYNAMIC_KEYS = ("enabled", "initialExecutors", "minExecutors", "maxExecutors")
# What other kinds call these things. The operator would drop them and start pods of the default size.
_FOREIGN_KEYS = {
    "resources": "cores, memory and gpu",
    "cpu": "cores or coreRequest",
    "replicas": "executor.instances",
    "memoryOverheadFactor": "it directly under spec",
}
# In the order of their protobuf numbers.
_FLYTE_LANGUAGES = ("PYTHON", "JAVA", "SCALA", "R")


def spark_application(obj: Mapping[str, Any], context: Context) -> Workload:
    """Return the workload of a SparkApplication."""
    spec = Field(obj)["spec"].required()
    language = _language(spec)
    client = spec["mode"].choice(("cluster", "client", "in-cluster-client"), "cluster") == "client"
    conf = Conf(spec["sparkConf"], _overrides(spec))
    default = _default_executors(spec["sparkConf"], spec["dynamicAllocation"])
    pod_sets = []
    for role, count in counts(conf, client=client, default_executors=default).items():
        pod = _template(spec[role]["template"]).with_node_rules(spec)
        pod = _mutated(sized(pod, conf, role, language=language, client=client), spec[role], role)
        pod_sets.append(context.pod_set(pod, count, name=role))
    return Workload(Demand(*pod_sets))


def flyte_spark(obj: Mapping[str, Any], context: Context) -> Workload:
    """Return the workload of a Flyte `spark` task. A role's template is its own pod, or the task's."""
    task = FlyteTask(obj)
    custom = task.template["custom"].required()
    conf = Conf(custom["sparkConf"])
    language = _flyte_language(custom["applicationType"])
    models = context.pod_set(task.pod(), 1).resources.gpu_models
    empty = PodSpec(Resources(gpu=f"{'|'.join(models)}:0") if models else None)
    empty = empty.with_node_rules(task.template["k8sPod"]["podSpec"])
    pod_sets = []
    for role, count in counts(conf, client=False, default_executors=1).items():
        own = custom[f"{role}Pod"]["podSpec"]
        template = _with_containers(empty, own, role) if own.present else task.pod()
        if context.pod_set(template, 1).resources.gpus:
            context.note(
                "The GPUs of the task's pods are counted. Flyte before August 2026 gives Spark none."
            )
        pod = sized(template, conf, role, language=language, client=False)
        pod_sets.append(context.pod_set(pod.with_node_rules(own), count, name=role))
    return task.workload(*pod_sets)


def _with_containers(pod: PodSpec, spec: Field, role: str) -> PodSpec:
    """Add the containers of a template. Spark takes the one with its own name, or else the first."""
    containers = sorted(spec["containers"], key=lambda each: each["name"].text("") != container_of(role))
    if containers:
        pod = pod.with_resources(containers[0]["resources"])
    for container in containers[1:]:
        pod = pod.with_container(container)
    for container in spec["initContainers"]:
        pod = pod.with_init_container(container)
    return pod


def _language(spec: Field) -> str:
    """The operator does not pass `type` on: spark-submit goes by the main file's name."""
    stated = spec["type"].choice(("Scala", "Java", "Python", "R"), "Scala").lower()
    suffix = spec["mainApplicationFile"].text("").rpartition(".")[2]
    return {"py": "python", "R": "r", "r": "r"}.get(suffix, stated)


def _overrides(spec: Field) -> dict[str, Field]:
    """Return the fields that the operator passes after `sparkConf`, and which therefore win."""
    overrides = {"spark.executor.instances": spec["executor"]["instances"]}
    for role in ("driver", "executor"):
        overrides |= {key.format(role): spec[role][name] for name, key in _ROLE_KEYS.items()}
        for key, meant in _FOREIGN_KEYS.items():
            if spec[role].get(key).present:
                raise spec[role][key].error(f"the Spark operator does not read this. Write {meant}.")
    for key in ("instances", "cores", "memory", "gpu"):
        if spec.get(key).present:
            raise spec[key].error("this has no effect here. Move it under executor.")
    # This field alone is passed before `sparkConf`.
    factor = "spark.kubernetes.memoryOverheadFactor"
    if not spec["sparkConf"][factor].present and spec["memoryOverheadFactor"].value != "":
        overrides[factor] = spec["memoryOverheadFactor"]
    dynamic = spec["dynamicAllocation"]
    if dynamic["enabled"].flag():
        overrides |= {f"spark.dynamicAllocation.{key}": dynamic[key] for key in _DYNAMIC_KEYS}
    return overrides


def _default_executors(settings: Field, dynamic: Field) -> int | None:
    """The operator's webhook asks for one executor unless it sees dynamic allocation."""
    if dynamic.present:
        return None if dynamic["enabled"].flag() else 1
    # It looks the key up in lower case, so it misses the spelling that Spark reads.
    return None if str(settings.get("spark.dynamicallocation.enabled").value).lower() == "true" else 1


def _template(template: Field) -> PodSpec:
    spec = template["spec"]
    if spec["containers"]:
        return PodSpec(spec)
    if template.get("containers").present:
        raise template["containers"].error("this has no effect here. Move it under spec.")
    # Spark adds its own container to a template that has none.
    return PodSpec({**dict(spec.items()), "containers": [{}]}) if spec else PodSpec()


def _mutated(pod: PodSpec, spec: Field, role: str) -> PodSpec:
    """Apply what the operator's webhook adds to a pod that Spark has built."""
    gpu = spec["gpu"]
    if gpu.present and (quantity := gpu["quantity"].count()):
        name = gpu["name"].text()
        if "/" not in name:
            raise gpu["name"].error("this is not a resource name. Write one such as nvidia.com/gpu.")
        pod = pod.with_resources({"requests": {name: quantity}}, container=container_of(role))
    for container in spec["sidecars"]:
        pod = pod.with_container(container)
    for container in spec["initContainers"]:
        pod = pod.with_init_container(container)
    return pod.with_node_rules(spec)


def _flyte_language(field: Field) -> str:
    if isinstance(field.value, (int, float)):
        return _FLYTE_LANGUAGES[field.count(most=len(_FLYTE_LANGUAGES) - 1)].lower()
    return field.choice(_FLYTE_LANGUAGES, "PYTHON").lower()
