"""`vecsched worker`: runs what the service places on this machine."""

from __future__ import annotations

import asyncio
import signal

import click

from vecsched._log import log_to_stderr
from vecsched.cli import remote
from vecsched.model import Resources
from vecsched.model.names import parse_labels, parse_name


@click.command("worker", short_help="Run the actions that the service places here.")
@click.option(
    "--cluster", required=True, metavar="NAME", help="The cluster to be a node of; added if it is new."
)
@click.option(
    "--executor", default="process", show_default=True, metavar="NAME", help="What runs the actions."
)
@click.option("--name", help="Of the worker and its node.  [default: the host's]")
@click.option("--cpu", metavar="N", help="CPUs to offer.  [default: detected]")
@click.option("--memory", metavar="SIZE", help="Memory to offer.  [default: detected]")
@click.option("--gpu", metavar="[MODEL:]N", help="GPUs to offer.  [default: detected]")
@click.option("--custom", multiple=True, metavar="NAME=N", help="A custom resource to offer.")
@click.option("--label", "labels", multiple=True, metavar="KEY=VALUE", help="A label of the node.")
@click.option(
    "--slots", type=click.IntRange(1, 10**6), metavar="N", help="Actions at once.  [default: 8 a CPU]"
)
@click.option(
    "--address", metavar="HOST", help="Where a gang's other nodes reach this one.  [default: detected]"
)
def command(
    cluster: str,
    executor: str,
    name: str | None,
    custom: tuple[str, ...],
    labels: tuple[str, ...],
    slots: int | None,
    address: str | None,
    **amounts: str | None,
) -> None:
    """Join the service at VECSCHED_URL with VECSCHED_TOKEN, and run what it places here.

    SIGINT or SIGTERM stops the running work, which the service then places again.
    """
    from vecsched.client._target import find_target
    from vecsched.worker.agent import Agent
    from vecsched.worker.executor import Options
    from vecsched.worker.link import Link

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
    )

    async def work() -> None:
        agent = Agent(
            Link(*find_target(None, None, None)), parse_name(cluster, "--cluster"), executor, options
        )
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await agent.run(stop)

    log_to_stderr()
    with remote.exit_codes():
        asyncio.run(work())
