import json

import pytest

from vecsched import Demand, InvalidInput, PodSet, Resources
from vecsched.demand import demand_of, workload_of, workloads_in
from vecsched_torchrun import TorchRun

NODE = Resources(cpu=8, gpu="H100:4")


def container(name="pytorch", **requests):
    return {"name": name, "resources": {"requests": requests}}


def role(replicas=None, **requests):
    return {"replicas": replicas, "template": {"spec": {"containers": [container(**requests)]}}}


def pytorch_job(roles, **spec):
    return {
        "apiVersion": "kubeflow.org/v1",
        "kind": "PyTorchJob",
        "spec": {"pytorchReplicaSpecs": roles, **spec},
    }


def task(custom, type="pytorch", **template):
    return {"type": type, "container": {"resources": cpus(4)}, "custom": custom, **template}


def cpus(value):
    return {"requests": [{"name": "CPU", "value": str(value)}]}


def job(name, *containers, after=None, **spec):
    waits = [{"name": other, "status": status} for other, status in (after or {}).items()]
    pod = {"spec": {"containers": list(containers)}}
    return {"name": name, "dependsOn": waits, "template": {"spec": {"template": pod, **spec}}}


def counted(demand):
    return {each.name: (each.count, each.resources.cpu_milli) for each in demand.pod_sets}


@pytest.fixture
def train(tmp_path):
    """Read a TrainJob on line 1 of a file whose line 3 is its runtime."""

    def read(jobs, policy=None, **spec):
        version = {"apiVersion": "trainer.kubeflow.org/v1alpha1"}
        runtime = {"mlPolicy": policy, "template": {"spec": {"replicatedJobs": jobs}}}
        documents = [
            {**version, "kind": "TrainJob", "spec": {"runtimeRef": {"name": "mine"}, **spec}},
            {**version, "kind": "ClusterTrainingRuntime", "metadata": {"name": "mine"}, "spec": runtime},
        ]
        path = tmp_path / "job.yaml"
        path.write_text("\n---\n".join(map(json.dumps, documents)))
        (workload,) = workloads_in(path)
        return workload

    return read


@pytest.mark.parametrize(
    ("command", "env", "nodes", "processes"),
    [
        ("torchrun train.py", None, 1, "1"),
        ("torchrun --nnodes=2 --nproc-per-node=4 train.py", None, 2, "4"),
        ("/opt/bin/torchrun --nnodes 2:5 \\\r\n --nproc_per_node gpu train.py", None, 5, "gpu"),
        ("torchrun --standalone train.py --nnodes 9", None, 1, "1"),
        ("torchrun --rdzv-id 7 -r 3 -t3 --nnode 3 -m pkg.train --nnodes 9", None, 3, "1"),
        (["python3", "-u", "-m", "torch.distributed.run", "--nnodes", "3", "a b.py"], None, 3, "1"),
        ("torchrun train.py", {"PET_NNODES": "6", "PET_NPROC_PER_NODE": "auto"}, 6, "auto"),
        ("PET_NNODES=7 torchrun train.py", {"PET_NNODES": "6"}, 7, "1"),
        ("PET_NNODES=7 torchrun --nnodes 1 --nnodes 2 train.py", None, 2, "1"),
    ],
)
def test_a_command_gives_the_nodes_and_processes_multiply_nothing(
    monkeypatch, command, env, nodes, processes
):
    monkeypatch.setenv("PET_NNODES", "99")
    spec = TorchRun.from_command(command, NODE, env=env)
    assert demand_of(spec) == Demand(PodSet(nodes, NODE, name="worker"))
    assert spec.nproc_per_node == processes


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("python train.py", "does not run torchrun"),
        ("torchrun --nnodes 2", "no script"),
        ("torchrun --nnodes --standalone a.py", "no value"),
        ("torchrun --nodes=2 a.py", "unknown torchrun option '--nodes'"),
        ("torchrun --rdzv x a.py", "ambiguous"),
        ("torchrun --nnodes 0 a.py", "0 < MIN"),
        ("torchrun --nnodes 4:2 a.py", "MIN <= MAX"),
        ("torchrun --nnodes $N a.py", "not expanded"),
        ("torchrun --nproc-per-node 0 a.py", "number of processes"),
        ("torchrun --nproc-per-node gpu a.py", "has no GPU"),
        ("torchrun 'a.py", "quotes"),
        (["torchrun", "--nnodes", 2, "a.py"], "list of strings"),
    ],
)
def test_bad_commands(command, message):
    with pytest.raises(InvalidInput, match=message):
        TorchRun.from_command(command, {"cpu": 1})


def test_the_python_spec():
    spec = TorchRun(2, {"cpu": 8}, selector={"zone": "a"})
    assert demand_of(spec) == Demand(PodSet(2, {"cpu": 8}, name="worker", selector={"zone": "a"}))
    for nodes in (True, 1.5, None):
        with pytest.raises(InvalidInput, match="nnodes"):
            TorchRun(nodes, NODE)


def test_workers_wait_for_a_master_in_an_init_container():
    demand = demand_of(pytorch_job({"worker": role(3, cpu="10m"), "MASTER": role(cpu="10m")}))
    assert counted(demand) == {"master": (1, 10), "worker": (3, 50)}
    assert demand.total.memory_bytes == 30 * 2**20
    assert counted(demand_of(pytorch_job({"Worker": role(cpu="10m")}))) == {"worker": (1, 10)}


def test_an_elastic_job_starts_with_its_replicas():
    policy = {"activeDeadlineSeconds": 90, "schedulingPolicy": {"minAvailable": 1}}
    elastic = {"minReplicas": 1, "maxReplicas": 8}
    workload = workload_of(pytorch_job({"Worker": role(3, cpu=1)}, elasticPolicy=elastic, runPolicy=policy))
    assert (counted(workload.demand), workload.max_runtime) == ({"worker": (3, 1000)}, 90)


@pytest.mark.parametrize(
    ("obj", "message"),
    [
        (pytorch_job({}), "pytorchReplicaSpecs: .*no pods"),
        (pytorch_job({"Workers": role()}), "Workers: .*Rename"),
        (pytorch_job({"Worker": role(), "worker": role()}), "worker: .*at most"),
        (pytorch_job({"Master": role(2)}), "Master.replicas: .*one master"),
        (pytorch_job({"Worker": role("2")}), "Worker.replicas: .*whole"),
        (pytorch_job({"Worker": {"replicas": 2}}), "Worker.template: .*missing"),
        (pytorch_job({"Worker": {"template": {"replicas": 2}}}), "template.replicas: .*no effect"),
        (pytorch_job({"Worker": {**role(), "resources": {}}}), "Worker.resources: .*no effect"),
        (
            pytorch_job({"Worker": role()}, elasticPolicy={"minReplicas": 3, "maxReplicas": 2}),
            "maxReplicas: ",
        ),
        (task({"workerReplicas": {}}), "workerReplicas.replicas: .*missing"),
        (task({"workers": 1.5}), "workers: .*whole"),
        (task({"nprocPerNode": 8.0}, "clustered-task"), "custom.replicas: .*missing"),
    ],
)
def test_faults_name_the_file_line_and_field(tmp_path, obj, message):
    path = tmp_path / "job.yaml"
    path.write_text(f"# a job\n{json.dumps(obj)}")
    with pytest.raises(InvalidInput, match=rf"job.yaml:2:\d+: .*{message}"):
        workloads_in(path)


@pytest.mark.parametrize(
    ("custom", "expected"),
    [
        ({"workers": 2.0}, {"master": (1, 4000), "worker": (2, 4000)}),
        (
            {
                "workerReplicas": {"replicas": 2.0, "resources": cpus("10m")},
                "masterReplicas": {"resources": cpus(2)},
            },
            {"master": (1, 2000), "worker": (2, 50)},
        ),
        (
            {"worker_replicas": {"common": {"replicas": 3.0, "resources": cpus(1)}}},
            {"master": (1, 4000), "worker": (3, 1000)},
        ),
        ({"elasticConfig": {"minReplicas": 2.0, "maxReplicas": 5.0}}, {"worker": (5, 4000)}),
    ],
)
def test_flyte_pytorch(custom, expected):
    assert counted(demand_of(task(custom))) == expected


@pytest.mark.parametrize(("timeout", "seconds"), [("30s", 30), ("90s", 60), (None, 60)])
def test_the_tighter_of_a_flyte_tasks_time_limits_holds(timeout, seconds):
    custom = {"workers": 1, "runPolicy": {"activeDeadlineSeconds": 60}}
    assert workload_of(task(custom, metadata={"timeout": timeout})).max_runtime == seconds


def test_a_clustered_task_is_its_replicas():
    demand = demand_of(task({"replicas": 3.0, "nprocPerNode": 8.0}, "clustered-task"))
    assert counted(demand) == {"worker": (3, 4000)}


@pytest.mark.parametrize(("policy", "nodes", "count"), [(None, None, 1), (3, None, 3), (3, 5, 5)])
def test_the_number_of_nodes(train, policy, nodes, count):
    workload = train([job("node", container(cpu=1))], {"numNodes": policy}, trainer={"numNodes": nodes})
    assert counted(workload.demand) == {"node": (count, 1000)}


def test_resources_per_node_are_merged_into_the_node_container(train):
    jobs = [job("gang", container("log", cpu=1), container("node", cpu=2, memory="1Gi"))]
    jobs[0]["template"]["metadata"] = {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}}
    trainer = {"resourcesPerNode": {"requests": {"cpu": 4}, "limits": {"nvidia.com/gpu": 2}}}
    workload = train(jobs, trainer=trainer, activeDeadlineSeconds=60)
    assert workload.demand == Demand(PodSet(1, {"cpu": 5, "memory": "1Gi", "gpu": 2}, name="gang"))
    assert workload.max_runtime == 60


@pytest.mark.parametrize(
    ("status", "cpu", "extra"),
    [("Complete", 2, {}), ("Complete", 3, {"data": (1, 3000)}), ("Ready", 2, {"data": (2, 2000)})],
)
def test_pods_that_finish_first_use_the_nodes_room_where_they_fit(train, status, cpu, extra):
    jobs = [
        job("data", container(cpu=cpu), parallelism=2),
        job("node", container(cpu=4), after={"data": status}),
    ]
    assert counted(train(jobs).demand) == {"node": (1, 4000), **extra}


def test_order_carries_through_other_jobs_and_past_the_nodes(train):
    jobs = [
        job("data", container(cpu=1)),
        job("cache", container(cpu=1), after={"data": "Complete"}),
        job("node", container(cpu=4), after={"cache": "Ready"}),
        job("export", container(cpu=1), after={"node": "Complete"}),
    ]
    assert counted(train(jobs).demand) == {"node": (1, 4000), "cache": (1, 1000)}


def test_an_initializer_bound_to_other_nodes_is_counted(train):
    jobs = [job("data", container(cpu=1)), job("node", container(cpu=4), after={"data": "Complete"})]
    override = {"targetJobs": [{"name": "data"}], "spec": {"nodeSelector": {"disk": "ssd"}}}
    nodes, data = train(jobs, podTemplateOverrides=[override]).demand.pod_sets
    assert (nodes.selector, data.selector) == ({}, {"disk": "ssd"})


def test_patches_choose_the_nodes(train):
    patch = {"name": "node", "template": {"spec": {"template": {"spec": {"nodeSelector": {"a": "1"}}}}}}
    workload = train(
        [job("node", container())],
        runtimePatches=[{"trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [patch]}}}}],
        podSpecOverrides=[{"targetJobs": [{"name": "node"}], "nodeSelector": {"b": "2"}}],
    )
    assert workload.demand.pod_sets[0].selector == {"a": "1", "b": "2"}


def test_only_the_stock_runtime_may_be_left_out(train):
    trainer = {"numNodes": 2, "resourcesPerNode": {"limits": {"cpu": 3}}}
    workload = train([], runtimeRef={"name": "torch-distributed"}, trainer=trainer)
    assert counted(workload.demand) == {"node": (2, 3000)}
    with pytest.raises(InvalidInput, match=r"job.yaml:1:\d+: spec.runtimeRef.name: .*same file"):
        train([], runtimeRef={"name": "other"}, trainer=trainer)


@pytest.mark.parametrize(
    ("jobs", "spec", "message"),
    [
        ([job("node", container())], {"trainer": {"numNodes": 0}}, ":1:.*numNodes: .*too low"),
        ([job("node", container())], {"trainer": {"resources": {}}}, ":1:.*resourcesPerNode"),
        ([job("node", container())], {"numNodes": 2}, ":1:.*under trainer"),
        ([job("node", container())], {"policy": {"mpi": {}}}, ":3:.*mlPolicy.mpi: "),
        ([job("node", container(cpu="many"))], {}, ":3:.*requests.cpu: "),
        ([job("other", container())], {}, ":3:.*is the trainer"),
        ([job("node", container())] * 2, {}, ":3:.*another job"),
        ([job("node", container(), after={"gone": "Complete"})], {}, r":3:.*dependsOn\[0\].name: "),
    ],
)
def test_faults_point_into_the_job_or_its_runtime(train, jobs, spec, message):
    with pytest.raises(InvalidInput, match=f"job.yaml{message}"):
        train(jobs, **spec)
