"""A queue's namespaces on the command line: the options that set them, and the warnings that they cause."""

import json

import pytest

from kube.samples import sample
from service.rig import Site

REPLACED = "the workload is created in the worker's own namespace"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("namespaces")) as site:
        site.server()
        queues = [
            {"name": "anywhere", "namespaces": ["vision"]},
            {"name": "both", "namespaces": ["east/vision", "west/vision"]},
            {"name": "half", "namespaces": ["east/vision"]},
            {"name": "eastern", "namespaces": ["east/vision"], "clusters": ["east"]},
        ]
        site.client().apply({"clusters": [{"name": "east"}, {"name": "west"}], "queues": queues})
        yield site
        assert site.faults() == []


def warnings(site, *options, **metadata):
    template = {"spec": {"containers": [{"name": "main", "image": "trainer"}]}}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": template}}
    (site.folder / "job.json").write_text(json.dumps(job))
    done = site.run("submit", *options, "-f", "job.json")
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_the_options_set_replace_and_empty_both_lists(site):
    def lists(verb, *options):
        done = site.run(verb, "queue", "team", *options)
        assert done.returncode == 0, done.stderr
        queue = site.client().get("queues", "team")
        return queue.get("admit_from"), queue.get("namespaces")

    created = lists("create", "--admit-from", "a", "--admit-from", "east/b", "--namespace", "c")
    assert created == (["a", "east/b"], ["c"])
    assert lists("update", "--namespace", "west/d") == (["a", "east/b"], ["west/d"])
    refused = site.run("update", "queue", "team", "--admit-from", "a,b", "--namespace", "e")
    assert refused.returncode == 1 and '"a,b" in admit_from is not a namespace' in refused.stderr
    assert lists("update", "--admit-from", "none") == (None, ["west/d"])
    assert lists("update", "--namespace", "none") == (None, None)


@pytest.mark.parametrize("options", [[], ["--dry-run"], ["--dry-run", "--json"]])
def test_a_submit_and_its_dry_run_warn_that_a_namespace_is_replaced(site, options):
    expected = f'queue "default" does not list namespace "vision", so {REPLACED}'
    assert expected in warnings(site, *options, namespace="vision")


@pytest.mark.parametrize("options", [["anywhere"], ["both"], ["eastern"], ["half", "--cluster", "east"]])
def test_a_namespace_that_is_listed_for_every_cluster_in_question_gets_no_warning(site, options):
    assert REPLACED not in warnings(site, "--queue", *options, namespace="vision")


def test_the_warning_names_the_clusters_that_lack_the_namespace(site):
    said = warnings(site, "--dry-run", "--queue", "half", namespace="vision")
    assert f'does not list namespace "vision" for cluster "west", so there {REPLACED}' in said


def test_a_queue_label_that_has_no_effect_gets_a_warning(site):
    labels = {"kueue.x-k8s.io/queue-name": "both"}
    assert 'goes to queue "default". To use queue "both", give' in warnings(site, "--dry-run", labels=labels)
    assert warnings(site, "--dry-run", "--queue", "half", labels=labels) == ""
    assert warnings(site, "--dry-run", labels={"vecsched/queue": "default"}) == ""


def test_an_array_warns_of_a_cluster_that_its_queue_does_not_use(site):
    done = site.run("submit", "--array", "0-1", "--queue", "eastern", "--cluster", "west", "--", "true")
    assert 'queue "eastern" does not use cluster "west"' in done.stderr


def test_an_environment_warns_that_its_namespace_is_replaced(site):
    cluster = {**sample("RayCluster"), "metadata": {"name": "ray", "namespace": "vision"}}
    (site.folder / "ray.json").write_text(json.dumps(cluster))
    done = site.run("create", "environment", "ray", "-f", "ray.json")
    assert done.returncode == 0 and REPLACED in done.stderr, done.stderr
