"""The things that can happen to a scheduler, each with its arguments picked at random."""

import attrs

from properties import values
from properties.pair import Pair
from properties.values import CLUSTERS, FEATURES, QUEUES, RETRIES, RUNTIMES, TENANTS, sometimes
from reference.amounts import charge
from reference.gate import model_choices

OUTCOMES = ["succeeded", "succeeded", "succeeded", "failed", "failed", "stopped", "lost"]
TASKS = ["train", "score"]
MOST_PENDING = 16


def fits(demand, hardware):
    choices = model_choices(demand, hardware, hardware.capacity)
    return any(hardware.capacity.covers(charge(demand, models)) for models in choices)


class Scenario:
    """A random fleet, and the moves on it. Set `pick` anew if the old one can no longer be used."""

    pair_type = Pair

    def __init__(self, pick):
        self.pick = pick
        self.rich = pick([False, True, True])
        one_in = pick([4, 3, 2, 12])
        self.features = [name for name in FEATURES if sometimes(pick, one_in, [True])]
        self.features += [
            name for name in ("nodes", "preemption", "guarantees", "priorities") if pick([False, True])
        ]
        if pick([False, False, True]):
            # Evictions need several features at once, and would otherwise be rare.
            self.features += ["preemption", "guarantees", *sometimes(pick, 2, [["tenants"]], [])]
        self.nodes = "nodes" in self.features
        self.pair = self.pair_type(**values.fleet(pick, self.rich, self.features))
        self.call, self.world = self.pair.call, self.pair.world
        # The engine groups equal actions into classes, which only repeated demands exercise.
        self.demands = [self.new_demand() for _ in range(pick([3, 5, 8]))]
        self.runs = pick([[None], [None, None, "x", "y"], ["x", "y", "z", None]])
        self.runtimes = pick([RUNTIMES, [t for t in RUNTIMES if t is not None], RUNTIMES, [None]])
        self.environments = [values.environment(pick, n, self.new_demand()) for n in "ef"[: pick([1, 2])]]
        self.submitted = 0

    def new_demand(self):
        """Mostly one that fits some cluster, since infeasible work meets few rules."""
        for _ in range(self.pick([6, 6, 6, 6, 6, 1])):
            demand = values.demand(self.pick, self.rich, self.nodes)
            clusters = self.world.clusters.values()
            if any(fits(demand, state.hardware) for state in clusters):
                break
        return demand

    def open(self):
        if "tasks" in self.features:
            for _ in range(4):
                self.record_runtime()
        if self.world.use_workers:
            for name, state in self.world.clusters.items():
                worker_nodes = state.hardware.tracked if self.pick([False, True]) else ()
                for number, node in enumerate(worker_nodes):
                    self.call("connect_worker", f"{name}{number}", name, self.pick([2, 1, 3, 5]), node=node)
                for number in range(0 if worker_nodes else self.pick([1, 2, 2, 2, 3, 0])):
                    self.call("connect_worker", f"{name}{number}", name, self.pick([2, 1, 3, 5]))

    def queue_name(self):
        return self.pick(list(self.world.queue_states) * 40 + QUEUES)

    def cluster_name(self):
        return self.pick(list(self.world.clusters) * 4 + CLUSTERS)

    def node_of(self, cluster):
        """The `node` option of a call, if any."""
        state = self.world.clusters.get(cluster)
        names = [*(state.hardware.tracked if state else ()), "g0-0", None] if self.nodes else [None]
        return {"node": node} if (node := self.pick(names)) else {}

    def any_id(self):
        return f"a{self.pick(range(self.submitted + 1))}"

    def flying_id(self):
        flying = self.world.in_flight()
        return self.pick(flying).id if flying else self.any_id()

    def unfinished_id(self):
        return self.pick([*(action.id for action in self.world.unfinished), self.any_id()])

    def new_id(self):
        self.submitted += 1
        return f"a{self.submitted}"

    def some_clusters(self):
        return tuple(dict.fromkeys(self.cluster_name() for _ in range(self.pick([1, 1, 2]))))

    def options(self):
        pick = self.pick
        options = {"queue": self.queue_name(), "run": pick(self.runs), "max_runtime": pick(self.runtimes)}
        if "limits" in self.features:
            options["deadline"] = sometimes(pick, 3, [40, 20, 100, 0])
            options["max_queued_time"] = sometimes(pick, 3, [20, 10, 40, 0])
        if "retries" in self.features:
            options["retry"] = pick([None, *RETRIES])
        if {"preemption", "guarantees"} & set(self.features):
            options["preemptible"] = pick([True, True, True, False])
        if "finalizers" in self.features:
            options["finalize"] = pick([False, True])
        if "parents" in self.features:
            options["parent"] = pick([None, self.flying_id(), self.flying_id(), self.any_id()])
        if "environments" in self.features:
            options["environment"] = pick([None, pick(self.environments)])
        if "tasks" in self.features:
            options["task"] = pick([*TASKS, *TASKS, None])
        if "routes" in self.features:
            options["clusters"] = sometimes(pick, 3, [self.some_clusters()])
            options["prefer"] = sometimes(pick, 2, [self.some_clusters()])
        if "priorities" in self.features:
            options["priority"] = pick([0, 0, 1, 2, -1])
        if {"orders", "tasks"} & set(self.features):
            options["expected_runtime"] = sometimes(pick, 3, [5, 10, 40, 0])
        if "deferral" in self.features:
            known = [self.flying_id, self.flying_id, self.unfinished_id, self.unfinished_id, self.any_id]
            options["after"] = sometimes(pick, 3, [tuple({pick(known)(): 0 for _ in range(pick([1, 1, 2]))})])
            options["not_before"] = sometimes(pick, 4, [self.world.now + delay for delay in (10, 25, -5)])
            options["hold"] = sometimes(pick, 8, [True], False)
        return options

    def submit(self):
        if len(self.world.pending()) >= MOST_PENDING:
            self.call("cancel", self.pick(self.world.pending()).id)
        self.call("submit", self.new_id(), self.pick(self.demands), **self.options(), data=self.submitted)

    def submit_many(self):
        if len(self.world.pending()) >= MOST_PENDING:
            return self.finish_many()
        ids = [self.new_id() for _ in range(self.pick([3, 2, 5, 6, 0]))]
        ids += sometimes(self.pick, 6, [ids[:1], [self.any_id()]], [])
        demands, options = self.pick(self.demands), self.options()
        if self.pick([False, True, True]):
            each = [self.options() for _ in ids]
            demands = [self.pick(self.demands) for _ in ids]
            options = {name: [own[name] for own in each] for name in options}
        else:
            # A tuple of names could be read as one name for each id.
            options |= {
                name: [options[name]] * len(ids)
                for name in ("clusters", "prefer", "after")
                if name in options
            }
        self.call("submit_many", ids, demands, **options)

    def submit_again(self):
        if action := self.world.actions.get(self.any_id()):
            same = action.options._asdict()
            others = [{name: value} for name, value in self.options().items()]
            demand = sometimes(self.pick, 6, self.demands, same.pop("demand"))
            self.call("submit", action.id, demand, **same | sometimes(self.pick, 2, others, {}))

    def tick(self):
        self.call("tick", *sometimes(self.pick, 20, [[25]], []))

    def wait(self):
        self.call("wait", self.pick([10, 5, 10, 20, 0.5, 40, 10, 3600]))

    def finish(self):
        self.call(
            "finish", self.flying_id(), self.pick(OUTCOMES), **sometimes(self.pick, 8, [{"retry": False}], {})
        )

    def confirm_stop(self):
        if stopping := self.world.in_flight(state="stopping"):
            self.call("finish", self.pick(stopping).id, "stopped")

    def finish_many(self):
        ids = [
            self.pick([self.flying_id, self.flying_id, self.any_id])() for _ in range(self.pick([2, 4, 0]))
        ]
        self.call("finish_many", ids, self.pick(["succeeded", [self.pick(OUTCOMES) for _ in ids]]))

    def report(self):
        """Often repeated, stale, or about an action that is pending or unknown."""
        kind = self.pick(["started", "started", "finish", "rollback", "finalized"])
        self.call(kind, self.pick([self.any_id, self.flying_id])(), attempt=self.pick([None, None, 1, 2]))

    def rollback(self):
        """Mostly of what was placed last, as a full dispatch pool would."""
        flying = sorted(self.world.in_flight(), key=lambda action: (action.placed_at, bool(action.was_head)))
        self.call("rollback", self.pick([*(action.id for action in flying[-2:]), self.flying_id()]))

    def keep_losing(self):
        id = self.flying_id()
        for _ in range(self.pick([1, 1, 2, 11])):
            self.call("finish", id, "lost")
            self.call("tick")

    def lose_worker(self):
        if self.world.use_workers and self.world.in_flight():
            worker = self.pick(self.world.in_flight()).worker
            cluster, node = self.world.workers[worker].cluster, self.world.workers[worker].node
            self.call("disconnect_worker", worker)
            self.call("finish_many", [action.id for action in self.world.in_flight(worker=worker)], "lost")
            self.tick()
            self.call("connect_worker", worker, cluster, self.pick([2, 1, 3]), node=node)

    def finalized(self):
        if self.world.finalizers:
            finalizer = self.pick(self.world.finalizers)
            self.call("finalized", finalizer.action.id, attempt=self.pick([None, finalizer.attempt]))

    def update(self):
        demand, queue = {"demand": self.pick(self.demands)}, {"queue": self.queue_name()}
        changes = [demand, queue, demand | queue]
        if "priorities" in self.features:
            priority = {"priority": self.pick([0, 1, 3, -1])}
            changes += [priority] * 4 + [priority | queue]
        self.call("update", self.unfinished_id(), **self.pick(changes))

    def hold_or_release(self):
        if "deferral" not in self.features:
            return self.tick()
        held = [action.id for action in self.world.unfinished if action.held]
        self.call(
            self.pick(["release", "release", "hold"]) if held else "hold",
            self.pick([*held, self.unfinished_id()]),
        )

    def change_run(self):
        kind, run = self.pick(["open_run"] * 3 + ["close_run", "cancel_run"]), self.pick(["x", "y", "z"])
        self.call(kind, run, **({"queue": self.queue_name()} if kind == "open_run" else {}))

    def record_runtime(self):
        task, seconds = self.pick(TASKS), self.pick([10, 5, 20, 40, 0])
        for _ in range(self.pick([1, 1, 1, 1, 9])):
            self.call("record_runtime", task, seconds)

    def change_tenant(self):
        if "tenants" not in self.features:
            return
        name, kind = self.pick(TENANTS), self.pick(["set", "set", "join", "join", "remove"])
        if kind == "set":
            self.call("set_tenant", values.tenant(self.pick, name, TENANTS, self.features))
        elif kind == "remove":
            self.call("remove_tenant", name)
        elif queue_state := self.world.queue_states.get(self.queue_name()):
            self.call("set_queue", attrs.evolve(queue_state.queue, tenant=self.pick([name, name, None])))

    def save(self):
        self.call("save", self.pick(["changes", "changes", "changes", "snapshot", "unstored snapshot"]))

    def restart(self):
        self.save()
        self.call("restart")

    def cancel(self):
        self.call("cancel", self.pick([self.any_id, self.flying_id])())

    def change_queue(self):
        name = self.queue_name()
        clusters = self.pick([list(self.world.clusters)] * 4 + [CLUSTERS])
        queue = values.queue(self.pick, name, clusters, **values.sharing(self.pick, self.features))
        if name in self.world.queue_states and self.pick([True, True, False]):
            field = self.pick(list(attrs.fields_dict(type(queue))))
            queue = attrs.evolve(self.world.queue_states[name].queue, **{field: getattr(queue, field)})
        self.call("set_queue", queue)

    def change_cluster(self):
        self.call("set_cluster", values.cluster(self.pick, self.pick(CLUSTERS), self.rich, self.nodes))
        self.demands = [*self.demands[2:], self.new_demand(), self.new_demand()]

    def change_state(self):
        kind = self.pick(["set_health", "set_external_usage", "drain", "resume", "set_health", "resume"])
        cluster = self.cluster_name()
        if kind == "set_health":
            self.call(kind, cluster, self.pick([True, True, False]), **self.node_of(cluster))
        elif kind == "set_external_usage":
            self.call(kind, cluster, values.external_usage(self.pick), **self.node_of(cluster))
        else:
            draining = [name for name, queue_state in self.world.queue_states.items() if queue_state.draining]
            self.call("resume" if draining else kind, self.pick(draining * 4 + [self.queue_name()]))

    def remove(self):
        kind, name = self.pick([("queue", self.queue_name), ("cluster", self.cluster_name)])
        name = name()
        if self.pick([False, True]):
            ids = [action.id for action in self.world.unfinished if getattr(action, kind) == name]
            for id in ids:
                self.call("cancel", id)
            self.call("finish_many", ids, "stopped")
        self.call(f"remove_{kind}", name)
        if self.pick([True, True, True, False]):
            again = values.open_queue(self.pick, name) if kind == "queue" else None
            self.call(f"set_{kind}", again or values.cluster(self.pick, name, self.rich, self.nodes))

    def change_worker(self):
        if not self.world.use_workers:
            return
        cluster = self.cluster_name()
        id = f"{sometimes(self.pick, 6, CLUSTERS, cluster)}{self.pick(range(3))}"
        if self.pick([True, True, False]):
            self.call("connect_worker", id, cluster, self.pick([2, 1, 3, 5, 0]), **self.node_of(cluster))
        else:
            self.call("disconnect_worker", id)


# How often each move is made, against the others.
WEIGHTS = {
    "tick": 24,
    "submit": 18,
    "submit_many": 8,
    "finish": 16,
    "confirm_stop": 4,
    "wait": 9,
    "finish_many": 2,
    "submit_again": 2,
    "report": 3,
    "cancel": 3,
    "change_queue": 3,
    "change_cluster": 1,
    "change_state": 3,
    "change_worker": 3,
    "remove": 1,
    "rollback": 3,
    "keep_losing": 1,
    "lose_worker": 1,
    "finalized": 3,
    "update": 4,
    "hold_or_release": 4,
    "change_run": 2,
    "record_runtime": 1,
    "change_tenant": 2,
    "save": 4,
    "restart": 3,
}
MOVES = [name for name, weight in WEIGHTS.items() for _ in range(weight)]
