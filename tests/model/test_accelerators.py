import pytest
from hypothesis import given
from hypothesis import strategies as st

from vecsched.model import InvalidInput
from vecsched.model.accelerators import FAMILIES, allows, canonical, family_of

SPELLINGS = {
    ("H100", "NVIDIA"): ["h100", "nvidia-tesla-h100", "NVIDIA-H100-80GB-HBM3", "nvidia-h100-mega-80gb"],
    ("A100", "NVIDIA"): ["nvidia-tesla-a100", "A100-SXM4-40GB", "NVIDIA A100-PCIE-40GB"],
    ("A100-80GB", "NVIDIA"): [
        "A100 80G",
        "A100_80G",
        "nvidia-a100-80gb",
        "NVIDIA-A100-SXM4-80GB",
        "A100 80 GB",
    ],
    ("V100", "NVIDIA"): ["Tesla-V100-SXM2-16GB"],
    ("A10G", "NVIDIA"): ["nvidia-a10g", "a10g"],
    ("L40S", "NVIDIA"): ["L40s", "nvidia-l40s"],
    ("RTX-4090", "NVIDIA"): ["NVIDIA GeForce RTX 4090", "rtx4090"],
    ("RTX-6000-ADA", "NVIDIA"): ["NVIDIA-RTX-6000-Ada-Generation"],
    ("RTX-PRO-6000", "NVIDIA"): ["nvidia-rtx-pro-6000", "RTX PRO 6000 Blackwell", "rtxpro6000"],
    ("RTX-PRO-6000-SERVER", "NVIDIA"): [
        "NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition",
        "rtx-pro-server-6000",
    ],
    ("RTX-PRO-6000-WORKSTATION", "NVIDIA"): ["NVIDIA RTX PRO 6000 Blackwell Workstation Edition"],
    ("RTX-PRO-6000-MAX-Q", "NVIDIA"): ["NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition"],
    ("RTX-PRO-5000-72GB", "NVIDIA"): ["NVIDIA RTX PRO 5000 72GB Blackwell"],
    ("RTX-PRO-4000-SFF", "NVIDIA"): ["NVIDIA RTX PRO 4000 Blackwell SFF Edition"],
    ("RTX-PRO-5000-BLACKWELL-EMBEDDED", "NVIDIA"): ["NVIDIA RTX PRO 5000 Blackwell Embedded GPU"],
    ("T4-SHARED", "NVIDIA"): ["Tesla-T4-SHARED", "shared t4"],
    ("NVIDIA-SHARED", "NVIDIA"): ["shared", "nvidia.com/gpu.shared"],
    ("MI300X-SHARED", "AMD"): ["amd-mi300x-shared"],
    ("A100-MIG-1g.5gb-SHARED", "NVIDIA"): ["A100-SXM4-40GB-MIG-1g.5gb-SHARED"],
    ("MIG-1g.5gb-SHARED", "NVIDIA"): ["nvidia.com/mig-1g.5gb.shared"],
    ("V5E", "TPU"): ["v5e", "tpu-v5-lite-podslice", "google-tpu-v5e", "TPUv5e"],
    ("V6E", "TPU"): ["tpu-v6e-slice"],
    ("V7X", "TPU"): ["tpu7x"],
    ("Trn1", "Neuron"): ["aws-trn1", "TRN1"],
    ("MI300X", "AMD"): ["amd-mi300x", "AMD_Instinct_MI300X_OAM"],
    ("Gaudi1", "Gaudi"): ["habana-gaudi1", "Intel Gaudi 1"],
    ("NVIDIA", "NVIDIA"): ["nvidia", "nvidia.com/gpu", "gpu"],
    ("AMD", "AMD"): ["amd.com/gpu"],
    ("TPU", "TPU"): ["tpu", "google.com/tpu"],
    ("Neuron", "Neuron"): ["aws.amazon.com/neuron"],
    ("Gaudi", "Gaudi"): ["habana.ai/gaudi"],
    ("MIG-1g.5gb", "NVIDIA"): ["nvidia.com/mig-1g.5gb", "1g.5gb"],
    ("MIG-1g.5gb.me", "NVIDIA"): ["nvidia.com/mig-1g.5gb.me", "1g.5gb+me"],
    ("A100-MIG-1g.5gb", "NVIDIA"): ["A100-SXM4-40GB-MIG-1g.5gb", "nvidia-tesla-a100 1g.5gb"],
    ("Z9-ULTRA", "NVIDIA"): ["z9 ultra", "nvidia-z9-ultra"],
    ("TPU-V99", "TPU"): ["tpu-v99", "google-tpu-v99"],
}


@pytest.mark.parametrize(("model", "family"), SPELLINGS)
def test_every_spelling_gives_one_model(model, family):
    assert {canonical(name) for name in [model, *SPELLINGS[model, family]]} == {model}
    assert family_of(model) == family
    assert family in FAMILIES


@pytest.mark.parametrize(
    ("asked", "allowed", "refused"),
    [
        ((), ["NVIDIA", "H100", "Z9"], ["V6E", "TPU", "TPU-V99", "MI300X", "MIG-1g.5gb", "A100-MIG-1g.5gb"]),
        (("NVIDIA",), ["NVIDIA", "T4"], ["MIG-1g.5gb", "Trn1"]),
        (("TPU",), ["TPU", "V6E"], ["NVIDIA", "V100"]),
        (("V6E",), ["V6E"], ["TPU", "V5E"]),
        (("H100", "H200"), ["H100", "H200"], ["NVIDIA", "A100"]),
        (("A100",), ["A100", "A100-80GB"], ["A10", "A100-MIG-1g.5gb", "MIG-1g.5gb"]),
        (("A100-80GB",), ["A100-80GB"], ["A100"]),
        (("RTX-PRO-6000",), ["RTX-PRO-6000-SERVER", "RTX-PRO-6000-MAX-Q"], ["RTX-PRO-5000", "RTX-6000-ADA"]),
        (("RTX-PRO-6000-SERVER",), ["RTX-PRO-6000-SERVER"], ["RTX-PRO-6000", "RTX-PRO-6000-WORKSTATION"]),
        ((), ["T4"], ["T4-SHARED", "NVIDIA-SHARED"]),
        (("A100", "MIG-1g.5gb"), [], ["A100-SHARED", "A100-MIG-1g.5gb-SHARED"]),
        (("A100-SHARED",), ["A100-SHARED", "A100-80GB-SHARED"], ["A100", "T4-SHARED", "NVIDIA-SHARED"]),
        (("NVIDIA-SHARED",), ["T4-SHARED"], ["T4", "MI300X-SHARED", "A100-MIG-1g.5gb-SHARED"]),
        (("MIG-1g.5gb",), ["MIG-1g.5gb", "A100-MIG-1g.5gb"], ["A100", "NVIDIA", "MIG-2g.10gb"]),
        (("A100-MIG-1g.10gb",), ["MIG-1g.10gb", "A100-80GB-MIG-1g.10gb"], ["H100-MIG-1g.10gb", "A100"]),
    ],
)
def test_what_a_request_allows(asked, allowed, refused):
    assert [model for model in allowed + refused if allows(asked, model)] == allowed


@pytest.mark.parametrize("name", ["", " ", "-", "H100:8", "H100,H200", 8, "a\nb"])
def test_what_is_no_model_is_refused(name):
    with pytest.raises(InvalidInput, match="accelerator model"):
        canonical(name)


WORDS = "nvidia tpu amd intel gpu a100 h100 80 80gb gb sxm4 v5 lite mig 1g.5gb +me z9 shared gaudi 2 . é ß"


@given(st.lists(st.sampled_from(WORDS.split()), min_size=1, max_size=5), st.sampled_from(["-", " ", "_", ""]))
def test_a_canonical_name_is_its_own(words, gap):
    try:
        model = canonical(gap.join(words))
    except InvalidInput:
        return
    assert canonical(model) == canonical(model.lower()) == model
    assert allows((model,), model)
