"""Files of manifests, and plugins as packages install them."""

import json
import subprocess
import sys

import pytest

from vecsched import Demand, InvalidInput, Workload
from vecsched._plugins import DEMAND, Plugins
from vecsched.demand import Field, _registry, demand_of, register, workload_of, workloads_in

POD = """\
apiVersion: v1
kind: Pod
metadata: {name: solo}
spec:
  containers:
  - resources:
      requests:
        cpu: 2
"""
SERVICE = "apiVersion: v1\nkind: Service\nmetadata: {name: web}\n"
PLAIN_POD = {"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{}]}}
THING = {"apiVersion": "example.com/v1", "kind": "Thing"}
WORKING = "import vecsched\ndef plugin(obj, context): return vecsched.Workload(vecsched.Demand.pods(7))\n"


@pytest.fixture(autouse=True)
def fresh_registry():
    _registry.forget()
    yield
    _registry.forget()


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(*documents):
        (tmp_path / "w.yaml").write_text("---\n".join(documents))
        return workloads_in("w.yaml")

    return read


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lay a package out as an installer does."""
    modules = []

    def install(package, key, source):
        module = package.replace("-", "_")
        modules.append(module)
        info = tmp_path / f"{module}-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[vecsched.demand]\n{key} = {module}:plugin\n")
        (tmp_path / f"{module}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)

    yield install
    for module in modules:
        sys.modules.pop(module, None)


def test_what_starts_no_pods_is_skipped(read):
    found = read(SERVICE, POD, "", SERVICE.replace("Service", "ConfigMap"), POD.replace("solo", "other"))
    assert [(each.name, each.demand.total.cpu_milli) for each in found] == [("solo", 2000), ("other", 2000)]


@pytest.mark.parametrize("wrap", [list, lambda items: {"apiVersion": "v1", "kind": "List", "items": items}])
def test_a_list_is_read_item_by_item(read, wrap):
    assert len(read(json.dumps(wrap([PLAIN_POD, {"apiVersion": "v1", "kind": "Secret"}, PLAIN_POD])))) == 2


def test_the_pods_of_a_group_are_one_gang(read):
    member = POD.replace("{name: solo}", "{labels: {kueue.x-k8s.io/pod-group-name: team}}")
    gang, solo = read(member, POD, member, member.replace("cpu: 2", "cpu: 1"))
    assert (gang.name, str(gang.demand), solo.name) == ("team", "2 x (2 CPU); 1 x (1 CPU)", "solo")


@pytest.mark.parametrize(
    ("documents", "start"),
    [
        ([""], "w.yaml:1:1: the file has no workload"),
        ([SERVICE], 'w.yaml:1:1: the file has no workload: only the kind "Service"'),
        (["hello"], 'w.yaml:1:1: "hello" is not a manifest'),
        ([POD, "name: chart\n"], "w.yaml:10:1: this is not a workload"),
        (["kind: Pod\n"], "w.yaml:1:1: apiVersion: this is missing"),
        (
            [POD, "apiVersion: apps/v1\nkind: DaemonSet\n"],
            'w.yaml:11:7: kind: there is no plugin for "apps/DaemonSet"',
        ),
        (
            [POD.replace("Pod", "Job")],
            'w.yaml:2:7: kind: there is no plugin for "core/Job". Did you mean "batch/Job"?',
        ),
        (
            [SERVICE, POD.replace("cpu: 2", "cpu: two")],
            'w.yaml:12:14: spec.containers[0].resources.requests.cpu: "two" is not a quantity',
        ),
        (
            [POD.replace("requests", "request")],
            "w.yaml:7:7: spec.containers[0].resources.request: unknown key",
        ),
        ([POD.replace("- resources", "  resources")], "w.yaml:6:5: spec.containers: this must be a list"),
        ([json.dumps([PLAIN_POD | {"spec": 3}], indent=1)], "w.yaml:5:11: [0].spec: this must be a mapping"),
    ],
)
def test_a_fault_names_its_file_line_and_field(read, documents, start):
    with pytest.raises(InvalidInput) as caught:
        read(*documents)
    assert str(caught.value).startswith(start)


def test_an_alias_bomb_and_a_huge_file_are_refused(read):
    bomb = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
    with pytest.raises(InvalidInput, match="aliases expand to more than the limit"):
        read(POD + bomb)
    with pytest.raises(InvalidInput, match="w.yaml.*limit"):
        read(POD + "#" * 16 * 2**20)


@pytest.mark.parametrize(
    "use",
    [
        lambda pod, context: Demand(context.pod_set(pod["spec"], 1)),
        lambda pod, context: Demand(context.pod_set(Field(pod)["spec"], 1)),
        lambda pod, context: context.demand_of(pod),
    ],
)
def test_a_fault_is_placed_through_the_context(read, use):
    register("example.com/Thing", lambda obj, context: Workload(use(context.find("Pod", "solo"), context)))
    with pytest.raises(InvalidInput, match=r"^w.yaml:11:14: spec.containers\[0\].resources.requests.cpu: "):
        read(json.dumps(THING) + "\n\n", POD.replace("cpu: 2", "cpu: two"))

    register("example.com/Thing", lambda obj, context: Workload(use(obj["child"], context)))
    assert demand_of(THING | {"child": PLAIN_POD}).pod_count == 1
    with pytest.raises(InvalidInput, match=r"^child.spec.containers: "):
        demand_of(THING | {"child": PLAIN_POD | {"spec": {}}})


def test_find_stays_in_the_namespace(read):
    def plugin(obj, context):
        found = context.find("ConfigMap", "size")
        return Workload(Demand.pods(found["pods"] if found else 0))

    def within(namespace, obj):
        return json.dumps(obj | {"metadata": {"name": "size", "namespace": namespace}}) + "\n"

    register("example.com/Thing", plugin)
    size = {"apiVersion": "v1", "kind": "ConfigMap"}
    sizes = within("a", size | {"pods": 1}), within("b", size | {"pods": 2})
    found = read(*sizes, within("b", THING), within("c", THING))
    assert [each.demand.pod_count for each in found] == [2, 0]


def test_a_workload_that_holds_itself_is_refused():
    register("example.com/Thing", lambda obj, context: Workload(context.demand_of(obj)))
    with pytest.raises(InvalidInput, match="nest deeper"):
        demand_of(THING)


def test_only_the_plugin_for_the_key_is_imported(install):
    install("acme-one", "example.com/Thing", WORKING)
    install("acme-two", "example.com/Other", WORKING)
    assert workload_of(THING) == Workload(Demand.pods(7), kind="Thing")
    assert ("acme_one" in sys.modules, "acme_two" in sys.modules) == (True, False)


@pytest.mark.parametrize(
    ("source", "cause", "listed_as_broken"),
    [
        ("import not_installed_anywhere", "ModuleNotFoundError", True),
        ("raise SystemExit(1)", "SystemExit", True),
        ("plugin = 3", "not a function", True),
        ("def plugin(obj, context): return obj['spec']", "KeyError", False),
        ("def plugin(obj, context): return 3", "not a Workload", False),
    ],
)
def test_a_broken_plugin_breaks_only_its_key(install, read, source, cause, listed_as_broken):
    install("acme-broken", "example.com/Thing", source)
    with pytest.raises(InvalidInput, match=f"^w.yaml:1:1: .*acme-broken.*{cause}"):
        read(json.dumps(THING))
    assert demand_of(PLAIN_POD).pod_count == 1
    listed = {row.key: (row.package, bool(row.problem)) for row in Plugins(DEMAND).statuses()}
    assert listed["example.com/Thing"] == ("acme-broken", listed_as_broken)
    assert listed["core/Pod"] == ("vecsched", False)


def test_two_claims_to_a_key_name_both_packages_until_one_is_registered(install):
    install("acme-one", "example.com/Thing", WORKING)
    install("acme-two", "example.com/Thing", WORKING)
    with pytest.raises(InvalidInput, match="(?=.*acme-one)(?=.*acme-two)"):
        demand_of(THING)
    register("example.com/Thing", lambda obj, context: Workload(Demand.pods(2)))
    assert demand_of(THING).pod_count == 2


def test_a_python_object_is_matched_by_the_public_path_of_any_base():
    class Mine(json.JSONDecoder):  # defined in json.decoder
        pass

    with pytest.raises(InvalidInput, match="no plugin for"):
        workload_of(Mine())
    register("python/json.JSONDecoder", lambda obj, context: Workload(Demand.pods(3)))
    assert workload_of(Mine()) == Workload(Demand.pods(3), kind="Mine")


@pytest.mark.parametrize(("key", "plugin"), [("RayJob", len), ("ray.io/v1/RayJob", len), ("a/B", 3)])
def test_register_refuses_what_could_never_be_called(key, plugin):
    with pytest.raises(InvalidInput):
        register(key, plugin)


def test_importing_loads_no_plugin():
    code = (
        "import sys, vecsched, vecsched.demand; print([m for m in sys.modules if m.startswith('vecsched_')])"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
