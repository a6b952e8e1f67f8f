"""The life of one attempt: create, follow, decide, delete, report.

The worker may die between any two steps, and the next begins again from the first. So the object's name is
fixed, which makes creating it twice harmless, and the verdict is committed before the object is deleted,
which keeps a finished attempt from being taken for one that was never created.
"""

import asyncio
from contextlib import suppress
from typing import Final, NamedTuple

from vecsched._plugins import summary
from vecsched._steady import steady
from vecsched.model import InvalidInput
from vecsched.model.quantities import rough_duration
from vecsched.worker.executor import Order
from vecsched.worker.kubernetes import commands, faults, manifests
from vecsched.worker.kubernetes.api import PODS, SERVICES, Api, Object, Trouble, resource
from vecsched.worker.kubernetes.census import NOT_READY, Census, has_ended
from vecsched.worker.kubernetes.faults import Fault, Weight
from vecsched.worker.kubernetes.holding import Holding
from vecsched.worker.kubernetes.kinds import Kind, Kinds
from vecsched.worker.kubernetes.logs import PODS_KEPT, Log, Reader
from vecsched.worker.kubernetes.roster import Roster
from vecsched.worker.outbox import Outbox
from vecsched.worker.tasks import cancel, until_set

# For the cause of a gang's failure to show, and for an operator to record its own view.
_SETTLE_SECONDS: Final = 2
_LONGEST_PAUSE: Final = 5
_SUCCEEDED: Final = Fault(Weight.UNSEEN, "succeeded", 0, None)
_STOPPED: Final = Fault(Weight.UNSEEN, "stopped", None, None)


class Setting(NamedTuple):
    """What all attempts share."""

    api: Api
    census: Census
    kinds: Kinds
    reader: Reader
    events: Outbox
    tolerated: list[str]
    start_timeout: float


class Run:
    def __init__(self, setting: Setting, order: Order, holding: Holding) -> None:
        self._api, self._census, self._events = setting.api, setting.census, setting.events
        self._setting, self._order, self._holding, self._key = setting, order, holding, order["key"]
        self._grace: float | None = None  # set by a stop
        self._has_started: bool = order["started"]
        self._may_exist: bool = order["adopted"]
        self._is_created = self._is_in_doubt = False
        self._due = steady() + setting.start_timeout
        self._note: str | None = "" if order["adopted"] else None
        marks = (mark.partition(" ") for mark in order["marks"].values())
        self._logs = {name: Log(time) for name, _, time in marks}
        self._unusable: Fault | None = None
        self.kind: Kind | None = None
        try:
            self.kind, self._manifest = manifests.build(
                order, setting.kinds, holding.owner, self._api.namespace, setting.tolerated
            )
            holding.kind = self.kind
        except InvalidInput as error:
            self._unusable = Fault(Weight.UNUSABLE, "failed", None, str(error))
        self.roster = Roster(order, self._is_expendable)
        holding.observer = self.roster.see
        for pod in list(holding.pods.values()):
            holding.put_pod(pod)

    def _is_expendable(self, pod_set: str) -> bool:
        with suppress(Exception):
            return self.kind is not None and self.kind.adapter.expendable(pod_set)
        return False

    def stop(self, grace: float) -> None:
        self._grace = grace if self._grace is None else min(grace, self._grace)
        self._holding.changed.set()

    async def live(self) -> None:
        reading = asyncio.create_task(self._read_logs_meanwhile())
        try:
            while self._order["adopted"]:
                try:
                    await self._holding.reread()
                    break
                except Trouble as trouble:
                    self._say(f"{self._holding.name} cannot be read: {trouble}")
                await asyncio.sleep(1)
            verdict = self._order["verdict"] or (self._unusable or await self._follow())[1:]
            self._events.ending(self._key, *verdict)
            await self._read_logs()
            await self._events.committed(self._key)
            is_plain = self.kind is not None and self.kind.name in ("Job", "Pod")
            is_complete = is_plain and verdict[0] == "succeeded" and self._is_created

            def explain(delay: str) -> None:
                self._say(f"{verdict[2] or verdict[0]}; {delay}")

            if self._may_exist:
                await self._holding.remove(self._grace_now, explain, is_complete=is_complete)
        finally:
            await cancel(reading)
        self._events.ended(self._key, *verdict)

    def _grace_now(self) -> float:
        grace: float = self._order["grace"] if self._grace is None else self._grace
        return grace

    async def _follow(self) -> Fault:
        pause, holding = 0.1, self._holding
        while True:
            holding.changed.clear()
            if self._grace is not None:
                return self._success() if self._state()[0] == "succeeded" else _STOPPED
            try:
                if not self._is_created:
                    await self._create()
                if verdict := await self._step():
                    return verdict
                pause = 0.1
                wait = min([*self._deadlines(), steady() + 3600]) - steady()
            except Trouble as trouble:
                if not self._is_created and (verdict := self._refused(trouble)):
                    return verdict
                pause = min(2 * pause, _LONGEST_PAUSE)
                holding.changed.clear()
                wait = max(pause, trouble.retry_after)
            await until_set(holding.changed, max(wait, 0.05))

    async def _create(self) -> None:
        holding, kind = self._holding, self.kind
        assert kind is not None
        if self._is_in_doubt:
            await holding.reread()
        if holding.obj is None and not (self._has_started or holding.pods):
            served = resource(self._manifest["apiVersion"], kind.name, kind.adapter.plural)
            is_as_watched = self._manifest["apiVersion"] == kind.adapter.api_version
            try:
                created = await self._api.create(kind.resource if is_as_watched else served, self._manifest)
            except Trouble as trouble:
                if trouble.code == 409 or (trouble.was_sent and trouble.code // 100 != 4):
                    self._may_exist = self._is_in_doubt = True
                raise
            self._may_exist = True
            if holding.obj is None:
                holding.put_object(kind, created)
            if kind.name == "Pod" and not holding.pods:
                holding.put_pod(created)
        if holding.obj is not None and commands.is_gang(self._order) and not self._has_started:
            try:
                await self._api.create(SERVICES, commands.service_for(holding.obj))
            except Trouble as trouble:
                if trouble.code != 409:
                    raise
        self._is_created = True

    def _refused(self, trouble: Trouble) -> Fault | None:
        """Class a failure to create. What may pass is tried again until the limit on the start."""
        assert self.kind is not None
        what = f"the {self.kind.name} cannot be created: {trouble}"
        if trouble.code == 404 and "namespace" not in str(trouble):
            what = f"this cluster does not serve {self._manifest['apiVersion']} {self.kind.name}"
            return Fault(
                Weight.UNUSABLE,
                "failed",
                None,
                f"{what}. Check apiVersion, and that its operator is installed.",
            )
        if trouble.code in (400, 413, 422) or (trouble.code == 403 and faults.is_final(str(trouble))):
            return Fault(Weight.UNUSABLE, "failed", None, what)
        # If nothing reached the cluster, another may have the work at once.
        is_untouched = not trouble.was_sent and not self._may_exist and self._api.is_down
        if is_untouched or (steady() > self._due and trouble.code and not self._has_started):
            return Fault(Weight.UNSEEN, "lost", None, what)
        self._say(what)
        return None

    async def _step(self) -> Fault | None:
        roster, nodes = self.roster, self._census.nodes

        async def release(uid: str, pod: Object) -> None:
            # A declared node that does not exist yet is an autoscaler's to make.
            node = roster.node_of(uid)
            patch = manifests.release(pod, roster.ranks.get(uid), node if node in nodes else None)
            await self._api.patch(PODS, pod["metadata"]["name"], patch)
            roster.gated.pop(uid, None)

        if self._state()[0] == "succeeded":
            if roster.starting or len(roster.came_up) < self._order["pod_count"]:
                await self._holding.reread()  # for the logs of pods that the watch has yet to show
            self._report_progress()
            return self._success()
        for pod in list(self._holding.pods.values()):
            if await self._holding.is_stranded(pod):
                reason = f"node {pod['spec']['nodeName']} was deleted under pod {pod['metadata']['name']}"
                roster.blame(pod, Fault(Weight.DISRUPTED, "lost", None, reason))
        self._report_progress()
        if self._verdict() is not None:
            assert self.kind is not None
            if self._order["pod_count"] > 1 or self.kind.name not in ("Job", "Pod"):
                await asyncio.sleep(_SETTLE_SECONDS)
            await self._holding.reread()
            return self._verdict()
        releases = [release(uid, pod) for uid, pod in roster.gated.items()]
        for outcome in await asyncio.gather(*releases, return_exceptions=True):
            if outcome is not None:
                raise outcome
        return None

    def _state(self) -> tuple[str, str | None]:
        if self.kind is None or (obj := self._holding.obj) is None:
            return "pending", None
        try:
            state, reason = self.kind.adapter.read(obj)
        except Exception as error:
            return "failed", f"the adapter for {self.kind.name} cannot read its status: {summary(error)}"
        return state, reason and str(reason)

    def _deadlines(self) -> list[float]:
        """A pod that comes late, as Spark's executors do, has the whole limit too."""
        first = min(self.roster.starting.values(), default=None)
        late = [] if first is None else [first + self._setting.start_timeout]
        return late if self._has_started else [self._due]

    def _success(self) -> Fault:
        """Work that saves its state and exits with 0 when it is evicted has not finished."""
        is_pod = self.kind is not None and self.kind.name == "Pod"
        cut_short = (
            each for each in self.roster.faults.values() if is_pod or each.weight is Weight.DISRUPTED
        )
        return next(cut_short, _SUCCEEDED)

    def _verdict(self) -> Fault | None:
        (state, reason), holding, roster = self._state(), self._holding, self.roster
        if state == "succeeded":
            return self._success()
        assert self.kind is not None
        found = list(roster.faults.values())
        if state == "failed":
            words = filter(
                None, (reason or f"the {self.kind.name} failed", roster.mishap and roster.mishap.reason)
            )
            found.append(Fault(Weight.OPERATOR, "failed", None, "; before that, ".join(words)))
        elif state == "lost":
            found.append(Fault(Weight.UNSEEN, "lost", None, reason))
        if holding.obj is None or "deletionTimestamp" in holding.obj["metadata"]:
            found.insert(
                0, Fault(Weight.DELETED, "lost", None, f"{self.kind.name} {holding.name} was deleted")
            )
        if holding.refusal is not None and faults.is_final(holding.refusal):
            found.append(Fault(Weight.UNUSABLE, "failed", None, holding.refusal))
        if not found and any(steady() >= deadline for deadline in self._deadlines()):
            limit = rough_duration(self._setting.start_timeout)
            count = f"{len(roster.came_up):,} of {self._order['pod_count']:,} pods came up within {limit}"
            found.append(
                Fault(Weight.UNSEEN, "lost", None, f"{count}: {self._hindrance() or self._last_guess()}")
            )
        return max(found, key=lambda fault: fault.weight, default=None)

    def _report_progress(self) -> None:
        roster = self.roster
        is_running = self._state()[0] == "running" and not roster.starting
        if not self._has_started and (is_running or len(roster.came_up) >= self._order["pod_count"]):
            self._has_started = True
            self._events.started(self._key)
        self._say(self._hindrance())

    def _hindrance(self) -> str | None:
        pods, nodes = self._holding.pods, self._census.nodes
        for uid in self.roster.starting:
            if reason := faults.hindrance(pods[uid]):
                return reason
        for pod in pods.values():
            node = pod["spec"].get("nodeName")
            if node in nodes and nodes[node].fault == NOT_READY and not has_ended(pod):
                return f"node {node} is not ready, and pod {pod['metadata']['name']} may still run there"
        if self._has_started:
            return None
        return self._holding.refusal if len(self.roster.ranks) < self._order["pod_count"] else None

    def _last_guess(self) -> str:
        if (reason := self._state()[1]) is not None:
            return reason
        for uid in self.roster.starting:
            pod = self._holding.pods[uid]
            place = f"on node {node}" if (node := pod["spec"].get("nodeName")) else "with no node"
            return f"pod {pod['metadata']['name']} is still pending {place}"
        return "the missing pods were never created. Check that the controller for this kind runs."

    def _say(self, note: str | None) -> None:
        if note != self._note:
            self._note = note
            self._events.note(self._key, note)

    async def _read_logs_meanwhile(self) -> None:
        pause = 1.0
        while True:
            await asyncio.sleep(pause)
            pause = 1 if await self._read_logs(is_paced=True) else min(1.5 * pause, 10)

    async def _read_logs(self, *, is_paced: bool = False) -> bool:
        """Pass on what the pods have written, and tell whether there was any."""
        roster, reader, has_news = self.roster, self._setting.reader, False
        for uid, pod in list(self._holding.pods.items()):
            rank, name = roster.ranks.get(uid), pod["metadata"]["name"]
            node = self._census.nodes.get(pod["spec"].get("nodeName"))
            is_reachable = not self._census.is_kept or (node is not None and node.fault != NOT_READY)
            is_wanted = rank is not None and (rank < PODS_KEPT or uid == next(iter(roster.faults), None))
            log = self._logs.get(name) or Log()
            if not is_wanted or not is_reachable or log.is_whole or uid in roster.starting:
                continue
            assert rank is not None
            self._logs[name] = log
            if is_paced:
                await reader.pace()
            if text := await reader.read(pod, log):
                self._events.output(self._key, rank, text, f"{name} {log.time}")
                has_news = True
        return has_news
