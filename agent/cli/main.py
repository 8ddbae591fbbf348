"""The `nodemuster` command. A command's module is imported only when it runs."""

import importlib
import os
import sys

import click

from agent import __version__
from agent.cli.output import BAD_INPUT, UNKNOWN, say
from agent.core.errors import InputError, UnknownError, did_you_mean

_COMMANDS = {
    "run": "Run the agent.",
    "status": "Show the running agent's state.",
    "facts": "Show this host's facts, addresses and labels.",
    "check": "Judge nodes against DaemonSets and pools.",
    "why": "Say why a daemon is not running.",
    "profiles": "List what daemons need from a host, or print one profile.",
    "diff": "Show what applying these files would change.",
    "ips": "Print addresses as one JSON array.",
    "aggregate": "Serve the address lists over HTTP.",
    "images": "Ask registries which platforms images offer.",
    "apply": "Deploy in dependency order, and wait for the daemons.",
    "userdata": "Write a new node's first-boot configuration.",
    "move": "Ask a node to change its pool, or to leave it.",
    "prune": "Remove what agents wrote from Nodes.",
}
_INTERRUPTED, _BROKEN_PIPE = 130, 141


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in _COMMANDS:
            raise click.UsageError(f"No such command {cmd_name!r}{did_you_mean(cmd_name, _COMMANDS)}", ctx)
        command: click.Command = importlib.import_module(f"agent.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> None:
        """Commands return their exit status."""
        try:
            status = super().invoke(ctx)
            sys.stdout.flush()
        except (InputError, UnknownError) as error:
            say(f"nodemuster: {error}")
            status = BAD_INPUT if isinstance(error, InputError) else UNKNOWN
        except KeyboardInterrupt:
            status = _INTERRUPTED
        except BrokenPipeError:
            # Python flushes once more at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            status = _BROKEN_PIPE
        ctx.exit(status or 0)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="nodemuster")
def cli() -> None:
    """Check a node against a pool's DaemonSets before it joins.

    Exit status: 0 fine, 1 a clear no, 2 bad input or usage, 3 unknown or unreachable.
    """


def main() -> None:
    cli(prog_name="nodemuster")
