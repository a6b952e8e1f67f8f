"""A podman with its own configuration and storage, and an image that is made without a registry."""

import json
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

IMAGE = "localhost/vecsched-test"
PROGRAMS = (
    "sh",
    "cat",
    "dd",
    "df",
    "echo",
    "env",
    "grep",
    "mkdir",
    "printf",
    "rm",
    "setsid",
    "sleep",
    "stat",
)
# These settings also work inside another container.
CONTAINERS_CONF = """
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
pull_policy = "never"
lock_type = "file"
tmp_dir = "{folder}/tmp"
[network]
network_config_dir = "{folder}/network"
"""
STORAGE_CONF = """
[storage]
driver = "vfs"
graphroot = "{folder}/graph"
runroot = "{folder}/run"
"""


def is_available():
    if os.geteuid() != 0 or not all(map(shutil.which, ["podman", "runc", "catatonit", "busybox"])):
        return False
    # A dynamically linked busybox names its loader, and cannot run alone in an image.
    return b"/ld-" not in Path(shutil.which("busybox")).read_bytes()[:4096]


class Podman:
    def __init__(self, folder):
        self.env = {}
        for name, text in ("CONTAINERS_CONF", CONTAINERS_CONF), ("CONTAINERS_STORAGE_CONF", STORAGE_CONF):
            (folder / name).write_text(text.format(folder=folder))
            self.env[name] = str(folder / name)
        with tarfile.open(folder / "image.tar", "w", dereference=True) as image:
            image.add(shutil.which("busybox"), "bin/busybox")
            for name in PROGRAMS:
                link = tarfile.TarInfo(f"bin/{name}")
                link.type, link.linkname = tarfile.SYMTYPE, "busybox"
                image.addfile(link)
        defaults = ["--change", 'ENTRYPOINT ["/bin/echo"]', "--change", 'CMD ["default"]']
        self.run("import", *defaults, folder / "image.tar", IMAGE)

    def run(self, *arguments):
        """Return the command's output. It is tried again, since one may fail while a container is removed."""
        for _ in range(3):
            done = subprocess.run(["podman", *arguments], env=os.environ | self.env, capture_output=True)
            if done.returncode == 0:
                return done.stdout.decode()
        raise AssertionError(done.stderr.decode())

    def containers(self):
        """Return every container, whether it runs or not."""
        return json.loads(self.run("ps", "--all", "--format=json"))

    def close(self):
        self.run("rm", "--all", "--force", "--time=0")


def for_a_fixture():
    """Yield a `Podman`, or skip the test if there can be none."""
    if not is_available():
        pytest.skip("needs root, and Debian's packages podman, runc, catatonit and busybox-static")
    # Not under pytest's folder, since podman refuses a long path for its state.
    folder = Path(tempfile.mkdtemp(prefix="vecsched-"))
    podman = Podman(folder)
    yield podman
    podman.close()
    shutil.rmtree(folder, ignore_errors=True)
