"""The replicas of warm pools, for a caller whose replicas are real processes that take time to end."""

from vecsched._engine import cold
from vecsched._engine.queries.facts import ReplicaFacts
from vecsched.model import Environment
from vecsched.scheduler import Scheduler


def confirm_releases(scheduler: Scheduler) -> None:
    """From now on, only close a replica that a tick gives up, so that it is charged until `drop_replica`.

    This outlasts a restore, but is not in snapshots. Closed replicas are.
    """
    scheduler._confirm_releases()


def close_replica(scheduler: Scheduler, environment: Environment, cluster: str, number: int) -> bool:
    """Have a replica take no new actions. Return False if there is no such replica, or it was closed.

    It stays charged and keeps its number, but counts toward neither its pool's minimum nor its maximum. No
    tick reports it.
    """
    return cold.close_replica_numbered(scheduler, environment, cluster, number)


def drop_replica(scheduler: Scheduler, environment: Environment, cluster: str, number: int) -> bool:
    """Remove a replica and free its room. Return False if there is no such replica.

    Raises `Conflict` while an action is in it.
    """
    return cold.drop_replica_numbered(scheduler, environment, cluster, number)


def move_replica_pods(
    scheduler: Scheduler, environment: Environment, cluster: str, number: int, nodes: list[str]
) -> bool:
    """Do what `move_pods` does for a replica, which stays charged for the same GPU models."""
    return cold.move_replica_pods(scheduler, environment, cluster, number, nodes)


def replicas_of(scheduler: Scheduler, environment: Environment | None = None) -> list[ReplicaFacts]:
    """List the replicas of one environment or of all, closed ones too, by pool and then by number."""
    return cold.replica_facts(scheduler, environment)
