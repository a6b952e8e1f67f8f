"""A cluster's nodes, and what pods use of them."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Final, NamedTuple

from vecsched.config import to_plain
from vecsched.demand._devices import is_device
from vecsched.demand._fields import Field
from vecsched.demand._node_labels import node_model
from vecsched.demand._pods import PodSpec, _requested
from vecsched.demand._requests import CPU, DISK, MEMORY, Amounts, read_amount
from vecsched.model import InvalidInput, Resources
from vecsched.model.names import parse_labels
from vecsched.model.taints import parse_taints
from vecsched.worker.kubernetes.api import Object
from vecsched.worker.kubernetes.dra import DEVICE_CLASSES, DraDevices
from vecsched.worker.protocol import ClusterReport, NodeSet

NOT_READY: Final = "not ready"
# A label that differs on each of more nodes than this, such as the host's name, is not reported.
MAX_UNIQUE: Final = 256
_SIZED_BY: Final = ("containers", "initContainers", "overhead", "resources")


class Node(NamedTuple):
    resources: Resources
    device: str | None  # the name of its accelerators' resource, or of their device class
    pods: int
    labels: dict[str, str]
    fault: str | None
    taints: tuple[str, ...] = ()


def has_ended(pod: Object) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


class NodeCache:
    """`on_change` is called whenever the cluster report would differ.

    A taint whose key is `tolerated` is ignored, and one whose key is `reported` is passed on to the service.
    Any other takes its node out of service.
    """

    def __init__(
        self, tolerated: Iterable[str], on_change: Callable[[], None], reported: Iterable[str] = ()
    ) -> None:
        self.nodes: dict[str, Node] = {}
        self.is_enabled = False  # for the worker may not be allowed to read nodes
        self._tolerated, self._on_change = frozenset(tolerated), on_change
        self._reported = frozenset(reported)
        self._names: dict[str, str] = {}  # by uid
        self._groups: list[NodeSet] | None = None
        self._pods: dict[str, tuple[str, bool, object, Amounts]] = {}  # by uid
        self._charged: dict[str, Counter[str]] = {}
        self._used: dict[str, Counter[str]] = {}
        self._others: dict[str, dict[str, Any]] = {}
        self._outdated: set[str] = set()
        self.dra = DraDevices(self._dra_changed)

    def put_node(self, obj: Object) -> bool:
        """Tell whether that was news."""
        name, node = obj["metadata"]["name"], _node(obj, self._tolerated, self._reported)
        self._names[obj["metadata"]["uid"]] = name
        return self._put(name, node)

    def _put(self, name: str, node: Node) -> bool:
        # A device plugin and a DRA driver on one node would be offering the same GPUs.
        if node.device is None or node.device in DEVICE_CLASSES:
            offer, has = self.dra.offer(name, node.labels), node.resources
            gpu = f"{offer.model}:{offer.devices}" if offer else None
            resources = Resources(f"{has.cpu_milli}m", has.memory_bytes, has.disk_bytes, gpu, has.custom)
            node = node._replace(resources=resources, device=offer.device_class if offer else None)
        if has_changed := self.nodes.get(name) != node:
            self.nodes[name], self._groups = node, None
            self._count_claims(name)
            self._mark_changed(name)
        return has_changed

    def _dra_changed(self, name: str) -> None:
        if name in self.nodes and not self._put(name, self.nodes[name]):
            self._count_claims(name)

    def _count_claims(self, name: str) -> None:
        """Count each claimed device once, with the pods that have it: as charged if any of them is."""
        if name not in self.nodes or (device := self.nodes[name].device or "") not in DEVICE_CLASSES:
            return
        bound = ([self._pods[uid] for uid in uids if uid in self._pods] for uids in self.dra.holders(name))
        counts = Counter(any(pod[1] for pod in pods) for pods in bound if pods)
        for is_charged, by_node in (True, self._charged), (False, self._used):
            if name in by_node and by_node[name][device] != 1000 * counts[is_charged]:
                by_node[name][device] = 1000 * counts[is_charged]
                self._mark_changed(name)

    def drop_node(self, uid: str) -> None:
        # A list may have shown another node of that name already.
        if (name := self._names.pop(uid)) not in self._names.values():
            del self.nodes[name]
            self._groups = None
            self._mark_changed(name)

    def renamed_device(self, model: str | None, chosen: Iterable[str] = ()) -> str | None:
        """Return the name, such as `nvidia.com/a100`, under which the nodes offer a model, if any has it.

        The nodes that were `chosen` for the pods decide, or else all that have the model.
        """
        nodes = [self.nodes[name] for name in chosen if name in self.nodes] or self.nodes.values()
        offers = Counter(node.device for node in nodes if node.device and model in node.resources.gpu_models)
        return min(offers, key=lambda name: (-offers[name], name), default=None)

    def put_pod(self, pod: Object, *, is_charged: bool = False) -> None:
        """`is_charged` says that the engine counts the pod, and on this node."""
        uid, node = pod["metadata"]["uid"], pod["spec"].get("nodeName")
        if not node or has_ended(pod):
            self.drop_pod(uid)
        elif self._pods.get(uid, ())[:3] != (state := (node, is_charged, pod["metadata"].get("generation"))):
            self.drop_pod(uid)
            self._pods[uid] = *state, (amounts := {**_requests(pod["spec"]), "pods": 1})
            self._count(node, is_charged, amounts, 1)

    def drop_pod(self, uid: str) -> None:
        if uid in self._pods:
            node, is_charged, _, amounts = self._pods.pop(uid)
            self._count(node, is_charged, amounts, -1)

    def _count(self, node: str, is_charged: bool, amounts: Amounts, sign: int) -> None:
        by_node = self._charged if is_charged else self._used
        by_node.setdefault(node, Counter()).update({name: sign * amount for name, amount in amounts.items()})
        if not by_node[node]["pods"]:
            del by_node[node]
        self._count_claims(node)
        if not is_charged or (node in self.nodes and self.nodes[node].fault):
            self._mark_changed(node)

    def drop_pods(self) -> None:
        for uid in list(self._pods):
            self.drop_pod(uid)

    def _mark_changed(self, node: str) -> None:
        self._outdated.add(node)
        self._on_change()

    def cluster_report(self) -> ClusterReport:
        if self._groups is None:
            self._groups = _grouped(self.nodes)
        while self._outdated:
            self._others.pop(name := self._outdated.pop(), None)
            if name in self._used and name in self.nodes:
                self._others[name] = _usage_on(self._used[name], self.nodes[name])
        room = {
            name: min(max(node.pods - self._used.get(name, {"pods": 0})["pods"], 0), 2**31 - 1)
            for name, node in self.nodes.items()
            if node.fault is None
        }
        faulty = (name for name, node in self.nodes.items() if node.fault and name in self._charged)
        held = {name: _usage_on(self._charged[name], self.nodes[name]) for name in sorted(faulty)}
        slots = min(sum(room.values()) + sum(self._charged[name]["pods"] for name in held), 2**31 - 1)
        others = dict(self._others)
        return {"groups": self._groups, "others": others, "held": held, "slots": slots, "pod_room": room}


def _node(obj: Object, tolerated: frozenset[str], reported: frozenset[str]) -> Node:
    labels: dict[str, str] = {}
    whole: Amounts = {}
    for key, value in obj["metadata"].get("labels", {}).items():
        with suppress(InvalidInput):
            labels.update(parse_labels({key: value}, "label"))
    for name, member in Field(obj.get("status", {}).get("allocatable") or {}).items():
        with suppress(InvalidInput):
            whole[name] = read_amount(member, name) // (1 if name == CPU else 1000)
    device = max(
        (name for name in whole if is_device(name) and whole[name]), key=whole.__getitem__, default=None
    )
    custom = {
        name: amount
        for name, amount in whole.items()
        if amount and not is_device(name) and ("/" in name or name.startswith("hugepages-"))
    }
    is_renamed = bool(whole.get(f"{device}.shared"))
    gpu = device and f"{node_model(device, labels, is_renamed_when_shared=is_renamed)}:{whole[device]}"
    resources = Resources(f"{whole.get(CPU, 0)}m", whole.get(MEMORY, 0), whole.get(DISK), gpu, custom)
    taints = parse_taints(
        [
            f"{each['key']}={each.get('value') or ''}"
            for each in _binding_taints(obj)
            if each["key"] in reported
        ]
    )
    return Node(resources, device, whole.get("pods", 0), labels, _fault(obj, tolerated | reported), taints)


def _binding_taints(obj: Object) -> list[Object]:
    return [each for each in obj.get("spec", {}).get("taints") or () if each["effect"] != "PreferNoSchedule"]


def _fault(obj: Object, tolerated: frozenset[str]) -> str | None:
    conditions, spec = obj.get("status", {}).get("conditions") or (), obj.get("spec", {})
    if not any(each["type"] == "Ready" and each["status"] == "True" for each in conditions):
        return NOT_READY
    if spec.get("unschedulable"):
        return "cordoned"
    for taint in _binding_taints(obj):
        if taint["key"] not in tolerated:
            return f"tainted {taint['key']}"
    return None


def _requests(spec: Object) -> Amounts:
    # Only amounts are passed on: the pod rule refuses some things that Kubernetes has accepted.
    try:
        return _requested(PodSpec({key: spec[key] for key in _SIZED_BY if key in spec}))
    except InvalidInput:
        amounts: Counter[str] = Counter()
        for container in spec["containers"]:
            for name, member in Field(container.get("resources", {}).get("requests") or {}).items():
                with suppress(InvalidInput):
                    amounts[name] += read_amount(member, name)
        return amounts


def _usage_on(used: Counter[str], node: Node) -> dict[str, Any]:
    """Return what is used of the resources that a node reports, and never more than it has."""

    def whole(name: str | None, most: int | None) -> int:
        return min(-(-used[name or ""] // 1000), most or 0)

    has = node.resources
    cpu = f"{min(used[CPU], has.cpu_milli or 0)}m"
    custom = {name: whole(name, most) for name, most in has.custom.items() if used[name]}
    gpus = whole(node.device, has.gpus)
    sizes = whole(MEMORY, has.memory_bytes), whole(DISK, has.disk_bytes)
    plain: dict[str, Any] = to_plain(Resources(cpu, *sizes, gpus and f"{has.gpu_models[0]}:{gpus}", custom))
    return plain


def _grouped(nodes: dict[str, Node]) -> list[NodeSet]:
    holders = Counter(key for node in nodes.values() for key in node.labels)
    values = Counter(key for key, _ in {pair for node in nodes.values() for pair in node.labels.items()})
    unique = {key for key, count in holders.items() if count == values[key] > MAX_UNIQUE}
    groups: dict[object, NodeSet] = {}
    for name, node in sorted(nodes.items()):
        labels = {key: value for key, value in node.labels.items() if key not in unique}
        if (shape := (node.resources, frozenset(labels.items()), node.fault, node.taints)) not in groups:
            plain = to_plain(node.resources)
            groups[shape] = {"names": [], "resources": plain, "labels": labels, "fault": node.fault}
            if node.taints:
                groups[shape]["taints"] = list(node.taints)
        groups[shape]["names"].append(name)
    return list(groups.values())
