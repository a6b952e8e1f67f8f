"""`vecsched update worker`."""

from __future__ import annotations

import click

from vecsched.cli import remote
from vecsched.model.errors import printable


@click.command("worker")
@click.argument("name")
@click.option("--drain", is_flag=True, help="Let it finish what it runs, and give it nothing new.")
@click.option("--resume", is_flag=True, help="Undo --drain.")
@remote.json_option
def command(name: str, drain: bool, resume: bool, as_json: bool) -> None:
    """Drain a worker, or resume it. It stays drained when it or the server restarts."""
    if drain and resume:
        raise click.UsageError("--drain and --resume contradict each other. Give one.")
    if not (drain or resume):
        raise click.UsageError("nothing to change was given. Give --drain or --resume.")
    with remote.connected() as client:
        worker = client.update_worker(name, draining=drain)
    if as_json:
        remote.print_json(worker)
    else:
        work = f", with {worker['in_flight']:,} in flight" if worker["in_flight"] else ""
        click.echo(f"Updated worker {printable(name)}; it is {worker['state']}{work}.")
