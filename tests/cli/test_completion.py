"""Shell completion, set up as the manual says."""

import os
import shlex
import shutil
import subprocess
import sys

import pytest
from click.testing import CliRunner

from vecsched.cli import main


@pytest.mark.skipif(shutil.which("bash") is None, reason="needs bash")
def test_bash_completes_commands_options_and_kinds(tmp_path):
    script = tmp_path / "vecsched"
    program = "from vecsched.cli import main; main(prog_name='vecsched')"
    script.write_text(f"#!/bin/sh\nexec {shlex.join([sys.executable, '-c', program])}\n")
    script.chmod(0o755)
    session = """
        eval "$(_VECSCHED_COMPLETE=bash_source vecsched)"
        function=$(complete -p vecsched | sed 's/.*-F \\([^ ]*\\).*/\\1/')
        tab() {
            COMP_WORDS=(vecsched "$@"); COMP_CWORD=$#; COMPREPLY=()
            $function vecsched; echo "${COMPREPLY[@]}"
        }
        tab rer; tab cancel --dr; tab get wo
    """
    env = {**os.environ, "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-c", session], env=env, capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["rerun", "--dry-run", "workers"], "")


@pytest.mark.parametrize(("shell", "line"), [("zsh", "#compdef vecsched"), ("fish", "--command vecsched")])
def test_other_shells_get_a_script(shell, line):
    done = CliRunner().invoke(main, prog_name="vecsched", env={"_VECSCHED_COMPLETE": f"{shell}_source"})
    assert (done.exit_code, line in done.stdout) == (0, True)
