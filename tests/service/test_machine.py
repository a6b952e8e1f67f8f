"""What a worker finds out about its machine. A script stands in for nvidia-smi."""

import pytest

from vecsched import InvalidInput, Resources
from vecsched.worker.machine import detect

H100, L4 = "NVIDIA H100 80GB HBM3", "NVIDIA L4"


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    def install(*models, code=0, listing=""):
        lines = "".join(f"echo '{n}, GPU-{n}abc, {model}'\n" for n, model in enumerate(models))
        listed = f"""if [ "$1" = -L ]; then echo '{listing}'; exit; fi\n"""
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{listed}{lines}exit {code}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return install


def found(**given):
    resources, devices = detect(Resources(**given))
    return resources.gpus, tuple(resources.gpu_models), devices


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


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
    write(tmp_path, files)
    assert detect(Resources(), tmp_path)[0] == Resources(cpu="500m", memory="1Mi")
    assert detect(Resources(cpu=4), tmp_path)[0] == Resources(cpu=4, memory="1Mi")


@pytest.mark.parametrize("own", ["outer/inner", "not/mounted/in/a/container"])
def test_version_1_cgroups_limit_what_is_offered(gpus, tmp_path, own):
    limited = "outer" if own == "outer/inner" else "."
    files = {
        "proc/self/cgroup": f"5:memory:/{own}\n4:cpu,cpuacct:/{own}\n1:name=systemd:/\n0::/\n",
        f"sys/fs/cgroup/cpu/{limited}/cpu.cfs_quota_us": "25000\n",
        f"sys/fs/cgroup/cpu/{limited}/cpu.cfs_period_us": "50000\n",
        f"sys/fs/cgroup/memory/{limited}/memory.limit_in_bytes": "1048576\n",
        "sys/fs/cgroup/cpu/outer/inner/cpu.cfs_quota_us": "-1\n",
        "sys/fs/cgroup/cpu/outer/inner/cpu.cfs_period_us": "100000\n",
        "sys/fs/cgroup/memory/outer/inner/memory.limit_in_bytes": "9223372036854771712\n",
    }
    write(tmp_path, files)
    assert detect(Resources(), tmp_path)[0] == Resources(cpu="500m", memory="1Mi")


@pytest.mark.parametrize("has_driver", [True, False])
@pytest.mark.parametrize(
    ("listed", "devices"),
    [("", []), ("-1", []), ("NoDevFiles", []), ("0,-1,1", ["0"]), ("1,1", ["1"]), ("0, 1", ["0", "1"])],
)
def test_visible_devices_end_at_an_invalid_entry(gpus, monkeypatch, has_driver, listed, devices):
    if has_driver:
        gpus(H100, H100)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
    assert found()[2] == (devices if has_driver else [])
    assert found(gpu=len(devices))[2] == devices
    with pytest.raises(InvalidInput, match=f"only {len(devices)} are visible"):
        found(gpu=len(devices) + 1)


def test_an_index_that_no_gpu_has_is_invalid(gpus, monkeypatch):
    gpus(H100, H100)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7,0")
    with pytest.raises(InvalidInput, match="only 0 are visible"):
        found(gpu=1)


def test_mig_slices_are_offered_by_their_uuids(gpus, monkeypatch):
    listing = """GPU 0: NVIDIA A100-SXM4-40GB (UUID: GPU-0abc)
  MIG 3g.20gb     Device  0: (UUID: MIG-aa11)
  MIG 1g.5gb      Device  1: (UUID: MIG-bb22)
  MIG 1g.5gb      Device  2: (UUID: MIG-cc33)
  MIG 1g.5gb      Device  3: (UUID: MIG-dd44)"""
    gpus("NVIDIA A100-SXM4-40GB", listing=listing)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-bb22,MIG-cc")
    slices = Resources(gpu="NVIDIA-A100-SXM4-40GB-MIG-1g.5gb:2")
    assert found() == (2, tuple(slices.gpu_models), ["MIG-bb22", "MIG-cc33"])
