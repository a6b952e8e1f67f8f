"""What the command sets for its own process does not reach the programs that it runs."""

import os
import subprocess
import sys

import pytest

AFTER_IMPORT = """
import gc, os, sys
from vecsched.cli import main

main([sys.argv[1], "--help"], standalone_mode=False)
print(gc.isenabled(), os.environ.get("OPENBLAS_NUM_THREADS"), "numpy" in sys.modules)
"""


def state_after(command, threads=None):
    env = {name: value for name, value in os.environ.items() if name != "OPENBLAS_NUM_THREADS"}
    env |= {"OPENBLAS_NUM_THREADS": threads} if threads else {}
    arguments = [sys.executable, "-c", AFTER_IMPORT, command]
    return subprocess.run(arguments, env=env, capture_output=True, text=True).stdout.splitlines()[-1]


@pytest.mark.parametrize("threads", [None, "2"])
def test_the_environment_and_the_garbage_collector_are_left_as_they_were(threads):
    assert state_after("simulate", threads) == f"True {threads} True"


def test_a_command_that_only_calls_the_service_does_without_numpy():
    assert state_after("get") == "True None False"
