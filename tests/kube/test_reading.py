"""How nodes, pods and options are read. These need no control plane."""

import pytest
from click.testing import CliRunner

from kube.cluster import pod_spec
from vecsched import Cluster, Demand, NodeGroup, Resources, Scheduler
from vecsched.cli import main
from vecsched.worker.kubernetes import manifests, pod_status
from vecsched.worker.kubernetes.logs import LogPosition
from vecsched.worker.kubernetes.node_cache import MAX_UNIQUE, NodeCache

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def waiting(reason, message):
    state = {"waiting": {"reason": reason, "message": message}}
    return {"phase": "Pending", "containerStatuses": [{"name": "main", "state": state}]}


def ended(code, name="main", key="state"):
    return [{"name": name, key: {"terminated": {"exitCode": code}}}]


@pytest.mark.parametrize(
    ("status", "outcome"),
    [
        (waiting("ErrImagePull", "pull access denied"), "failed"),
        (waiting("ErrImagePull", "dial tcp: i/o timeout"), None),
        (waiting("ErrImagePull", "429 Too Many Requests"), None),
        (waiting("ImagePullBackOff", 'Back-off pulling image "x"'), None),
        (waiting("ImagePullBackOff", 'Back-off pulling image "x": ErrImagePull: not found'), "failed"),
        (waiting("CreateContainerConfigError", 'secret "s" not found'), "failed"),
        (waiting("ContainerCreating", ""), None),
        (
            {"phase": "Failed", "reason": "Evicted", "message": "The node was low on resource: memory."},
            "lost",
        ),
        (
            {
                "phase": "Failed",
                "reason": "Evicted",
                "message": "Pod ephemeral local storage usage exceeds the total limit",
            },
            "failed",
        ),
        ({"phase": "Failed", "reason": "UnexpectedAdmissionError"}, "lost"),
        ({"phase": "Running", "containerStatuses": ended(1, key="lastState")}, "failed"),
        ({"phase": "Running", "initContainerStatuses": ended(1, "sidecar")}, None),
        ({"phase": "Running", "conditions": [{"type": "DisruptionTarget", "status": "True"}]}, None),
        ({"phase": "Succeeded", "containerStatuses": ended(0)}, None),
    ],
)
def test_a_pods_status_is_classed(status, outcome):
    spec = pod_spec(initContainers=[{"name": "sidecar", "restartPolicy": "Always"}])
    fault = pod_status.diagnose({"metadata": {"name": "p"}, "spec": spec, "status": status})
    assert (fault and fault.outcome) == outcome


OUT_OF_MEMORY = [{"name": "main", "state": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}}]


@pytest.mark.parametrize("is_gone", [False, True])
@pytest.mark.parametrize(
    "status",
    [
        {"phase": "Failed", "containerStatuses": OUT_OF_MEMORY},
        {"phase": "Failed", "initContainerStatuses": OUT_OF_MEMORY},
        {"phase": "Failed", "reason": "OOMKilled"},
        {"phase": "Failed", "reason": "OOMKilled", "containerStatuses": ended(1)},
        {"phase": "Running", "containerStatuses": [*ended(1, "other"), *OUT_OF_MEMORY]},
    ],
)
def test_an_out_of_memory_kill_is_a_failure_that_says_so(status, is_gone):
    fault = pod_status.diagnose({"metadata": {"name": "p"}, "spec": pod_spec(), "status": status}, is_gone)
    assert (fault.outcome, fault.precedence) == ("failed", pod_status.Precedence.KILLED)
    assert "OOMKilled" in fault.reason


def node(name, labels, allocatable):
    status = {
        "allocatable": {"cpu": "7910m", **allocatable},
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    return {"metadata": {"name": name, "uid": name, "labels": labels}, "status": status}


@pytest.mark.parametrize(
    ("labels", "allocatable", "gpu"),
    [
        ({}, {"nvidia.com/gpu": "8"}, "NVIDIA:8"),
        ({"cloud.google.com/gke-accelerator": "nvidia-l4"}, {"nvidia.com/gpu": "0"}, None),
        (
            {"kubernetes.azure.com/accelerator": "nvidia", "accelerator": "t4"},
            {"nvidia.com/gpu": "1"},
            "T4:1",
        ),
        ({"nvidia.com/gpu.product": "A100-SXM4-40GB"}, {"nvidia.com/mig-1g.5gb": "7"}, "A100-MIG-1g.5gb:7"),
        ({"amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM"}, {"amd.com/gpu": "8"}, "MI300X:8"),
        ({}, {"nvidia.com/a100": "4", "nvidia.com/gpu": "0"}, "A100:4"),
        ({"nvidia.com/gpu.product": "NVIDIA-A100-SXM4-80GB"}, {"nvidia.com/a100": "4"}, "A100-80GB:4"),
        ({"kubernetes.azure.com/accelerator": "nvidia"}, {"nvidia.com/a100": "4"}, "A100:4"),
    ],
)
def test_a_nodes_accelerators(labels, allocatable, gpu):
    node_cache = NodeCache((), lambda: None)
    node_cache.put_node(node("n", {**labels, "node-role.kubernetes.io/worker": ""}, allocatable))
    (group,) = node_cache.cluster_report()["groups"]
    assert Resources(**group["resources"]) == Resources("7910m", 0, gpu=gpu)
    assert "node-role.kubernetes.io/worker" in group["labels"]


def test_a_large_clusters_nodes_are_grouped_without_their_names():
    node_cache = NodeCache((), lambda: None)
    for number in range(MAX_UNIQUE + 2):
        node_cache.put_node(
            node(f"n{number}", {"kubernetes.io/hostname": f"n{number}", "zone": "ab"[number % 2]}, {})
        )
    assert [(each["labels"], len(each["names"])) for each in node_cache.cluster_report()["groups"]] == [
        ({"zone": "a"}, 129),
        ({"zone": "b"}, 129),
    ]


def test_a_model_with_two_labels_joins_the_affinity_that_was_given():
    def rule(key, value):
        return {"key": key, "operator": "In", "values": [value]}

    label = "nvidia.com/gpu.product"
    pods = {
        "name": "main",
        "resources": {},
        "model_selectors": [{label: "H100-PCIe"}, {label: "H100-80GB-HBM3"}],
    }
    terms = [{"matchExpressions": [rule("zone", "a"), rule("karpenter.k8s.aws/instance-gpu-name", "h100")]}]
    template = {"spec": {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}}
    assignment = {"pod_sets": [pods], "grace": 30, "cluster_labels": {}, "nodes": []}
    manifests.Attempt(assignment, {}, ()).mark("main", template)
    assert template["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] == [
        {"matchExpressions": [rule("zone", "a"), rule(label, value)]}
        for value in ("H100-PCIe", "H100-80GB-HBM3")
    ]


def test_a_log_goes_on_from_its_mark():
    lines = ["2026-01-01T00:00:01.5Z old\n", "bar\n", "2026-01-01T00:00:01.51Z new\n", "after a return\n"]
    log = LogPosition()
    assert [log.after_mark(each) for each in (lines[:2], lines, lines)] == [
        "old\nbar\n",
        "new\nafter a return\n",
        "",
    ]


def test_external_usage_of_two_models_survives_a_restore():
    groups = [NodeGroup(model, 1, {"gpu": f"{model}:8"}) for model in ("H100", "A100")]
    first, second = Scheduler([Cluster("east", groups)]), Scheduler()
    first.set_external_usage("east", [Resources(gpu="H100:6"), Resources(gpu="A100:3")])
    second.restore(first.snapshot())
    second.validate()
    demands = [Demand.pods(1, gpu=each) for each in ("H100:2", "H100:3", "A100:5", "A100:6")]
    assert second.fits(demands)[:, 0].tolist() == [True, False, True, False]


@pytest.mark.parametrize(
    ("config", "options", "complaint"),
    [
        (None, [], "config: No such file or directory. Set KUBECONFIG"),
        ("", [], "config: this is not a whole kubeconfig"),
        ("users:\n- token: 'secret\nb: [", [], "config:3: this is not a whole kubeconfig. Set"),
        ("{clusters: [], contexts: []}", [], "kubectl config use-context"),
        (None, ["--gpu", "8"], "Leave out --cpu"),
        (None, ["--namespace", "../x"], '--namespace "../x" is not a name'),
        (None, ["--tolerate", "spot=true:NoSchedule"], "Leave out its value and effect"),
        (None, ["--start-timeout", "0"], "Give 1s or more"),
        (None, ["--executor", "process", "--namespace", "x"], "Give --executor kubernetes"),
    ],
)
def test_a_bad_start_is_explained(config, options, complaint, tmp_path, monkeypatch):
    monkeypatch.setattr("vecsched.cli.worker.log_to_stderr", lambda: None)
    if config is not None:
        (tmp_path / "config").write_text(config)
    env = {
        "KUBECONFIG": str(tmp_path / "config"),
        "VECSCHED_URL": "http://127.0.0.1:1",
        "VECSCHED_TOKEN": "x",
    }
    done = CliRunner().invoke(
        main, ["worker", "--cluster", "c", "--executor", "kubernetes", *options], env=env
    )
    assert (done.exit_code, complaint in done.output, "secret" in done.output) == (1, True, False), (
        done.output
    )
