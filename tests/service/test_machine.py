"""What a worker finds out about its machine. A script stands in for nvidia-smi."""

import pytest

from vecsched import InvalidInput, Resources
from vecsched.worker.machine import detect

H100, L4 = "NVIDIA H100 80GB HBM3", "NVIDIA L4"


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    def install(*models, code=0):
        lines = "".join(f"echo '{n}, GPU-{n}abc, {model}'\n" for n, model in enumerate(models))
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{lines}exit {code}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return install


def found(**given):
    resources, devices = detect(Resources(**given))
    return resources.gpus, tuple(resources.gpu_models), devices


def test_gpus_are_detected_and_may_be_held_back(gpus, monkeypatch):
    gpus(H100, L4, H100, H100)
    assert found() == (3, ("H100",), ["0", "2", "3"])
    assert found(gpu=1) == (1, ("H100",), ["0"])
    with pytest.raises(InvalidInput, match="only 3 are visible"):
        found(gpu=4)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-1a")
    assert found() == (1, ("L4",), ["1"])


def test_a_broken_driver_offers_no_gpus(gpus):
    gpus(H100, code=9)
    assert found() == (None, (), [])


def test_the_tightest_cgroup_limits_what_is_offered(gpus, tmp_path):
    files = {
        "proc/self/cgroup": "0::/outer/inner\n",
        "sys/fs/cgroup/outer/cpu.max": "50000 100000\n",
        "sys/fs/cgroup/outer/memory.max": "max\n",
        "sys/fs/cgroup/outer/inner/cpu.max": "max 100000\n",
        "sys/fs/cgroup/outer/inner/memory.max": "1048576\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert detect(Resources(), tmp_path)[0] == Resources(cpu="500m", memory="1Mi")
    assert detect(Resources(cpu=4), tmp_path)[0] == Resources(cpu=4, memory="1Mi")
