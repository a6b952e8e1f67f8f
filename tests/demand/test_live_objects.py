"""Real objects of each framework give the demand of their serialized form.

The frameworks are slow to import, so each is imported by the tests that use it.
"""

import dataclasses
import socket
import subprocess
import sys
import typing
from datetime import timedelta

import attrs
import pytest

from vecsched import Cluster, Conflict, InvalidInput, Scheduler
from vecsched.demand import demand_of, workload_of
from vecsched_spark import SparkConf

# Flyte's own models use a deprecated feature of pydantic.
pytestmark = pytest.mark.filterwarnings("ignore:Support for class-based `config`")

IMAGE = "example/image:1"
CONTAINER = {"name": "main", "resources": {"requests": {"cpu": "2"}, "limits": {"nvidia.com/gpu": "1"}}}
JOB = {
    "apiVersion": "batch/v1",
    "kind": "Job",
    "metadata": {"name": "train"},
    "spec": {
        "parallelism": 3,
        "activeDeadlineSeconds": 60,
        "template": {"spec": {"nodeSelector": {"node_pool": "a"}, "containers": [CONTAINER]}},
    },
}


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """Fail a test that opens a connection, as starting Ray or a JVM would."""
    attempts = []

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise OSError("these tests use no network")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    yield
    assert attempts == []


@pytest.fixture
def flyte():
    return pytest.importorskip("flyte")


@pytest.fixture
def k8s():
    return pytest.importorskip("kubernetes.client")


async def work(shard: int) -> int:
    return shard


def serialized(task):
    from flyte._internal.runtime.task_serde import get_proto_task
    from flyte.models import SerializationContext
    from google.protobuf.json_format import MessageToDict

    task.container_args = lambda context: ["run"]  # the real ones need a code bundle
    return MessageToDict(get_proto_task(task, SerializationContext(version="1")))


def check_flyte(task):
    live = workload_of(task)
    assert live == workload_of(serialized(task))
    return live


def test_a_flyte_task_has_its_resources_limits_and_retries(flyte):
    resources = flyte.Resources(cpu=(2, 4), memory="8Gi", disk="10Gi", gpu="H100:2", shm="auto")
    env = flyte.TaskEnvironment("plain", image=IMAGE, resources=resources, interruptible=True)
    backoff = flyte.Backoff(base=timedelta(seconds=5), factor=2, cap=timedelta(minutes=1))
    task = env.task(
        retries=flyte.RetryStrategy(3, backoff=backoff),
        timeout=flyte.Timeout(max_runtime=60, max_queued_time=timedelta(hours=1), deadline=7200),
    )(work)
    live = check_flyte(task)
    assert (live.task, live.interruptible, live.retry.count, live.max_queued_time) == (
        "plain.work",
        True,
        3,
        3600,
    )
    assert live.demand.total.gpu_models == ("H100",)
    assert check_flyte(task.override(resources=flyte.Resources(cpu=0.5), timeout=9)).max_runtime == 9


def test_every_accelerator_of_flyte_is_the_model_of_its_serialized_form(flyte):
    from flyte._resources import Accelerators

    one_of_each = {
        name.partition(":")[0]: name for name in typing.get_args(Accelerators) if "Apple" not in name
    }
    devices = [2, flyte.GPU("A100", 1, "1g.5gb"), flyte.TPU("V5P", "2x2x1"), *one_of_each.values()]
    differences = {}
    for gpu in devices:
        task = flyte.TaskEnvironment("gpu", image=IMAGE, resources=flyte.Resources(gpu=gpu)).task(work)
        if demand_of(task) != demand_of(serialized(task)):
            differences[str(gpu)] = (str(demand_of(task)), str(demand_of(serialized(task))))
    assert differences == {}


def test_a_flyte_pod_template_is_merged_with_the_resources(flyte, k8s):
    def container(name, **requests):
        return k8s.V1Container(name=name, resources=k8s.V1ResourceRequirements(requests=requests))

    spec = k8s.V1PodSpec(
        containers=[container("log", cpu="250m"), container("primary", cpu="9", memory="3Gi")]
    )
    resources = flyte.Resources(cpu=2, gpu="L4:1")
    env = flyte.TaskEnvironment("pod", image=IMAGE, resources=resources, pod_template=flyte.PodTemplate(spec))
    assert str(check_flyte(env.task(work)).demand) == "1 x (2.25 CPU, 3Gi memory, 1 L4)"
    assert spec.containers[1].resources.requests["cpu"] == "9"
    assert "is not counted" in check_flyte(env.task(pod_template="shared")(work)).notes[0]


def test_an_environment_is_one_of_its_tasks_and_is_left_unchanged(flyte):
    from flyte.clustered import ClusteredTaskEnvironment

    options = {"image": IMAGE, "resources": flyte.Resources(cpu=8, gpu="A100:4")}
    plain = flyte.TaskEnvironment("one", **options)
    clustered = ClusteredTaskEnvironment(name="many", replicas=3, nproc_per_node=4, **options)
    for env, pods in (plain, 1), (clustered, 3):
        live = workload_of(env)
        assert (live.name, live.task, live.demand.pod_count, env.tasks) == (env.name, None, pods, {})
        assert live.demand == check_flyte(env.task(work)).demand


def test_the_tasks_of_a_reusable_environment_share_a_pool(flyte):
    policy = flyte.ReusePolicy(replicas=(2, 4), concurrency=3, idle_ttl=90)
    env = flyte.TaskEnvironment("warm", image=IMAGE, reusable=policy)
    task = env.task(work)
    live, stored = workload_of(task), workload_of(serialized(task))
    assert (live.kind, live.demand) == (stored.kind, stored.demand)
    assert attrs.evolve(live.environment, version=stored.environment.version) == stored.environment
    assert workload_of(env).environment == live.environment
    larger = env.clone_with("warm", resources=flyte.Resources(cpu=4))
    assert workload_of(larger).environment.version != live.environment.version


def test_a_flyte_plugin_is_read_by_the_plugin_for_its_type(flyte):
    from flyte.extend import AsyncFunctionTaskTemplate, TaskPluginRegistry

    class Config:
        pass

    @dataclasses.dataclass(kw_only=True)
    class SparkTask(AsyncFunctionTaskTemplate):
        task_type: str = "spark"

        def custom_config(self, sctx):
            return {"sparkConf": {"spark.executor.instances": "5"}}

    TaskPluginRegistry.register(Config, SparkTask)
    env = flyte.TaskEnvironment("etl", image=IMAGE, plugin_config=Config())
    assert demand_of(env).pod_count == check_flyte(env.task(work)).demand.pod_count == 6


@pytest.mark.parametrize(
    ("inputs", "outputs", "demand"),
    [
        ({}, {}, "1 x (0.1 CPU, 64Mi memory)"),
        ({}, {"y": int}, "1 x (0.6 CPU, 192Mi memory)"),
        ({"x": int}, {}, "1 x (0.5 CPU, 128Mi memory)"),
        ({"x": int}, {"y": int}, "1 x (1 CPU, 256Mi memory)"),
    ],
)
def test_the_copilot_of_a_container_task_is_counted(flyte, inputs, outputs, demand):
    from flyte.extras import ContainerTask

    resources = flyte.Resources(cpu="100m", memory="64Mi")
    task = ContainerTask("raw", IMAGE, ["true"], inputs=inputs, outputs=outputs, resources=resources)
    flyte.TaskEnvironment.from_task("containers", task)
    assert str(check_flyte(task).demand) == demand


def test_the_kubernetes_clients_models(k8s):
    resources = k8s.V1ResourceRequirements(requests={"cpu": "2"}, limits={"nvidia.com/gpu": "1"})
    pod = k8s.V1PodSpec(
        containers=[k8s.V1Container(name="main", resources=resources)], node_selector={"node_pool": "a"}
    )
    spec = k8s.V1JobSpec(parallelism=3, active_deadline_seconds=60, template=k8s.V1PodTemplateSpec(spec=pod))
    job = k8s.V1Job(metadata=k8s.V1ObjectMeta(name="train"), spec=spec)
    assert workload_of(job) == workload_of(JOB)
    job.api_version, job.kind = "batch/v1", "Job"
    assert workload_of(job) == workload_of(k8s.ApiClient().sanitize_for_serialization(job))
    assert demand_of(k8s.V1Pod(spec=pod)).total.gpus == 1

    resources.requests["cpu"] = "lots"
    for obj, message in [
        (job, r"spec.template.spec.containers\[0\].resources.requests.cpu: "),
        (pod, "only a part of a manifest"),
        (k8s.V1JobList(items=[job]), "each of its items"),
        (k8s.V1Service(), "starts no pods"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            workload_of(obj)


def test_lightkubes_models():
    pytest.importorskip("lightkube")
    from lightkube.generic_resource import create_namespaced_resource
    from lightkube.models import batch_v1
    from lightkube.resources.batch_v1 import Job

    job = Job.from_dict(JOB)
    for obj in (
        job,
        Job(metadata=job.metadata, spec=job.spec),
        batch_v1.Job(metadata=job.metadata, spec=job.spec),
    ):
        assert workload_of(obj) == workload_of(job.to_dict()) == workload_of(JOB)
    cluster = create_namespaced_resource("ray.io", "v1", "RayCluster", "rayclusters")(
        spec={"headGroupSpec": {"template": JOB["spec"]["template"]}}
    )
    assert workload_of(cluster) == workload_of({"apiVersion": "ray.io/v1", "kind": "RayCluster", **cluster})


@pytest.mark.parametrize(
    ("master", "pods"), [(None, 4), ("k8s://host", 4), ("yarn", 4), ("spark://host:7077", 5), ("local[2]", 1)]
)
def test_a_pyspark_conf(master, pods):
    pyspark = pytest.importorskip("pyspark")
    settings = [("spark.executor.instances", 3), ("spark.executor.cores", 2), ("spark.cores.max", 10)]
    conf = pyspark.SparkConf().setAppName("etl").setAll(settings)
    if master:
        conf.setMaster(master)
    live = workload_of(conf)
    assert live == workload_of(SparkConf(dict(conf.getAll()), language="python"))
    assert (live.name, live.demand.pod_count) == ("etl", pods)
    with pytest.raises(InvalidInput, match="spark.master: .*every core"):
        workload_of(conf.setMaster("local[*]"))


@pytest.mark.parametrize(
    ("arguments", "demand", "note"),
    [
        ({"num_workers": 2}, "2 x (1 CPU)", ""),
        ({"num_workers": 4, "use_gpu": True, "accelerator_type": "A100-80G"}, "4 x (1 A100-80GB)", ""),
        (
            {"num_workers": 3, "resources_per_worker": {"CPU": 0.1, "memory": 2**30}},
            "3 x (0.1 CPU, 1Gi memory)",
            "",
        ),
        ({"num_workers": (2, 8), "use_gpu": True}, "2 x (1 GPU)", "may grow to 8"),
        ({"num_workers": 2, "use_gpu": True, "resources_per_worker": {"GPU": 0.5}}, "2 x (1 GPU)", "0.5 GPU"),
        ({"num_workers": 4, "use_gpu": True, "placement_strategy": "STRICT_PACK"}, "1 x (4 GPU)", ""),
        (
            {"use_tpu": True, "accelerator_type": "TPU-V6E", "resources_per_worker": {"TPU": 4}},
            "1 x (4 V6E)",
            "",
        ),
    ],
)
def test_a_ray_scaling_config(arguments, demand, note):
    config = pytest.importorskip("ray.train").ScalingConfig(**arguments)
    workload = workload_of(config)
    assert str(workload.demand) == demand
    assert [note in each for each in workload.notes] == ([True] if note else [])
    if not note:
        total, reserved = workload.demand.total, config.total_resources
        assert (total.cpu_milli or 0) == round(reserved.get("CPU", 0) * 1000)
        assert (total.gpus or 0) == reserved.get("GPU", 0) + reserved.get("TPU", 0)


def test_the_first_api_of_ray_train_has_a_trainer_beside_the_first_worker():
    config = pytest.importorskip("ray.air.config").ScalingConfig(num_workers=3, use_gpu=True)
    assert config.as_placement_group_factory().bundles == [{"CPU": 1, "GPU": 1}, {"GPU": 1}, {"GPU": 1}]
    assert str(demand_of(config)) == "1 x (1 CPU, 1 GPU); 2 x (1 GPU)"


def test_the_scheduler_takes_what_workload_of_takes(flyte):
    task = flyte.TaskEnvironment("small", resources=flyte.Resources(cpu=2)).task(timeout=60)(work)
    script = "#SBATCH -c 64\n"
    s = Scheduler([Cluster("box", capacity={"cpu": 8, "memory": "8Gi"})], clock=lambda: 0)
    assert s.fits([task, script, None]).tolist() == [[True], [False], [True]]
    assert (s.why_not(task), s.why_not(script).reason) == (None, "infeasible")
    s.submit("a", task)
    s.submit_many(["b", "c"], task)
    s.submit_many(["d", "e"], [JOB, script])
    s.update("e", demand="spark-submit --master local[2] a.py")
    assert [s.status(id).demand for id in "acd"] == [demand_of(task), demand_of(task), demand_of(JOB)]
    assert [each.action for each in s.tick().placed] == ["a", "b", "c", "e"]
    with pytest.raises(Conflict, match="max_runtime 60"):
        s.submit("a", demand_of(task))

    with pytest.raises(InvalidInput, match="item 1 of the batch: line 1: --mem"):
        s.submit_many(["f", "g"], [task, "#SBATCH --mem=lots\n"])
    assert len(s.actions()) == 5


@pytest.mark.parametrize("junk", [8, "train.yaml", {"gpu": 8}, object(), work])
def test_junk_is_not_a_demand(junk):
    with pytest.raises(InvalidInput, match="demand must be a Demand, such as"):
        Scheduler().submit("a", junk)


def test_no_framework_is_imported():
    program = (
        "import sys, vecsched_ray, vecsched_spark, vecsched.demand._flyte_objects\n"
        "from vecsched import Scheduler\n"
        "Scheduler().submit('a', 'spark-submit a.py')\n"
        "assert not {'flyte', 'kubernetes', 'lightkube', 'pyspark', 'ray'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
