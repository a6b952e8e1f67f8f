"""How a manifest is changed and its pods are judged. These need no control plane."""

import pytest

from kube.cluster import manifest, pod_spec
from vecsched.cli import input_warnings
from vecsched.worker.kubernetes import pod_status, renaming
from vecsched.worker.kubernetes.adapters.jobset import JobSet
from vecsched.worker.kubernetes.adapters.kubeflow import TFJob
from vecsched.worker.kubernetes.kinds import Job


def ended(code, reason, name="main", key="state"):
    return {"name": name, key: {"terminated": {"exitCode": code, "reason": reason}}}


UNKNOWN = ended(137, "ContainerStatusUnknown")


@pytest.mark.parametrize(
    ("status", "outcome", "code"),
    [
        ({"containerStatuses": [ended(255, "Unknown")]}, "lost", None),
        ({"containerStatuses": [UNKNOWN]}, "lost", None),
        ({"initContainerStatuses": [ended(255, "Unknown", "init")]}, "lost", None),
        ({"phase": "Running", "containerStatuses": [ended(255, "Unknown", key="lastState")]}, "lost", None),
        ({"containerStatuses": [ended(255, "Error")]}, "failed", 255),
        ({"containerStatuses": [ended(137, "Error")]}, "failed", 137),
        ({"containerStatuses": [UNKNOWN, ended(2, "Error", "other")]}, "failed", 2),
        ({"reason": "DeadlineExceeded", "containerStatuses": [UNKNOWN]}, "failed", None),
    ],
)
def test_an_exit_code_that_the_node_made_up_loses_the_attempt(status, outcome, code):
    pod = {"metadata": {"name": "p"}, "spec": pod_spec(), "status": {"phase": "Failed", **status}}
    assert pod_status.diagnose(pod)[1:3] == (outcome, code)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("old-0.svc:29500", "new-0.svc:29500"),
        ("tcp://old-12.svc.team.svc.cluster.local", "tcp://new-12.svc.here.svc.cluster.local"),
        ("old-0.svc,old-1.svc", "new-0.svc,new-1.svc"),
        ("ping old-${i}.svc old-$i.svc old-$(RANK).svc", "ping new-${i}.svc new-$i.svc new-$(RANK).svc"),
        ('old-$((i + 1)).svc old-"$i".svc old-{i}.svc', 'new-$((i + 1)).svc new-"$i".svc new-{i}.svc'),
        ("/data/old-0.ckpt old-0 very-old-0.svc old-0.svc2 old-db.svc", None),
    ],
)
def test_an_indexed_jobs_host_names_are_changed_and_nothing_else(before, after):
    container = {"command": [before], "env": [{"name": "A", "value": before}, {"name": "B"}]}
    spec = {
        "completionMode": "Indexed",
        "template": {"spec": {"subdomain": "svc", "containers": [container]}},
    }
    hosts = {"kind": "ConfigMap", "data": {"hosts": before}}
    renaming.follow_name(manifest("Job", spec, name="new", namespace="here"), [hosts], "old", "team")
    assert {container["command"][0], container["env"][0]["value"], hosts["data"]["hosts"]} == {
        after or before
    }


def test_selectors_follow_the_name():
    def selector(name):
        rule = {"key": "batch.kubernetes.io/job-name", "operator": "In", "values": [name, "other"]}
        return {"matchLabels": {"job-name": name, "app": "old"}, "matchExpressions": [rule]}

    pod = pod_spec(topologySpreadConstraints=[{"labelSelector": selector("old")}])
    renaming.follow_name(manifest("Job", {"template": {"spec": pod}}, name="new"), [], "old", None)
    assert pod["topologySpreadConstraints"] == [{"labelSelector": selector("new")}]


@pytest.mark.parametrize(
    ("spec", "status", "needed"),
    [
        ({"parallelism": 4, "completions": 10}, {"succeeded": 6}, 4),
        ({"parallelism": 4, "completions": 10}, {"succeeded": 7}, 3),
        ({"parallelism": 4, "completions": 10}, {"succeeded": 4, "failedIndexes": "1,3-5"}, 2),
        ({"parallelism": 4}, {}, 4),
        ({"parallelism": 4}, {"succeeded": 1}, 0),
    ],
)
def test_a_job_needs_no_more_pods_than_it_has_completions_left(spec, status, needed):
    assert Job().pods_needed({"spec": spec, "status": status}, "main") == needed


def test_operators_jobs_do_not_need_the_pods_that_have_succeeded():
    entry = {"name": "w", "replicas": 3, "template": {"spec": {"parallelism": 4, "completions": 2}}}
    status = {"replicatedJobsStatus": [{"name": "w", "succeeded": 1}, {"name": "other", "succeeded": 1}]}
    assert JobSet().pods_needed({"spec": {"replicatedJobs": [entry]}, "status": status}, "w") == 4
    roles, status = {"PS": {}, "Worker": {"replicas": 3}}, {"replicaStatuses": {"Worker": {"succeeded": 1}}}
    job = {"spec": {"tfReplicaSpecs": roles}, "status": status}
    assert [TFJob().pods_needed(job, name) for name in ("ps", "worker")] == [1, 2]


def test_a_submit_warns_only_of_what_is_not_created(capsys):
    def other(kind, **metadata):
        return {"apiVersion": "v1", "kind": kind, "metadata": {"name": "x", **metadata}}

    job = manifest("Job", {"template": {"spec": pod_spec()}}, namespace="team")
    input_warnings.about_workload([job, other("ConfigMap"), other("Service", namespace="team")], "f")
    assert capsys.readouterr().err == ""
    input_warnings.about_workload([job, other("Secret"), other("Service", namespace="far")], "f")
    assert "not the file's Secret, Service in far. Apply that with kubectl." in capsys.readouterr().err
    job["spec"] = {"completionMode": "Indexed", "template": {"spec": pod_spec(subdomain="peers")}}
    input_warnings.about_workload([job], "f")
    assert "the Job gets a new name" in capsys.readouterr().err
