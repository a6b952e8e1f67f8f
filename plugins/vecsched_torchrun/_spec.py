"""A torchrun launch described in Python, for those who have no manifest."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

import attrs

from vecsched import Demand, InvalidInput, PodSet, Resources
from vecsched.demand import Context, Workload
from vecsched_torchrun._command import counts_in

_NODES = re.compile(r"([0-9]{1,10})(?::([0-9]{1,10}))?")
_PROCESSES = re.compile(r"0*[1-9][0-9]{0,9}|auto|cpu|gpu|xpu")


@attrs.frozen
class TorchRun:
    """`nnodes` pods that each need `resources`. Of a range such as `"2:4"`, the maximum is counted.

    `nproc_per_node` is checked, but multiplies nothing: the processes share their pod's resources.
    """

    nnodes: int | str
    resources: Resources | Mapping[str, Any]
    nproc_per_node: int | str = attrs.field(default=1, kw_only=True)
    selector: Mapping[str, str] | None = attrs.field(default=None, kw_only=True)
    _pods: PodSet = attrs.field(init=False, repr=False, eq=False)

    def __attrs_post_init__(self) -> None:
        pods = PodSet(_most_nodes(self.nnodes), self.resources, name="worker", selector=self.selector)
        processes = str(self.nproc_per_node).strip()
        if not _PROCESSES.fullmatch(processes):
            raise InvalidInput(
                f"nproc_per_node {self.nproc_per_node!r:.80} is not a number of processes. "
                "Write 1 or more, gpu, cpu or auto."
            )
        if processes == "gpu" and not pods.resources.gpus:
            raise InvalidInput('nproc_per_node is "gpu", but resources has no GPU. Add some, such as gpu=8.')
        object.__setattr__(self, "_pods", pods)

    @classmethod
    def from_command(
        cls,
        command: str | Sequence[str],
        resources: Resources | Mapping[str, Any],
        *,
        env: Mapping[str, str] | None = None,
        selector: Mapping[str, str] | None = None,
    ) -> Self:
        """Read a torchrun command, as one string or as its words. Nothing is run or expanded.

        `env` is the launch's environment, for `PET_NNODES` and `PET_NPROC_PER_NODE`; this process's own is
        not read. A command does not say what a node needs, so `resources` must.
        """
        nodes, processes = counts_in(command, {} if env is None else env)
        return cls(nodes, resources, nproc_per_node=processes, selector=selector)


def python_spec(obj: TorchRun, context: Context) -> Workload:
    """Return the workload of a `TorchRun`."""
    return Workload(Demand(obj._pods))


def _most_nodes(nnodes: object) -> int:
    match = _NODES.fullmatch(str(nnodes).strip())
    if match is None or not 0 < int(match[1]) <= int(match[2] or match[1]):
        hint = "Write N or MIN:MAX, with 0 < MIN <= MAX."
        if "$" in str(nnodes):
            hint = "Shell variables are not expanded: put the number in."
        raise InvalidInput(f"nnodes {nnodes!r:.80} is not a number of nodes. {hint}")
    return int(match[2] or match[1])
