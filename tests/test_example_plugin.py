"""Plugins as their users get them: installed by pip, then found by the command in a new process."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from vecsched.testing import check_plugin

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "xgboost_plugin"
SAMPLE = EXAMPLE / "xgboost-job.yaml"
XGBOOST = "kubeflow.org/XGBoostJob"
SHIPPED = "jobset.x-k8s.io/JobSet"
CHATTY = """
from vecsched import Demand
from vecsched.demand import Workload
print("loading")
def read(obj, context):
    return Workload(Demand.pods(obj["spec"]["size"], cpu=1))
"""
# Package -> its key and its module.
OTHERS = {
    "acme-broken": ("acme.example/Broken", "import acme_missing_dependency"),
    "acme-chatty": ("acme.example/Chatty", CHATTY),
    "acme-sets": (SHIPPED, CHATTY),
    "acme-rival": (XGBOOST, "def read(obj, context): raise NotImplementedError"),
}


def pip_install(target, *projects):
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    command = [sys.executable, "-m", "pip", "install", "--disable-pip-version-check", *offline]
    done = subprocess.run([*command, "--target", target, *projects], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return target


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    # A build leaves files in its source folder.
    return pip_install(folder / "site", shutil.copytree(EXAMPLE, folder / "source"))


@pytest.fixture(scope="module")
def others(tmp_path_factory):
    folder = tmp_path_factory.mktemp("others")
    for package, (key, code) in OTHERS.items():
        module = package.replace("-", "_")
        (folder / package).mkdir()
        (folder / package / f"{module}.py").write_text(code)
        (folder / package / "pyproject.toml").write_text(
            f'[project]\nname = "{package}"\nversion = "1"\n'
            f'[project.entry-points."vecsched.demand"]\n"{key}" = "{module}:read"\n'
        )
    return pip_install(folder / "site", *(folder / package for package in OTHERS))


def vecsched(sites, *arguments):
    path = os.pathsep.join(filter(None, [*map(str, sites), os.environ.get("PYTHONPATH")]))
    env = os.environ | {"PYTHONPATH": path, "COLUMNS": "100"}
    command = [sys.executable, "-m", "vecsched", *arguments]
    done = subprocess.run(command, env=env, capture_output=True, encoding="utf-8")
    assert "Traceback" not in done.stderr
    return done


def rows(listing):
    return [line.split() for line in listing.stdout.splitlines()]


def manifest(folder, kind, spec="{}"):
    path = folder / "manifest.yaml"
    path.write_text(f"apiVersion: acme.example/v1\nkind: {kind}\nspec: {spec}\n")
    return path


def test_a_kind_is_read_once_its_plugin_is_installed(example):
    before = vecsched([], "demand", SAMPLE)
    assert before.returncode == 1
    assert f'no plugin for "{XGBOOST}"' in before.stderr

    (entry,) = json.loads(vecsched([example], "demand", SAMPLE, "--json").stdout)
    assert (entry["kind"], entry["name"]) == ("XGBoostJob", "churn")
    assert [(pods["name"], pods["count"], pods["gpu_models"]) for pods in entry["pod_sets"]] == [
        ("master", 1, []),
        ("worker", 8, ["H100"]),
    ]
    assert entry["total"] == {
        "pods": 9,
        "cpu_milli": 130_000,
        "memory_bytes": 1028 * 2**30,
        "disk_bytes": 0,
        "gpus": 64,
    }
    listing = vecsched([example], "plugins")
    assert listing.returncode == 0
    assert [XGBOOST, "vecsched-xgboost", "ok"] in rows(listing)


def test_an_error_in_a_pod_has_its_line_and_field(example, tmp_path):
    (path := tmp_path / "bad.yaml").write_text(SAMPLE.read_text().replace("128Gi", "128 gigs"))
    done = vecsched([example], "demand", path)
    assert "bad.yaml:26:" in done.stderr
    field = "spec.xgbReplicaSpecs.Worker.template.spec.containers[0].resources.requests.memory"
    assert f'{field}: "128 gigs" is not a quantity' in done.stderr


@pytest.mark.parametrize(
    ("old", "new", "workers"),
    [
        ("replicas: 8", "", 1),
        ("Worker", "worker", 8),
        ("replicas: 8", "replicas: 0", 0),
    ],
)
def test_the_example_conforms_and_counts_replicas(old, new, workers):
    plugin = runpy.run_path(str(EXAMPLE / "vecsched_xgboost.py"))["xgboost_job"]
    workload = check_plugin(plugin, YAML(typ="safe").load(SAMPLE.read_text().replace(old, new)))
    assert [pods.count for pods in workload.demand.pod_sets] == [1, workers]


def test_a_package_that_serves_a_shipped_kind_wins(others, tmp_path):
    (path := tmp_path / "set.yaml").write_text(
        "apiVersion: jobset.x-k8s.io/v1alpha2\nkind: JobSet\nspec: {size: 3}"
    )
    assert json.loads(vecsched([others], "demand", path, "--json").stdout)[0]["total"]["pods"] == 3
    listed = [row[1:] for row in rows(vecsched([others], "plugins")) if row[:1] == [SHIPPED]]
    # The last is the adapter that runs this kind, which the package does not replace.
    assert listed == [["acme-sets", "ok"], ["vecsched", "replaced"], ["vecsched", "ok"]]


def test_faulty_packages_are_named_and_break_only_their_own_keys(example, others, tmp_path):
    sites = [example, others]
    listing = vecsched(sites, "plugins")
    assert listing.returncode == 1
    assert sorted(row[:2] for row in rows(listing) if row[2:] == ["broken"]) == [
        ["acme.example/Broken", "acme-broken"],
        [XGBOOST, "acme-rival"],
        [XGBOOST, "vecsched-xgboost"],
    ]
    assert ["ray.io/RayJob", "vecsched", "ok"] in rows(listing)
    assert "No module named 'acme_missing_dependency'" in listing.stdout

    failures = {
        "Broken": ["acme-broken", "acme_missing_dependency"],
        "Chatty": ["acme-chatty", "KeyError"],
    }
    for kind, words in failures.items():
        done = vecsched(sites, "demand", manifest(tmp_path, kind))
        assert done.returncode == 1
        assert all(word in done.stderr for word in words), done.stderr

    contested = vecsched(sites, "demand", SAMPLE)
    assert contested.returncode == 1
    assert "acme-rival" in contested.stderr and "vecsched-xgboost" in contested.stderr

    working = vecsched(sites, "demand", manifest(tmp_path, "Chatty", "{size: 3}"), "--json")
    assert json.loads(working.stdout)[0]["total"]["pods"] == 3
    assert working.stderr == "loading\n"
