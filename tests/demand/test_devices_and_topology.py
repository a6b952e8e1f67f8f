"""GPUs that are renamed, shared or claimed, required topologies, and variables that were not filled in."""

import json

import pytest
from click.testing import CliRunner

from vecsched import InvalidInput, Resources
from vecsched.cli import main
from vecsched.demand import workloads_in
from vecsched.demand._kubernetes import job as job_plugin
from vecsched.testing import check_plugin

GPU = "nvidia.com/gpu"
KUEUE = "kueue.x-k8s.io/podset-"
CLAIMS = [{"name": "mine", "resourceClaimTemplateName": "devices"}]


def job(limits=None, annotations=None, **spec):
    pod = {"containers": [{"resources": {"limits": limits or {}}}], **spec}
    template = {"metadata": {"annotations": annotations}, "spec": pod}
    return {"apiVersion": "batch/v1", "kind": "Job", "spec": {"parallelism": 2, "template": template}}


def claim(*requests, kind="ResourceClaimTemplate"):
    spec = {"devices": {"requests": list(requests)}}
    spec = spec if kind == "ResourceClaim" else {"spec": spec}
    return {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": "devices"}, "spec": spec}


def of_class(name="gpu.nvidia.com", **more):
    return {"deviceClassName": name, **more}


def where(expression):
    return [{"cel": {"expression": expression}}]


@pytest.fixture
def read(tmp_path):
    """Return the only pod set in a file of these documents, and the workload's notes as one text."""

    def read(*documents):
        (path := tmp_path / "w.json").write_text(json.dumps(documents))
        (workload,) = workloads_in(path)
        return workload.demand.pod_sets[0], " ".join(workload.notes)

    return read


def test_a_required_topology_is_kept_and_a_preferred_one_is_a_note(read):
    pods, notes = read(job(annotations={f"{KUEUE}required-topology": "rack"}))
    assert (pods.within, notes) == ("rack", "")
    pods, notes = read(job(annotations={f"{KUEUE}preferred-topology": "rack"}))
    assert pods.within is None
    assert notes == "The pod set main prefers nodes of one rack, but may be placed on several."
    assert "slices within one host" in read(job(annotations={f"{KUEUE}slice-required-topology": "host"}))[1]
    with pytest.raises(InvalidInput, match="either required or preferred"):
        read(job(annotations={f"{KUEUE}required-topology": "a", f"{KUEUE}preferred-topology": "b"}))


@pytest.mark.parametrize("variable", ["${GPU_TYPE}", "$GPU", "$(GPU)", "{{ x }}", "a-{{ .Values.gpu }}"])
@pytest.mark.parametrize(
    "manifest",
    [
        lambda text: job({GPU: 1}, nodeSelector={"nvidia.com/gpu.product": text}),
        lambda text: job(nodeSelector={"zone": text}),
        lambda text: job(nodeSelector={text: "a"}),
        lambda text: job({"memory": text}),
        lambda text: job({f"nvidia.com/{text}": 1}),
        lambda text: job({GPU: 1}, {"nvidia.com/use-gputype": text}),
        lambda text: job(annotations={f"{KUEUE}required-topology": text}),
        lambda text: job(resourceClaims=[{"resourceClaimTemplateName": text}]),
    ],
)
def test_a_variable_that_was_not_filled_in_is_refused(read, manifest, variable):
    with pytest.raises(InvalidInput, match=r"w.json:1:\d+: .* the variable .* was not filled in"):
        read(manifest(variable))


def test_a_variable_in_a_field_that_is_not_counted_is_left_alone(read):
    assert read(job(annotations={"owner": "$USER"}, serviceAccountName="${ACCOUNT}"))[0].count == 2


@pytest.mark.parametrize(
    ("name", "gpu"),
    [
        ("nvidia.com/a100", "A100:2"),
        ("nvidia.com/A100-80GB", "A100-80GB:2"),
        ("nvidia.com/rtxa6000", "RTX-A6000:2"),
        ("nvidia.com/gpu-h100", "H100:2"),
        ("amd.com/mi300x", "MI300X:2"),
    ],
)
def test_a_resource_named_after_a_model_is_that_gpu(read, name, gpu):
    assert read(job({name: 2}))[0].resources == Resources(gpu=gpu)


@pytest.mark.parametrize(
    ("name", "is_noted"),
    [("nvidia.com/gpu.shared", True), ("volcano.sh/vgpu-number", True), ("example.com/a2", False)],
)
def test_other_names_stay_custom_resources(read, name, is_noted):
    pods, notes = read(job({name: 2}))
    assert (pods.resources, "not as a GPU" in notes) == (Resources(custom={name: 2}), is_noted)


@pytest.mark.parametrize(
    ("limits", "annotations", "gpu"),
    [
        ({GPU: 1, "nvidia.com/gpumem": 3000}, {"nvidia.com/use-gputype": "A100, V100"}, "A100|V100:1"),
        ({GPU: 2, "nvidia.com/gpucores": 30, "nvidia.com/priority": 1}, None, 2),
        ({"nvidia.com/gpumem-percentage": 50}, {"nvidia.com/use-gputype": "4090"}, "RTX-4090:1"),
        (
            {"nvidia.com/gpumem": "3k"},
            {"nvidia.com/use-gputype": "T4,L4", "nvidia.com/nouse-gputype": "T4"},
            "L4:1",
        ),
        ({}, {"gpu-fraction": "0.5", "gpu-fraction-num-devices": "2"}, 2),
    ],
)
def test_a_share_counts_as_a_whole_gpu_of_the_models_named(read, limits, annotations, gpu):
    pods, notes = read(job(limits, annotations))
    assert pods.resources == Resources(gpu=gpu)
    assert "counts as a whole device" in notes
    check_plugin(job_plugin, job(limits, annotations))


def test_the_models_of_a_pod_without_gpus_mean_nothing(read):
    pods, _ = read(job({"cpu": 1}, {"nvidia.com/use-gputype": "A100"}))
    assert (pods.resources, dict(pods.selector)) == (Resources(cpu=1), {})


@pytest.mark.parametrize(
    ("requests", "gpu", "note"),
    [
        ([{"exactly": of_class(count=2)}], 2, ""),
        ([of_class(), of_class(count=2)], 3, ""),
        ([of_class("gpu.amd.com")], "AMD:1", ""),
        (
            [of_class("mig.nvidia.com", selectors=where("device.attributes['x'].profile == '1g.5gb'"))],
            "MIG-1g.5gb:1",
            "",
        ),
        ([of_class(selectors=where("true"))], 1, "any model will do"),
        ([{"firstAvailable": [of_class(count=4), of_class()]}], 4, "the first is counted"),
        ([of_class("net.example.com"), of_class()], 1, '"net.example.com", which are not counted'),
        ([of_class(adminAccess=True, allocationMode="All")], None, ""),
    ],
)
def test_a_claim_template_in_the_file_is_counted(read, requests, gpu, note):
    pods, notes = read(claim(*requests), job(resourceClaims=CLAIMS))
    assert (pods.count, pods.resources) == (2, Resources(gpu=gpu))
    assert note in notes if note else not notes
    check_plugin(job_plugin, job(resourceClaims=CLAIMS), claim(*requests))


def test_a_claim_that_pods_share_is_counted_for_each(read):
    pods, notes = read(
        claim(of_class(), kind="ResourceClaim"), job(resourceClaims=[{"resourceClaimName": "devices"}])
    )
    assert (pods.resources.gpus, "once for each pod" in notes) == (1, True)


@pytest.mark.parametrize(
    ("others", "message"),
    [
        ([], "Put its ResourceClaimTemplate in the same file"),
        (
            [claim(of_class("net.example.com"))],
            r"\[0\].spec.spec.devices.requests\[0\].deviceClassName: .* cannot be counted",
        ),
        ([claim(of_class(allocationMode="All"))], "Write a count"),
        ([claim(of_class(count="2"))], "Remove the quotes"),
    ],
)
def test_a_claim_that_cannot_be_counted_is_refused(read, others, message):
    with pytest.raises(InvalidInput, match=message):
        read(*others, job(resourceClaims=CLAIMS))


@pytest.mark.parametrize(
    "others", [[], [claim(of_class(allocationMode="Other", adminAccess=True), of_class("net"))]]
)
def test_a_pod_that_asks_for_its_gpus_may_claim_other_things(read, others):
    pods, notes = read(*others, job({GPU: 4}, resourceClaims=CLAIMS))
    assert (pods.resources.gpus, "counted" in notes) == (4, True)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("required-topology", [(4, 0, 8, [], "example.com/rack")]),
        ("renamed-gpu", [(1, 0, 2, ["A100"], None)]),
        ("shared-gpu", [(1, 0, 1, ["A100", "V100"], None)]),
        ("claim-template", [(3, 1000, 2, [], None)]),
        ("deployment-and-job", [(2, 500, 0, [], None), (1, 4000, 0, [], None)]),
        ("unfilled-variable", None),
    ],
)
def test_the_reference_files(shared, name, expected):
    done = CliRunner().invoke(main, ["demand", str(shared / "cases" / "files" / f"{name}.yaml"), "--json"])
    if expected is None:
        assert (done.exit_code, "was not filled in" in done.stderr) == (1, True)
        return
    pod_sets = [pods for entry in json.loads(done.stdout) for pods in entry["pod_sets"]]
    keys = ("count", "cpu_milli", "gpus", "gpu_models", "within")
    assert [tuple(pods[key] for key in keys) for pods in pod_sets] == expected
    assert all((pods["custom"], pods["spread_by"], pods["tolerates"]) == ({}, None, []) for pods in pod_sets)
