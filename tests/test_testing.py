"""The conformance check passes the plugins that ship, and catches each fault that it promises to."""

import itertools
import re

import pytest
from ruamel.yaml import YAML

from vecsched import Demand, PodSet
from vecsched.demand import Field, Workload, _registry
from vecsched.demand._reading import key_of
from vecsched.testing import check_plugin

SAMPLE = {"apiVersion": "acme.example/v1", "kind": "Sweep", "spec": {"size": 3}}
COUNTER = itertools.count()


def pods(count):
    return Workload(Demand.pods(count, cpu=1))


def sound(obj, context):
    return pods(Field(obj)["spec"]["size"].count(1))


def lenient(obj, context):
    size = Field(obj)["spec"]["size"].value
    return pods(size if isinstance(size, int) else 1)


FAULTS = {
    "cannot read the sample: KeyError": lambda obj, context: obj["status"],
    "Return a Workload": lambda obj, context: Demand.pods(1),
    "changed its input": lambda obj, context: pods(obj["spec"].pop("size")),
    "two answers": lambda obj, context: pods(next(COUNTER)),
    "cannot be told apart": lambda obj, context: Workload(Demand(PodSet(1, {}), PodSet(2, {}))),
    "spec: with this removed, the plugin fails with KeyError": lambda obj, context: pods(obj["spec"]["size"]),
    "spec.size: ['not valid'] is counted as if the field were absent": lenient,
}


def test_a_sound_plugin_gives_its_workload():
    assert check_plugin(sound, SAMPLE) == pods(3)


@pytest.mark.parametrize(("complaint", "plugin"), FAULTS.items(), ids=FAULTS)
def test_a_fault_is_caught(complaint, plugin):
    with pytest.raises(AssertionError, match=re.escape(complaint)):
        check_plugin(plugin, SAMPLE)
    assert SAMPLE["spec"] == {"size": 3}


def test_other_manifests_can_be_found():
    other = {
        "apiVersion": "acme.example/v1",
        "kind": "Size",
        "metadata": {"name": "big"},
        "spec": {"size": 9},
    }
    assert check_plugin(
        lambda _, context: sound(context.find("Size", "big"), context), SAMPLE, other
    ) == pods(9)


def test_an_object_with_no_equality_is_a_sample_too():
    class Config:
        size = 4

    assert check_plugin(lambda obj, context: pods(obj.size), Config()) == pods(4)


@pytest.mark.parametrize("folder", ["kubernetes", "flyte"])
def test_the_shipped_plugins_conform_on_real_workloads(shared, folder):
    faults, checked = [], 0
    for path in sorted((shared / "workloads" / folder).glob("*.*")):
        documents = (
            [] if path.name == "expected.json" else list(filter(None, YAML(typ="safe").load_all(path)))
        )
        for document in documents:
            key, _ = key_of(Field(document))
            if _registry.is_served(key):
                checked += 1
                try:
                    check_plugin(_registry.load(key).plugin, document, *documents)
                except AssertionError as error:
                    faults.append(f"{path.name}: {error}")
    assert faults == []
    assert checked >= 20
