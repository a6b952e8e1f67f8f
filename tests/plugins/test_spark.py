import pytest

from vecsched import InvalidInput
from vecsched.demand import demand_of, workload_of, workloads_in
from vecsched_spark import Spark, SparkConf

GPU = {"spark.executor.resource.gpu.amount": "2", "spark.executor.resource.gpu.vendor": "nvidia.com"}
DYNAMIC = "spark.dynamicAllocation."
OFF_HEAP = {"spark.memory.offHeap.enabled": "true"}


def application(**spec):
    return {"apiVersion": "sparkoperator.k8s.io/v1beta2", "kind": "SparkApplication", "spec": spec}


def task(conf, custom=None, **template):
    return {"type": "spark", "container": {}, "custom": {"sparkConf": conf, **(custom or {})}, **template}


def container(name, **requests):
    return {"name": name, "resources": {"requests": requests}}


def pods(obj):
    """Each role's count, millicores and MiB."""
    return {
        each.name: (each.count, each.resources.cpu_milli, each.resources.memory_bytes / 2**20)
        for each in demand_of(obj).pod_sets
    }


def executor(obj):
    return demand_of(obj).pod_sets[-1]


def test_cores_and_memory_overhead_are_counted():
    app = application(
        driver={"cores": 1, "memory": "2g"}, executor={"instances": 2, "cores": 4, "memory": "8g"}
    )
    assert pods(app) == {"driver": (1, 1000, 2432), "executor": (2, 4000, 9011)}


def test_executors_alone_add_pyspark_and_off_heap_memory():
    conf = {"spark.executor.pyspark.memory": "1000", "spark.memory.offHeap.size": "1g", **OFF_HEAP}
    app = application(type="Python", sparkConf=conf, executor={"memory": "2g"})
    assert pods(app) == {"driver": (1, 1000, 1433), "executor": (1, 1000, 4891)}


@pytest.mark.parametrize(("file", "mib"), [("a.py", 1433), ("a.R", 1433), ("a.jar", 1408)])
def test_the_main_file_tells_the_language_when_the_type_is_left_out(file, mib):
    assert pods(application(mainApplicationFile=f"local:///{file}"))["driver"] == (1, 1000, mib)


def test_m_is_mebibytes():
    app = application(driver={"memory": "600m"}, executor={"memory": "600m"})
    assert pods(app) == {"driver": (1, 1000, 984), "executor": (1, 1000, 984)}


@pytest.mark.parametrize("size", ["1g", "1G", "1gb", " 1GB ", "1024", 1024, "1048577k", "1073741824b"])
def test_jvm_sizes(size):
    assert pods(SparkConf({"spark.executor.memory": size}))["executor"] == (2, 1000, 1408)


@pytest.mark.parametrize("size", ["4Gi", "4GiB", "1.5g", "4 g", "-1g", "", "0", "9k", "2p", True, ["1g"]])
def test_sizes_that_spark_refuses(size):
    with pytest.raises(InvalidInput, match="spec.executor.memory: "):
        demand_of(application(executor={"memory": size}))


@pytest.mark.parametrize(
    ("language", "conf", "mib"),
    [
        ("java", {}, 4505),
        ("python", {}, 5734),
        ("r", {"spark.executor.pyspark.memory": "1g"}, 5734),
        ("python", {"spark.submit.deployMode": "client"}, 4505),
        ("python", {"spark.kubernetes.memoryOverheadFactor": "0"}, 4480),
        (
            "python",
            {"spark.kubernetes.memoryOverheadFactor": "0", "spark.executor.memoryOverheadFactor": 1},
            8192,
        ),
        ("scala", {"spark.driver.memoryOverheadFactor": "1"}, 4505),
        ("scala", {"spark.executor.memoryOverhead": "100"}, 4196),
        ("scala", {"spark.executor.minMemoryOverhead": "1g"}, 5120),
        ("scala", {"spark.executor.memory": "700m", "spark.executor.memoryOverheadFactor": "0.7"}, 700 + 489),
        ("scala", {"spark.memory.offHeap.size": "1g"}, 4505),
        ("scala", {"spark.memory.offHeap.size": "2097152", **OFF_HEAP}, 4507),
    ],
)
def test_executor_memory(language, conf, mib):
    assert pods(SparkConf({"spark.executor.memory": "4g", **conf}, language=language))["executor"][2] == mib


def test_fields_win_over_the_conf_except_for_the_overhead_factor():
    conf = {"spark.executor.cores": "8", "spark.executor.instances": "9", "spark.executor.memory": "1g"}
    spec = {"memoryOverheadFactor": "1", "executor": {"cores": 2, "instances": 3, "memory": "2g"}}
    assert pods(application(sparkConf=conf, **spec))["executor"] == (3, 2000, 4096)
    conf["spark.kubernetes.memoryOverheadFactor"] = "0.5"
    assert pods(application(sparkConf=conf, **spec))["executor"] == (3, 2000, 3072)


def test_the_core_request_wins_over_cores_and_limits_play_no_part():
    app = application(
        sparkConf={"spark.kubernetes.driver.request.cores": "0.5"},
        driver={"cores": 4},
        executor={"cores": 4, "coreRequest": "1200m", "coreLimit": "8", "memoryLimit": "64g"},
    )
    assert pods(app) == {"driver": (1, 500, 1408), "executor": (1, 1200, 1408)}


@pytest.mark.parametrize(
    ("spec", "count"),
    [
        ({}, 1),
        ({"dynamicAllocation": {"enabled": True}}, 0),
        ({"dynamicAllocation": {"enabled": True, "minExecutors": 3, "initialExecutors": 2}}, 3),
        ({"dynamicAllocation": {"enabled": True, "initialExecutors": 2}, "executor": {"instances": 4}}, 4),
        ({"dynamicAllocation": {"enabled": False, "minExecutors": 3}}, 1),
        ({"sparkConf": {DYNAMIC + "enabled": "true"}}, 1),
        ({"sparkConf": {DYNAMIC + "enabled": "true", DYNAMIC.lower() + "enabled": "true"}}, 0),
        ({"sparkConf": {DYNAMIC + "enabled": "True", DYNAMIC + "initialExecutors": "5"}}, 5),
    ],
)
def test_executors_at_the_start(spec, count):
    assert executor(application(**spec)).count == count


def test_plain_spark_has_no_webhook_to_default_its_executors():
    assert executor(SparkConf({})).count == 2
    assert executor(SparkConf({DYNAMIC + "enabled": True})).count == 0


def test_client_mode_has_no_driver_pod():
    assert pods(application(mode="client", type="Python")) == {"executor": (1, 1000, 1408)}


def test_devices_come_from_the_field_or_the_conf():
    assert (
        executor(application(sparkConf={**GPU, "spark.task.resource.gpu.amount": "0.25"})).resources.gpus == 2
    )
    both = application(sparkConf=GPU, executor={"gpu": {"name": "nvidia.com/gpu", "quantity": 2}})
    assert demand_of(both).total.gpus == 2
    amd = executor(application(executor={"gpu": {"name": "amd.com/gpu", "quantity": 1}})).resources
    assert (amd.gpus, amd.gpu_models) == (1, ("AMD",))
    fpga = {"spark.driver.resource.fpga.amount": "1", "spark.driver.resource.fpga.vendor": "example.com"}
    assert demand_of(SparkConf(fpga)).total.custom == {"example.com/fpga": 1}


def test_sidecars_add_and_init_containers_are_a_floor():
    role = {"sidecars": [container("log", cpu="250m")], "initContainers": [container("get", memory="2Gi")]}
    assert pods(application(executor=role))["executor"] == (1, 1250, 2048)


@pytest.mark.parametrize("name", ["spark-kubernetes-executor", "other"])
def test_spark_overwrites_its_own_container_in_a_template(name):
    own, proxy = (
        container(name, cpu=9, memory="9Gi", **{"ephemeral-storage": 5000}),
        container("p", cpu="100m"),
    )
    containers = [own, proxy] if name == "other" else [proxy, own]
    app = application(executor={"template": {"spec": {"containers": containers}}})
    assert pods(app)["executor"] == (1, 1100, 1408)
    assert executor(app).resources.disk_bytes == 5000


def test_node_selectors_from_every_place():
    app = application(
        sparkConf={
            **GPU,
            "spark.kubernetes.node.selector.a": "1",
            "spark.kubernetes.driver.node.selector.b": "2",
        },
        executor={
            "nodeSelector": {"cloud.google.com/gke-accelerator": "nvidia-l4"},
            "template": {"spec": {"nodeSelector": {"c": "3"}}},
        },
    )
    driver, executors = demand_of(app).pod_sets
    assert (driver.selector, executors.selector) == ({"a": "1", "b": "2"}, {"a": "1", "c": "3"})
    assert executors.resources.gpu_models == ("L4",)
    assert executor(application(nodeSelector={"d": "4"})).selector == {"d": "4"}


def test_a_flyte_task_is_python_unless_it_says_otherwise():
    assert pods(task({})) == {"driver": (1, 1000, 1433), "executor": (1, 1000, 1433)}
    for scala in ("SCALA", 2):
        assert pods(task({}, {"applicationType": scala}))["driver"] == (1, 1000, 1408)


def test_a_flyte_task_lends_its_limits_and_choice_of_nodes():
    workload = workload_of(
        task(
            GPU,
            {"executorPod": {"podSpec": {"nodeSelector": {"pool": "spot"}}}},
            container={"resources": {"requests": [{"name": "GPU", "value": "8"}]}},
            extendedResources={"gpuAccelerator": {"device": "nvidia-l4"}},
            metadata={"timeout": "60s"},
        )
    )
    driver, executors = workload.demand.pod_sets
    assert (driver.resources.gpus, driver.selector) == (8, {})
    assert (executors.resources.gpus, executors.resources.gpu_models) == (2, ("L4",))
    assert (executors.selector, workload.max_runtime) == ({"pool": "spot"}, 60)


def test_the_gpus_of_a_flyte_task_count_for_the_driver_and_each_executor():
    requests = [{"name": "GPU", "value": "2"}, {"name": "CPU", "value": "16"}]
    template = task(
        {"spark.executor.instances": "3"},
        container={"resources": {"requests": requests}},
        extendedResources={"gpuAccelerator": {"device": "nvidia-l4"}},
    )
    workload = workload_of(template)
    assert str(workload.demand) == "1 x (1 CPU, 1.4Gi memory, 2 L4); 3 x (1 CPU, 1.4Gi memory, 2 L4)"
    assert "before August 2026" in workload.notes[0]


def test_the_pod_of_a_flyte_role_replaces_that_of_the_task():
    own = [container("log", cpu="500m"), container("spark-kubernetes-executor", **{"nvidia.com/gpu": 1})]
    template = task(
        {},
        {
            "driverPod": {"podSpec": {"containers": [{"name": "any"}]}},
            "executorPod": {"podSpec": {"containers": own}},
        },
        container={"resources": {"requests": [{"name": "GPU", "value": "8"}]}},
    )
    assert str(demand_of(template)) == "1 x (1 CPU, 1.4Gi memory); 1 x (1.5 CPU, 1.4Gi memory, 1 GPU)"


def test_the_python_spec_wins_over_its_conf():
    conf = {"spark.executor.instances": "9", "spark.driver.cores": "2"}
    spec = Spark(executors=3, executor_cores=4, executor_memory="8g", executor_gpu="H100:1", conf=conf)
    conf.clear()
    assert pods(spec) == {"driver": (1, 2000, 1408), "executor": (3, 4000, 9011)}
    assert (demand_of(spec).total.gpus, demand_of(spec).total.gpu_models) == (3, ("H100",))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"executor_memory": "4Gi"}, "executor_memory: .*such as 4g"),
        ({"executors": 1.5}, "executors: .*whole number"),
        ({"language": "Rust"}, "language: .*python"),
        ({"executor_gpu": "H100"}, "executor_gpu: "),
        ({"executor_gpu": 1, "conf": GPU}, "Keep one"),
        ({"conf": "spark.conf"}, "conf: .*mapping"),
    ],
)
def test_a_bad_python_spec_is_refused_when_made(arguments, message):
    with pytest.raises(InvalidInput, match=message):
        Spark(**arguments)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("type: Rust", "spec.type: "),
        ("mode: local", "spec.mode: "),
        ("executor: 3", "spec.executor: .*mapping"),
        ("executor: {cores: 0.5}", "executor.cores: .*whole"),
        ("executor: {coreRequest: lots}", "executor.coreRequest: .*quantity"),
        ("executor: {instances: 0}", "executor.instances: .*too low"),
        ("executor: {instance: 3}", 'Did you mean "instances"'),
        ("executor: {replicas: 3}", "executor.replicas: .*instances"),
        ("executor: {resources: {}}", "executor.resources: .*cores"),
        ("instances: 3", "spec.instances: .*under executor"),
        ("executor: {template: {containers: []}}", "template.containers: .*under spec"),
        ("executor: {gpu: {quantity: 1}}", "gpu.name: .*missing"),
        ("executor: {gpu: {name: gpu, quantity: 1}}", "gpu.name: .*nvidia.com/gpu"),
        ("executor: {gpu: {name: nvidia.com/gpu}}", "gpu.quantity: .*missing"),
        ("memoryOverheadFactor: nan", "memoryOverheadFactor: .*factor"),
        ("dynamicAllocation: {enabled: true, minExecutors: 3, maxExecutors: 2}", "maxExecutors: .*with 3"),
        ("sparkConf: {spark: {executor: {cores: 2}}}", "do not nest"),
        ("sparkConf: {spark.executor.instances: '-1'}", "instances: .*range"),
        ("sparkConf: {spark.executor.memoryoverhead: 1g}", "Did you mean"),
        ("sparkConf: {spark.executor.memoryOverheadFactor: '0'}", "Factor: .*refuses 0"),
        ("sparkConf: {spark.memory.offHeap.enabled: 'yes'}", "enabled: .*true or false"),
        ("sparkConf: {spark.memory.offHeap.enabled: 'true'}", "offHeap.size: "),
        ("sparkConf: {spark.executor.resource.gpu.amount: '1'}", "gpu.vendor: "),
        ("sparkConf: {spark.executor.resource.gpu.vendor: nvidia.com}", "gpu.amount: "),
    ],
)
def test_faults_name_the_file_line_and_field(tmp_path, line, message):
    path = tmp_path / "app.yaml"
    path.write_text(
        f"apiVersion: sparkoperator.k8s.io/v1beta2\nkind: SparkApplication\nspec:\n  image: spark\n  {line}\n"
    )
    with pytest.raises(InvalidInput, match=rf"app.yaml:5:\d+: .*{message}"):
        workloads_in(path)
