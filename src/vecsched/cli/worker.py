"""`vecsched worker`: runs what the service places on this machine, or on a Kubernetes cluster."""

from __future__ import annotations

import asyncio
import gc
import signal

import click

from vecsched._log import log_to_stderr
from vecsched.cli import remote
from vecsched.model import InvalidInput, Resources
from vecsched.model.names import parse_labels, parse_name
from vecsched.model.quantities import parse_duration
from vecsched.model.taints import parse_taints


@click.command("worker", short_help="Run the actions that the service places here.")
@click.option("--cluster", required=True, metavar="NAME", help="The cluster to work for; added if it is new.")
@click.option(
    "--executor",
    default="process",
    show_default=True,
    metavar="NAME",
    help="What runs the actions: process or kubernetes.",
)
@click.option(
    "--name", help="Of the worker and its node.  [default: the host's; for Kubernetes, the cluster's]"
)
@click.option("--cpu", metavar="N", help="CPUs to offer.  [default: detected]")
@click.option("--memory", metavar="SIZE", help="Memory to offer.  [default: detected]")
@click.option("--gpu", metavar="[MODEL:]N", help="GPUs to offer.  [default: detected]")
@click.option("--custom", multiple=True, metavar="NAME=N", help="A custom resource to offer.")
@click.option("--label", "labels", multiple=True, metavar="KEY=VALUE", help="A label of the node.")
@click.option(
    "--taint",
    "taints",
    multiple=True,
    metavar="KEY[=VALUE]",
    help="A taint of the node. Kubernetes: the key of a taint whose nodes take pods that tolerate it.",
)
@click.option("--slots", type=click.IntRange(1, 10**6), metavar="N", help="Pods at once.  [default: 8 a CPU]")
@click.option(
    "--address", metavar="HOST", help="Where a gang's other nodes reach this one.  [default: detected]"
)
@click.option(
    "--container-runtime",
    type=click.Choice(["podman", "docker"]),
    help="What runs the actions that have an image.  [default: none]",
)
@click.option("--namespace", metavar="NAME", help="Kubernetes: where work runs.  [default: the context's]")
@click.option("--start-timeout", metavar="TIME", help="Kubernetes: for all pods to be up.  [default: 10m]")
@click.option("--tolerate", multiple=True, metavar="KEY", help="Kubernetes: a taint whose nodes may be used.")
@click.option(
    "--admit-namespace",
    "admit_namespaces",
    multiple=True,
    metavar="NAME",
    help="Kubernetes: a namespace whose labelled objects are admitted in place.",
)
@click.option(
    "--queue-label",
    metavar="KEY",
    help="Kubernetes: the label that names such an object's queue.  [default: vecsched/queue]",
)
def command(
    cluster: str,
    executor: str,
    name: str | None,
    custom: tuple[str, ...],
    labels: tuple[str, ...],
    taints: tuple[str, ...],
    slots: int | None,
    address: str | None,
    container_runtime: str | None,
    namespace: str | None,
    start_timeout: str | None,
    tolerate: tuple[str, ...],
    admit_namespaces: tuple[str, ...],
    queue_label: str | None,
    **amounts: str | None,
) -> None:
    """Join the service at VECSCHED_URL with VECSCHED_TOKEN, and run what it places here.

    SIGINT or SIGTERM stops the running processes, which the service then places again. Pods go on, and
    the next worker adopts them.
    """
    from vecsched.client._target import find_target
    from vecsched.worker.cluster_agent import agent_for
    from vecsched.worker.executor import Options
    from vecsched.worker.link import Link

    if container_runtime is not None and executor == "kubernetes":
        raise InvalidInput("--container-runtime is for the process executor. Leave it out for Kubernetes.")
    if admit_namespaces and executor != "kubernetes":
        raise InvalidInput("--admit-namespace is for Kubernetes. Add --executor kubernetes.")
    if queue_label is not None and not admit_namespaces:
        raise InvalidInput("--queue-label has no effect by itself. Add --admit-namespace, or leave it out.")
    resources = Resources(
        amounts["cpu"],
        amounts["memory"],
        None,
        amounts["gpu"],
        remote.pairs(custom, "--custom", "licenses=2"),
    )
    options = Options(
        name=None if name is None else parse_name(name, "--name"),
        resources=resources,
        labels=parse_labels(remote.pairs(labels, "--label", "rack=a"), "--label"),
        slots=slots,
        address=address,
        namespace=namespace,
        start_timeout=None if start_timeout is None else parse_duration(start_timeout, "--start-timeout"),
        tolerate=tolerate,
        taints=parse_taints(taints, "--taint"),
        container_runtime=container_runtime,
        admit_namespaces=tuple(dict.fromkeys(admit_namespaces)),
        queue_label=queue_label,
    )

    async def work() -> None:
        agent = agent_for(
            Link(*find_target(None, None, None, remote.named_shard())),
            parse_name(cluster, "--cluster"),
            executor,
            options,
        )
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await agent.run(stop)

    log_to_stderr()
    with remote.exit_codes():
        if executor == "kubernetes":
            import uvloop

            # A large cluster's watches are a great many short-lived objects, and many small reads.
            gc.set_threshold(50_000)
            uvloop.run(work())
        else:
            asyncio.run(work())
