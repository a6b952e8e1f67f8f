"""The `vecsched` command. Each subcommand is the `command` of a module here, imported when it is used."""

from __future__ import annotations

from typing import Any

import click

from vecsched.cli.start_up import import_quickly
from vecsched.model.errors import VecschedError, nearest

_LOCAL = ("demand", "demo", "plan", "plugins", "simulate")
_REMOTE = (
    *("apply", "cancel", "create", "delete", "export", "get"),
    *("hold", "logs", "release", "rerun", "submit", "update", "why"),
)
_COMMANDS = tuple(sorted((*_LOCAL, *_REMOTE, "gateway", "serve", "worker")))
_EXTRAS = {"httpx": "client"} | dict.fromkeys(
    (
        "aiohttp",
        "alembic",
        "httptools",
        "litestar",
        "msgspec",
        "prometheus_client",
        "sqlalchemy",
        "uvicorn",
        "uvloop",
    ),
    "service",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            if not ctx.resilient_parsing and (hint := nearest(cmd_name, _COMMANDS)):
                ctx.fail(f"No such command {cmd_name!r}.{hint}")
            return None
        command: click.Command = import_quickly(f"{__name__}.{cmd_name}").command
        if cmd_name in (*_REMOTE, "worker"):
            from vecsched.cli.remote import add_shard_option

            add_shard_option(command)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except VecschedError as error:
            raise click.ClickException(str(error)) from None
        except ModuleNotFoundError as error:
            if error.name not in _EXTRAS:
                raise
            extra = (
                "service" if ctx.invoked_subcommand in ("serve", "demo", "gateway") else _EXTRAS[error.name]
            )
            if (ctx.invoked_subcommand, error.name) == ("worker", "uvloop"):
                extra = "kubernetes"
            message = f"this command needs {error.name}. Install vecsched with the extra [{extra}]."
            raise click.ClickException(message) from None
        except BrokenPipeError:
            # As after `| head`, which click ends quietly.
            raise
        except OSError as error:
            cause = error.strerror or str(error)
            raise click.ClickException(f"{error.filename}: {cause}." if error.filename else cause) from None


def _print_version(ctx: click.Context, _: click.Parameter, asked: bool) -> None:
    if not asked or ctx.resilient_parsing:
        return
    from importlib.metadata import PackageNotFoundError, version

    try:
        click.echo(f"vecsched {version('vecsched')}")
    except PackageNotFoundError:
        click.echo("vecsched (run from source, not installed)")
    ctx.exit()


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_version,
    help="Show the version and exit.",
)
def main() -> None:
    """A resource-aware scheduler for GPU and batch fleets."""
