"""The package as a user gets it: light to import, and whole once installed away from the checkout."""

import json
import os
import subprocess
import sys
import tarfile
import tomllib
import zipfile

import pytest

from test_docs import ROOT, blocks_of, lines_of, write_file

LIST_IMPORTS = """
import json, sys, sysconfig
from pathlib import Path

sites = (sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))
before = set(sys.modules)
from vecsched import Scheduler
files = {name: getattr(sys.modules[name], "__file__", None) or "" for name in set(sys.modules) - before}
installed = {name.partition(".")[0] for name, file in files.items() if file.startswith(sites)}
Path("imports.json").write_text(json.dumps(sorted(installed - {"vecsched"})))
"""


def test_import_is_silent_and_loads_only_numpy_and_attrs(tmp_path):
    done = subprocess.run([sys.executable, "-c", LIST_IMPORTS], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert set(json.loads((tmp_path / "imports.json").read_text())) - {"attr"} == {"attrs", "numpy"}


def test_extras_declare_what_their_code_needs():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    # The service encodes with `order=`, which came in this release.
    assert "msgspec>=0.18.6" in extras["service"]
    assert "PyYAML>=6" in extras["kubernetes"]


def run(*command, cwd):
    """Run a command that cannot reach the checkout by the environment, and return what it printed."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "GIT_"))}
    # Optimising takes most of a build's time and has no bearing on what is packaged.
    env |= {"VECSCHED_CFLAGS": "-O0", "VECSCHED_SANITIZE": "0"}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


@pytest.fixture
def repository(tmp_path):
    """A git repository of the work tree as it stands, without the build products that git ignores."""
    folder = tmp_path / "repository"
    run("git", "init", folder, cwd=tmp_path)
    run("git", f"--git-dir={folder / '.git'}", f"--work-tree={ROOT}", "add", "--all", cwd=ROOT)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run("git", *identity, "commit", "--no-verify", "--no-gpg-sign", "-m", "Snapshot", cwd=folder)
    run("git", "checkout", "--", ".", cwd=folder)
    return folder


def check_install(requirement, folder):
    """Install into a new environment, then run the demo and the README's first example there."""
    folder.mkdir()
    scripts = folder / "venv" / "bin"
    run(sys.executable, "-m", "venv", "venv", cwd=folder)
    run(scripts / "pip", "install", "--no-compile", requirement, cwd=folder)
    engine = run(scripts / "python", "-c", "import vecsched._core as core; print(core.__file__)", cwd=folder)
    assert engine.startswith(str(folder))

    demo = run(scripts / "vecsched", "demo", cwd=folder)
    for policy in ("strict_fifo", "greedy_capacity", "easy_backfill"):
        assert policy in demo

    for command, extra in (("serve", "[service]"), ("export", "[client]")):
        refusal = subprocess.run([scripts / "vecsched", command], cwd=folder, capture_output=True, text=True)
        assert (refusal.returncode, extra in refusal.stderr) == (1, True), refusal.stderr

    blocks = blocks_of(ROOT / "README.md")
    example = next(block for block in blocks if block.language == "python")
    for block in blocks:
        if block.title and block.line < example.line:
            write_file(block, folder)
    printed = run(scripts / "python", "-c", example.text, cwd=folder)
    if example.output is not None:
        assert lines_of(printed) == lines_of(example.output)


@pytest.mark.slow
def test_wheel_built_from_the_sdist_runs(repository, tmp_path):
    # Given no flags, build makes the sdist and then the wheel from it.
    run(sys.executable, "-m", "build", cwd=repository)
    (sdist,) = repository.glob("dist/*.tar.gz")
    (wheel,) = repository.glob("dist/*.whl")
    with tarfile.open(sdist) as archive:
        assert [name for name in archive.getnames() if name.endswith((".c", ".so"))] == []
    with zipfile.ZipFile(wheel) as archive:
        assert {"vecsched/py.typed", "vecsched/_core.pyi"} <= set(archive.namelist())
        migrations = (ROOT / "src").glob("vecsched/service/storage/migrations/**/*.py")
        assert {str(path.relative_to(ROOT / "src")) for path in migrations} <= set(archive.namelist())
    check_install(wheel, tmp_path / "user")


@pytest.mark.slow
def test_install_from_a_git_url_runs(repository, tmp_path):
    check_install(f"git+{repository.as_uri()}", tmp_path / "user")
