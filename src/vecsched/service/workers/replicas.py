"""The replicas of warm environments, kept in step with the engine's.

A replica is stored, assigned, logged and metered as an attempt, whose `seq` is the negative of its
environment's serial number. The engine keeps it charged until its worker says that it has ended. One that is
given up is first closed to new actions, and is stopped once those in it have ended.
"""

from collections.abc import Iterator

from vecsched._internal import Decisions, Placement, close_replica, drop_replica, replicas_of
from vecsched.scheduler import Scheduler
from vecsched.service.fleet.environments import Environments
from vecsched.service.storage.rows import Attempt, EnvironmentRow, Part


class Replicas:
    def __init__(self, scheduler: Scheduler, environments: Environments) -> None:
        self._scheduler, self._environments = scheduler, environments
        # By the environment's serial number, and then by cluster and number.
        self._attempts: dict[int, dict[tuple[str, int], Attempt]] = {}
        self._actions: dict[str, dict[str, Attempt]] = {}  # by the replica's key, and then by their own
        self._closed: dict[str, Attempt] = {}  # and not yet asked to stop

    def track(self, attempt: Attempt) -> None:
        """Note an attempt in flight, if it is a replica or runs in one."""
        if attempt.replica is not None:
            self._attempts.setdefault(-attempt.seq, {})[attempt.cluster, attempt.replica] = attempt
        elif attempt.in_replica is not None:
            self._actions.setdefault(attempt.in_replica, {})[attempt.key] = attempt

    def of(self, row: EnvironmentRow) -> dict[tuple[str, int], Attempt]:
        return self._attempts.get(row.serial, {})

    def actions_in(self, replica: Attempt) -> list[Attempt]:
        return list(self._actions.get(replica.key, {}).values())

    def environment_of(self, replica: Attempt) -> EnvironmentRow:
        return self._environments.with_serial(-replica.seq)

    def brought_by(self, placement: Placement, row: EnvironmentRow, placed_at: float) -> Iterator[Attempt]:
        """Yield an attempt for each of an environment's replicas on that cluster that has none yet."""
        if not placement.demand.pod_count:
            return
        value = self._environments.value(row)
        # A manifest is run by the worker of the whole cluster, and anything else by that of its one node.
        is_manifest = row.launch.workload is not None
        for facts in replicas_of(self._scheduler, value):
            if facts.cluster == placement.cluster and (facts.cluster, facts.number) not in self.of(row):
                worker = placement.worker if is_manifest else facts.nodes[0]
                assert worker is not None
                row.replicas_started += 1
                self._environments.save(row)
                yield Attempt(
                    -row.serial,
                    row.replicas_started,
                    row.name,
                    facts.cluster,
                    [Part(worker, list(range(value.demand.pod_count)))],
                    list(facts.gpu_models),
                    "",
                    placed_at,
                    queue=row.queue,
                    nodes=list(facts.nodes) if is_manifest else [],
                    owner=row.owner,
                    replica=facts.number,
                )

    def note_closed(self, row: EnvironmentRow) -> None:
        """Find the replicas of an environment that the engine has closed."""
        for facts in replicas_of(self._scheduler, self._environments.value(row)):
            if facts.closed:
                replica = self.of(row)[facts.cluster, facts.number]
                self._closed[replica.key] = replica

    def close_on(self, worker: str) -> None:
        for attempts in self._attempts.values():
            for replica in attempts.values():
                if replica.parts[0].worker == worker:
                    self.close(replica)

    def delete_environment(self, row: EnvironmentRow) -> None:
        self._environments.delete(row)
        for replica in self.of(row).values():
            self.close(replica)
        if not self.of(row):
            self._environments.forget(row)

    def close(self, replica: Attempt) -> None:
        """Have a replica take no new actions."""
        assert replica.replica is not None
        value = self._environments.value(self.environment_of(replica))
        close_replica(self._scheduler, value, replica.cluster, replica.replica)
        self._closed[replica.key] = replica

    def take_idle(self, decisions: Decisions) -> list[Attempt]:
        """Return the closed replicas in which nothing runs any more, each only once."""
        released = {each.environment for each in decisions.released}
        for environment in released | {each.environment for each in decisions.shrunk}:
            self.note_closed(self._environments.with_serial(int(environment.version)))
        return [self._closed.pop(key) for key in list(self._closed) if not self._actions.get(key)]

    def action_ended(self, attempt: Attempt) -> None:
        if attempt.in_replica is not None:
            del self._actions[attempt.in_replica][attempt.key]

    def replica_ended(self, replica: Attempt) -> None:
        """Give a replica's room back. The actions in it must have ended."""
        assert replica.replica is not None
        row = self.environment_of(replica)
        self.close(replica)
        drop_replica(self._scheduler, self._environments.value(row), replica.cluster, replica.replica)
        del self._closed[replica.key], self._attempts[row.serial][replica.cluster, replica.replica]
        self._actions.pop(replica.key, None)
        if not self.of(row):
            del self._attempts[row.serial]
            if row.is_deleted:
                self._environments.forget(row)
