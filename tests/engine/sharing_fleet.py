"""A fleet whose snapshot has all that records of version 2 added.

`sharing_fleet_v2.json` holds the snapshot of `build()` and the log of `run_to_the_end()`. It stands for what
users have stored, so never write it again.
"""

from engine.full_fleet import SAVED_AT, run_until_idle
from engine.world import World, group


def build():
    world = World(use_workers=True)
    world.cluster("east", group("new", gpu="H100:8"), group("old", gpu="A100:8"), group("small", gpu="T4:4"))
    world.do("connect_worker", "worker", "east", 20)
    world.tenant("research", weight=2, half_life="1h", max_resources={"gpu": 28})
    world.tenant("vision", parent="research", guaranteed={"gpu": "T4:4"})
    world.queue("urgent", tenant="vision", preempt=True)
    world.queue("batch", tenant="research", policy="easy_backfill", half_life="10m")
    world.running("hopper", queue="batch", gpu="H100:4")
    world.running("ampere", queue="batch", gpu="A100:4")
    world.now = 50
    world.running("borrower", queue="batch", gpu="T4:4", preemptible=True)
    world.submit("first-head", queue="batch", gpu="H100:8")
    world.submit("later-head", queue="batch", gpu="A100:8")
    world.submit("owner", queue="urgent", gpu="T4:4")
    world.tick(at=SAVED_AT)
    return world


run_to_the_end = run_until_idle
