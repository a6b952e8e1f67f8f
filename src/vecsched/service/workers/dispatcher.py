"""Attempts: from the engine's placements to workers' assignments, and from workers' reports back.

An attempt has a part on each worker that runs some of its pods. The engine hears of its end only when every
part has ended, which is what keeps a retry from overlapping it. A part's end may come before the last of
its output, so an attempt that has ended is kept here until that has come, or the worker's session has ended.
"""

import time
from collections.abc import Collection, Iterable, Sequence
from typing import Final

from vecsched._internal import ActionChange, Decisions, Placement
from vecsched.model import Demand, InvalidInput
from vecsched.model.errors import quote
from vecsched.model.results import Eviction, Outcome
from vecsched.scheduler import Scheduler
from vecsched.service.fleet.configuration import Configuration
from vecsched.service.fleet.environments import Environments
from vecsched.service.storage.rows import (
    Attempt,
    EvictedFor,
    LogChunk,
    NodeWorker,
    Part,
    Worker,
    decode_launch,
)
from vecsched.service.workers import memory_retries, metering, sizes
from vecsched.service.workers.assignments import AssignmentBuilder
from vecsched.service.workers.registry import WorkerRegistry
from vecsched.service.workers.replicas import Replicas
from vecsched.service.workers.reports import Output, Report
from vecsched.worker.protocol import OUTCOME_SEVERITY, Resized, StopRequest

_GANG: Final = "gang"
_RELEASED: Final = "released"


def _severity(outcome: str, code: int | None, reason: str | None) -> tuple[int, bool]:
    # When one pod runs out of memory, the failure of its peers may be reported first.
    return OUTCOME_SEVERITY.index(outcome), memory_retries.is_out_of_memory(code, reason)


class Dispatcher:
    def __init__(
        self,
        scheduler: Scheduler,
        registry: WorkerRegistry,
        configuration: Configuration,
        environments: Environments,
        epoch: int,
        in_flight: Iterable[Attempt],
    ) -> None:
        self._scheduler, self._registry, self._epoch = scheduler, registry, epoch
        self._environments, self.replicas = environments, Replicas(scheduler, environments)
        self._builder = AssignmentBuilder(scheduler, environments)
        self._by_key: dict[str, Attempt] = {}
        self._by_action: dict[str, Attempt] = {}
        self._parts: dict[tuple[str, str], Part] = {}  # those that have not ended, by key and worker
        self._uploads: dict[tuple[str, str], tuple[Attempt, Part]] = {}  # ended, with output to come
        self._configuration = configuration
        self._bound: dict[str, dict[int, str]] = {}  # nodes where pods are not yet charged, by key and rank
        self._changed: dict[str, Attempt] = {}
        self._logs: list[LogChunk] = []
        for attempt in in_flight:
            for part in attempt.parts:
                self._expect_output(attempt, part)
            if attempt.ended_at is not None:
                continue
            self._track(attempt)
            # An earlier release kept no rates.
            if not attempt.periods:
                self._meter(attempt, attempt.placed_at)
        for row in environments.rows:
            self.replicas.note_closed(row)
        self.publish(list(self._by_key.values()))

    def _track(self, attempt: Attempt) -> None:
        key = attempt.key
        self._by_key[key] = attempt
        if attempt.replica is None:
            self._by_action[attempt.action] = attempt
        self.replicas.track(attempt)
        for part in attempt.parts:
            if part.outcome is None:
                self._parts[key, part.worker] = part
                self._registry.sessions[part.worker].keys.add(key)

    def tick(self) -> Decisions:
        """Tick the engine. `place` takes the result, once the engine's changes have been read."""
        self._follow_pods()
        decisions = self._scheduler.tick()
        for finalizer in decisions.finalizers:
            # An executor reports an end only once it has cleaned up.
            self._scheduler.finalized(finalizer.action, attempt=finalizer.attempt)
        return decisions

    def place(self, decisions: Decisions, changes: Sequence[ActionChange]) -> None:
        """Make attempts of a tick's placements, and note its stops. `changes` come from that tick."""
        by_id = {each.id: each for each in changes} if decisions.placed else {}
        for placement in decisions.placed:
            self._place(placement, by_id[placement.action])
        for stop in decisions.stops:
            self._stop(self._by_action[stop.action], stop.cause.value, stop.grace, stop.eviction)
        for replica in self.replicas.take_idle(decisions):
            self._stop(replica, _RELEASED, self._scheduler.queues[replica.queue].grace)

    def _place(self, placement: Placement, action: ActionChange) -> None:
        assert action.placed_at is not None
        launch, ranks = decode_launch(placement.data), dict[str, list[int]]()
        attempt = Attempt(
            action.seq,
            placement.attempt,
            placement.action,
            placement.cluster,
            [],
            list(placement.gpu_models),
            "",
            action.placed_at,
            queue=placement.queue,
            owner=launch.owner or "",
        )
        if launch.environment is not None:
            assert placement.replica is not None
            row = self._environments.by_name[launch.environment]
            for replica in self.replicas.brought_by(placement, row, action.placed_at):
                if not self._configuration.picks_nodes(placement.cluster):
                    replica.nodes = []
                self._add(replica)
            replica = self.replicas.of(row)[placement.cluster, placement.replica]
            attempt.in_replica, attempt.gpu_models = replica.key, replica.gpu_models
            ranks[replica.parts[0].worker] = [0]
        elif isinstance(first := self._worker(placement.worker or ""), NodeWorker):
            for rank, node in enumerate(placement.nodes):
                ranks.setdefault(node, []).append(rank)
        else:
            ranks[first.name] = list(range(placement.demand.pod_count))
            if self._configuration.picks_nodes(placement.cluster):
                attempt.nodes = list(placement.nodes)
        attempt.parts = [Part(name, own) for name, own in ranks.items()]
        self._add(attempt, placement.demand)

    def _add(self, attempt: Attempt, demand: Demand | None = None) -> None:
        attempt.address, attempt.epoch = self._worker(attempt.parts[0].worker).address, self._epoch
        attempt.tenant = self._scheduler.queues[attempt.queue].tenant or ""
        self._track(attempt)
        self._meter(attempt, attempt.placed_at, demand)
        self._changed[attempt.key] = attempt

    def _meter(self, attempt: Attempt, since: float, demand: Demand | None = None) -> None:
        # An action in a replica holds nothing of its own, so that the replica is counted once.
        if attempt.in_replica is not None:
            return
        if attempt.replica is not None:
            demand = self._environments.value(self.replicas.environment_of(attempt)).demand
        elif demand is None:
            demand = self._scheduler.status(attempt.action).demand
        if metering.meter(attempt, demand, self._scheduler.clusters[attempt.cluster].prices, since):
            self._changed[attempt.key] = attempt

    def reprice(self, clusters: Collection[str]) -> None:
        """Charge the work in flight on some clusters at their present prices from now on."""
        now = time.time()
        for attempt in self._by_key.values() if clusters else ():
            if attempt.cluster in clusters:
                self._meter(attempt, now)

    def _worker(self, name: str) -> Worker:
        worker = self._registry.rows.get(name)
        assert worker is not None, "the engine named an unknown worker"
        return worker

    def _stop(self, attempt: Attempt, cause: str, grace: float, eviction: Eviction | None = None) -> None:
        if attempt.stop_cause in (None, _GANG):
            attempt.stop_cause, attempt.grace = cause, grace
            if eviction is not None:
                attempt.eviction = EvictedFor(
                    eviction.action, eviction.queue, eviction.right, eviction.guarantor
                )
            self._changed[attempt.key] = attempt

    def report(self, worker: str, reports: Iterable[Report]) -> None:
        """Take a worker's reports. Those that are repeated, or about an attempt that is over, do nothing."""
        for report in reports:
            part = self._parts.get((report.key, worker))
            if part is None or report.number <= part.reports:
                continue
            part.reports = report.number
            if report.event == "bound":
                if not isinstance(self._worker(worker), NodeWorker):
                    self._bound.setdefault(report.key, {})[report.pod] = report.node
                continue
            attempt = self._changed[report.key] = self._by_key[report.key]
            if report.event == "started":
                self._start(attempt, part, report.port)
            elif report.event == "output":
                # An earlier release numbers its output, so this is no repeat, whatever its offset.
                self._write(attempt, part, report, max(report.offset, part.output_bytes))
            elif report.event == "note":
                attempt.note = report.reason
            elif report.event == "ending":
                part.verdict, attempt.note = (report.outcome, report.exit_code, report.reason), report.reason
                if attempt.replica is not None:
                    # The actions that it is about to lose must not be retried in it.
                    self.replicas.close(attempt)
            else:
                part.unsent_bytes = max(report.offset - part.output_bytes, 0)
                self._expect_output(attempt, part)
                self._end(attempt, part, report.event, report.exit_code, report.reason)
        self._follow_pods()

    def _follow_pods(self) -> None:
        """Charge pods where they are bound. One whose node has yet to be reported is tried again later."""
        bound, self._bound = self._bound, {}
        for key, nodes in bound.items():
            if (attempt := self._by_key.get(key)) is None or attempt.in_replica is not None:
                continue
            models = attempt.gpu_models
            if attempt.replica is None:
                left = sizes.follow_pods(self._scheduler, attempt, nodes)
            else:
                environment = self._environments.value(self.replicas.environment_of(attempt))
                left = sizes.follow_replica_pods(self._scheduler, environment, attempt, nodes)
            if left:
                self._bound[key] = left
            if attempt.gpu_models != models:
                self._meter(attempt, time.time())
                self._changed[key] = attempt

    def resize(self, worker: str, key: str, number: int, counts: list[int], finished: set[int]) -> Resized:
        """Answer a `protocol.Resize`."""
        if (part := self._parts.get((key, worker))) is None:
            return Resized(epoch=self._epoch, granted=False, ranks=[], nodes=[])
        attempt = self._by_key[key]
        is_warm = attempt.replica is not None or attempt.in_replica is not None
        if is_warm or isinstance(self._worker(worker), NodeWorker):
            raise InvalidInput(
                f"{quote(attempt.action)} cannot be resized. Only a cluster's worker may resize, "
                "and only work outside environments."
            )
        if number >= part.resizes:
            if sizes.resize(self._scheduler, attempt, counts, finished):
                self._meter(attempt, time.time())
                self._changed[key] = attempt
            part.resizes = number
        ranks = sizes.ranks_of(attempt, self._scheduler.status(attempt.action).demand)
        is_granted = list(map(len, ranks)) == counts
        return Resized(epoch=self._epoch, granted=is_granted, ranks=ranks, nodes=attempt.nodes)

    def _start(self, attempt: Attempt, part: Part, port: int | None) -> None:
        if part.started:
            return
        part.started = True
        if part is attempt.parts[0]:
            attempt.port = port
        if all(each.started for each in attempt.parts):
            attempt.started_at = time.time()
            if attempt.replica is None:
                self._scheduler.started(attempt.action, attempt=attempt.number)

    def write(self, worker: str, output: Iterable[Output]) -> None:
        """Take a worker's output. What is repeated, or is not expected any more, does nothing."""
        for piece in output:
            if (part := self._parts.get((piece.key, worker))) is not None:
                self._write(self._by_key[piece.key], part, piece, piece.offset)
            elif (upload := self._uploads.get((piece.key, worker))) is not None:
                attempt, part = upload
                size = self._write(attempt, part, piece, piece.offset)
                part.unsent_bytes = max(part.unsent_bytes - size, 0)
                if not part.unsent_bytes:
                    del self._uploads[piece.key, worker]
                    self._registry.sessions[worker].uploads.remove(piece.key)

    def _write(self, attempt: Attempt, part: Part, piece: Output | Report, offset: int) -> int:
        """Store the bytes of a piece that are new, and return how far that moves the part's output on."""
        data = piece.text.encode()
        if (size := offset + len(data) - part.output_bytes) <= 0:
            return 0
        if size < len(data):
            # Readers decode each chunk, so it must not begin inside a character, whatever the offset was.
            data = data[-size:].decode(errors="ignore").encode()
        attempt.log_bytes += size
        part.output_bytes += size
        if data:
            start = attempt.log_bytes - len(data)
            self._logs.append(LogChunk(attempt.seq, attempt.number, start, piece.pod, data))
        if piece.mark is not None and piece.pod < len(part.ranks):
            part.marks[piece.pod] = piece.mark
        self._changed[attempt.key] = attempt
        return size

    def _expect_output(self, attempt: Attempt, part: Part) -> None:
        if part.unsent_bytes:
            self._uploads[attempt.key, part.worker] = attempt, part
            self._registry.sessions[part.worker].uploads.add(attempt.key)

    def abandon_uploads(self, worker: str) -> None:
        """Give up on the output that a worker's session has not sent, so that its readers can finish."""
        keys = self._registry.sessions[worker].uploads
        while keys:
            attempt, part = self._uploads.pop((keys.pop(), worker))
            attempt.lost_bytes += part.unsent_bytes
            part.unsent_bytes = 0
            self._changed[attempt.key] = attempt

    def hand_over(self, worker: str) -> None:
        """Give a worker's parts to its new session, which counts reports and output from the start."""
        for key in sorted(self._registry.sessions[worker].keys):
            part = self._parts[key, worker]
            part.adopted, part.reports, part.resizes, part.output_bytes = True, 0, 0, 0
            self._changed[key] = self._by_key[key]

    def lose(self, worker: str, reason: str) -> None:
        """End all of a worker's parts."""
        # The keys of replicas sort first, and they must end after the actions in them.
        for key in sorted(self._registry.sessions[worker].keys, key=lambda key: (key[0] == "-", key)):
            self._end(self._by_key[key], self._parts[key, worker], "lost", None, reason)

    def _end(self, attempt: Attempt, part: Part, outcome: str, code: int | None, reason: str | None) -> None:
        self._changed[attempt.key] = attempt
        if attempt.outcome is None or _severity(outcome, code, reason) > _severity(
            attempt.outcome, attempt.exit_code, attempt.reason
        ):
            attempt.outcome, attempt.exit_code, attempt.reason = outcome, code, reason
        self._close(attempt, part, outcome)
        if not attempt.parts[0].started and part is attempt.parts[0]:
            # The others wait for the first to start, so they were never given their assignments.
            for other in attempt.parts:
                self._close(attempt, other, "stopped")
        s = self._scheduler
        if any(each.outcome is None for each in attempt.parts):
            if outcome != "succeeded" and attempt.stop_cause is None:
                self._stop(attempt, _GANG, s.queues[s.status(attempt.action).queue].grace)
            return
        attempt.ended_at = time.time()
        del self._by_key[attempt.key]
        if attempt.stop_cause not in (None, _GANG) and attempt.outcome == "stopped":
            attempt.reason = attempt.stop_cause
        if attempt.replica is None:
            self._finish_action(attempt, Outcome(attempt.outcome or outcome))
            return
        # A worker ends a replica's actions before the replica, so these are ones that it never started.
        for action in self.replicas.actions_in(attempt):
            why = f"its replica ended: {attempt.reason or attempt.outcome}"
            self._end(action, action.parts[0], "lost", None, why)
        self.replicas.replica_ended(attempt)

    def _finish_action(self, attempt: Attempt, outcome: Outcome) -> None:
        del self._by_action[attempt.action]
        self.replicas.action_ended(attempt)
        s, is_own_end, retry = self._scheduler, attempt.stop_cause in (None, _GANG), True
        if is_own_end and outcome == Outcome.FAILED:
            retry = memory_retries.prepare_retry(s, attempt)
        reason = attempt.reason if is_own_end else None
        s.finish(attempt.action, outcome, reason=reason, attempt=attempt.number, retry=retry)

    def _close(self, attempt: Attempt, part: Part, outcome: str) -> None:
        if part.outcome is None:
            part.outcome = outcome
            del self._parts[attempt.key, part.worker]
            self._registry.sessions[part.worker].keys.remove(attempt.key)

    def take_changes(self) -> tuple[list[Attempt], list[LogChunk]]:
        changes = list(self._changed.values()), self._logs
        self._changed, self._logs = {}, []
        return changes

    def publish(self, attempts: Iterable[Attempt]) -> None:
        """Tell workers of attempts that have been committed."""
        for attempt in attempts:
            key, first, common = attempt.key, attempt.parts[0], None
            stop = StopRequest(cause=attempt.stop_cause, grace=attempt.grace) if attempt.stop_cause else None
            for part in attempt.parts:
                if (session := self._registry.sessions.get(part.worker)) is None:
                    continue
                if part.outcome is not None:
                    session.put(key, None)
                elif (assignment := session.get(key)) is not None:
                    if assignment["stop"] != stop:
                        session.put(key, {**assignment, "stop": stop})
                # The other parts wait for the first to start, since it picks the port where the gang meets.
                elif part is first or first.started:
                    common = common or self._builder.common(attempt, stop)
                    if isinstance(self._worker(part.worker), NodeWorker):
                        session.put(key, self._builder.for_node(common, attempt, part))
                    else:
                        session.put(key, self._builder.for_cluster(common, attempt, part))
