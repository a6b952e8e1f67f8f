"""Runs asv on more than one version of vecsched, for `make bench` and `make dashboard`.

    history.py compare BASE [asv run's options]
    history.py dashboard COMMITS [asv run's options]

Every version is built in asv's own environment, and measured by the working tree's benchmarks.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from offline import fetch_libraries, make_offline

HERE = Path(__file__).resolve().parent
BUILD_VARIABLES = ["VECSCHED_CFLAGS", "VECSCHED_SANITIZE"]
SOME_BENCHMARKS_FAILED = 2


def git(*arguments, **variables):
    command, env = ["git", *arguments], os.environ | variables
    done = subprocess.run(command, cwd=HERE.parent, env=env, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"`{' '.join(command)}` failed.")
    return done.stdout.strip()


def commit_working_tree(scratch):
    """Return a commit of every file that git does not ignore. No branch moves, and nothing is staged."""
    index = {"GIT_INDEX_FILE": str(scratch / "index")}
    git("read-tree", "HEAD", **index)
    git("add", "--all", **index)
    # The same files give the same hash, so asv can use the build it has.
    signature = {"NAME": "asv", "EMAIL": "asv@localhost", "DATE": git("log", "-1", "--format=%cI")}
    signed = {f"GIT_{who}_{key}": signature[key] for who in ("AUTHOR", "COMMITTER") for key in signature}
    tree = git("write-tree", **index)
    return git("commit-tree", "--no-gpg-sign", "-p", "HEAD", "-m", "Working tree", tree, **signed)


def settings():
    config = json.loads((HERE / "asv.conf.json").read_text())
    for key in ("repo", "benchmark_dir", "env_dir", "results_dir", "html_dir"):
        config[key] = str((HERE / config[key]).resolve())
    # Other flags get their own builds and results, so that a quick -O0 build never passes for a real one.
    config["matrix"]["env"] = {name: [os.environ[name]] for name in BUILD_VARIABLES if os.environ.get(name)}
    return config


def asv(scratch, config, command, *arguments):
    path = scratch / "asv.conf.json"
    path.write_text(json.dumps(config))
    status = subprocess.run([sys.executable, "-m", "asv", command, "--config", path, *arguments]).returncode
    # An older commit fails the benchmarks of features that it lacks, and the rest still count.
    if status and (command, status) != ("run", SOME_BENCHMARKS_FAILED):
        sys.exit(status)


def compare(scratch, base, options):
    before, after = git("rev-parse", "--verify", f"{base}^{{commit}}"), commit_working_tree(scratch)
    print(f"Before is {base} ({before[:8]}), and after is the working tree ({after[:8]}).", flush=True)
    # Results start empty, or the table would mix in figures from other runs.
    config = settings() | {"results_dir": str(scratch / "results")}
    commits = scratch / "commits"
    commits.write_text(f"{after}\n{before}\n")
    # `asv continuous` prints no table once a benchmark fails on either side.
    asv(scratch, config, "run", f"HASHFILE:{commits}", "--interleave-rounds", "--record-samples", *options)
    asv(scratch, config, "compare", before, after)


def dashboard(scratch, commits, options):
    if not commits.isdecimal() or int(commits) < 1:
        sys.exit(f'COMMITS is "{commits}". Write how many commits to measure, such as COMMITS=10.')
    config = settings()
    # Fetched first, so that a missing npm does not show only after the long run.
    libraries = fetch_libraries(HERE / ".asv" / "npm")
    recent = f"{config['branches'][0]} --max-count={commits}"
    asv(scratch, config, "run", recent, "--skip-existing-successful", *options)
    asv(scratch, config, "publish")
    make_offline(Path(config["html_dir"]), libraries)
    print("To see it: python3 -m http.server --bind 127.0.0.1 --directory asv_bench/.asv/html")


if __name__ == "__main__":
    commands = {"compare": compare, "dashboard": dashboard}
    if len(sys.argv) < 3 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        commands[sys.argv[1]](Path(folder), sys.argv[2], sys.argv[3:])
