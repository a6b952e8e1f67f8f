"""On a worker's PYTHONPATH, this has it die at DIE_AT: before or after a step, as in `after Api.create`."""

import importlib
import os
import signal

WHEN, STEP = os.environ["DIE_AT"].split()
OWNER, _, NAME = STEP.partition(".")
MODULES = {"Api": "kubernetes.api", "Intake": "kubernetes.admission.intake", "Outbox": "outbox"}
CLASS = getattr(importlib.import_module(f"vecsched.worker.{MODULES[OWNER]}"), OWNER)
REAL = getattr(CLASS, NAME)


def die(*_, **__):
    os.kill(os.getpid(), signal.SIGKILL)


async def die_after(*arguments, **options):
    await REAL(*arguments, **options)
    die()


setattr(CLASS, NAME, die if WHEN == "before" else die_after)
