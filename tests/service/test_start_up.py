"""What a forked command cannot show, and that the rig starts a fresh interpreter when it is asked to."""

import signal
import sys

from service.rig import held, output, reaches, sh


def test_fresh_interpreters_serve_work_restart_and_exit_cleanly(sqlite_site, tmp_path):
    """Each imports only what it asks for, hashes strings in its own way, and runs its exit handlers."""
    site, python = sqlite_site, sys.executable
    server, worker, client = site.server(python=python), site.worker("a", python=python), site.client()
    client.submit("held", command=held(tmp_path / "go"))
    reaches(client, "held", "running")
    server.kill()
    server.start().logged("leading")
    (tmp_path / "go").touch()
    done = site.run("submit", "--after", "held", "--wait", "--", "echo", "hello", python=python)
    assert (done.returncode, done.stdout) == (0, "hello\n")
    reaches(client, "held", "succeeded", 1)
    assert (worker.stop(), server.stop()) == (0, 0)
    assert server.events()[-1]["event"] == "stopped"


def test_a_pythonpath_chooses_the_copy_of_vecsched(sqlite_site, tmp_path):
    (package := tmp_path / "other/vecsched").mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "__main__.py").write_text("print('the other copy')")
    env = {**sqlite_site.env, "PYTHONPATH": package.parent}
    assert sqlite_site.run("--version", env=env).stdout == "the other copy\n"


def test_a_named_interpreter_runs_the_command(sqlite_site, tmp_path):
    (python := tmp_path / "python").write_text('#!/bin/sh\necho "$@"\n')
    python.chmod(0o755)
    assert sqlite_site.run("get", env=sqlite_site.env, python=python).stdout == "-m vecsched get\n"


def test_a_fork_has_its_own_environment_and_reports_a_signal(sqlite_site, monkeypatch):
    site = sqlite_site
    monkeypatch.setenv("LEFT_OUT", "1")
    site.server()
    worker, client = site.worker("a", env={"GIVEN": "yes"}), site.client()
    client.wait(id := client.submit(command=sh('echo "$GIVEN,$LEFT_OUT"')))
    assert output(client, id) == "yes,\n"
    worker.kill()
    assert worker.process.poll() == -signal.SIGKILL
