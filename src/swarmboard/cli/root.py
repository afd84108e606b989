"""The list of commands, and how errors become exit codes."""

import importlib
import os
import re
import sys
from typing import Any

import click

from swarmboard.cli.terminal import as_json
from swarmboard.model.errors import Error
from swarmboard.model.printing import printable

# Each is the function of that name in its module, which is imported only when it is used.
SECTIONS = {
    "State": {"state": "get put merge patch delete scan schema", "streams": "append read"},
    "Tasks": {
        "tasks": "post tasks task wait cancel retry questions answer",
        "steps": "claim complete handoff fail release note extend",
    },
    "Locks": {"locks": "lock unlock locks"},
    "Looking back": {"log": "log watch why", "status": "status"},
    "Boards": {"boards": "boards export import fork compact retention purge drop"},
    "Running": {name: name for name in ("demo", "run", "work", "serve", "token", "mcp")},
    "Shell": {"root": "completion"},
}
EXIT_CODES = {
    "invalid": 2,
    "conflict": 3,
    "not_found": 4,
    "locked": 5,
    "lease_lost": 6,
    "compacted": 7,
    "task_failed": 8,
    "over_budget": 9,
    "denied": 10,
    "unavailable": 11,
    "outcome_unknown": 12,
    "timeout": 13,
}
_INTERRUPTED, _CLOSED_PIPE = 130, 141
_MODULES = {
    name: module
    for modules in SECTIONS.values()
    for module, names in modules.items()
    for name in names.split()
}
_NEGATIVE_NUMBER = re.compile(r"-[0-9][0-9.eE+-]*")


class TimedOut(Error):
    code = "timeout"


class Root(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = importlib.import_module(f"swarmboard.cli.{_MODULES[cmd_name]}")
        commands = (each for each in vars(module).values() if isinstance(each, click.Command))
        return next(command for command in commands if command.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, modules in SECTIONS.items():
            commands = (self.get_command(ctx, name) for name in " ".join(modules.values()).split())
            with formatter.section(title):
                formatter.write_dl(
                    [(c.name or "", c.get_short_help_str(70)) for c in commands if c]
                )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            super().invoke(ctx)
            sys.stdout.flush()
        except Error as error:
            as_text = f"Error: {printable(str(error))}"
            click.echo(as_json(error.to_dict()) if ctx.meta.get("json") else as_text, err=True)
            ctx.exit(EXIT_CODES.get(error.code, 1))
        except BrokenPipeError:
            # Python flushes again at exit, which must not complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(_CLOSED_PIPE)
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)
        except OSError as error:
            raise click.ClickException(printable(str(error))) from None


class Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        plain = ["0" if _NEGATIVE_NUMBER.fullmatch(arg) else arg for arg in args]
        if plain != args:
            # Once no other option is unknown, negative numbers can pass as unknown ones.
            self.make_parser(ctx).parse_args(plain)
            ctx.ignore_unknown_options = True
        return super().parse_args(ctx, args)


@click.group(cls=Root, context_settings={"help_option_names": ["-h", "--help"]})
@click.option("--url", help="The database or server, for any command.")
@click.option("--board", help="The board's name, for any command.")
@click.option("--agent", help="Who the log shows, for any command.")
@click.option("--json", "as_json", is_flag=True, default=None, help="Print JSON, for any command.")
@click.version_option(package_name="swarmboard", message="%(version)s")
@click.pass_context
def main(ctx: click.Context, /, **options: Any) -> None:
    """A blackboard for agent swarms: versioned state, locks, tasks and a log.

    A JSON argument can also be @FILE, or - for standard input.
    """
    given = {name: value for name, value in options.items() if value is not None}
    for name in ("url", "board", "agent"):
        # Through the environment they reach every command, and the programs that it starts.
        if name in given:
            os.environ[f"SWARMBOARD_{name.upper()}"] = given[name]
    ctx.meta["json"] = "as_json" in given


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print a script for tab completion.

    \b
    eval "$(swarmboard completion bash)"
    """
    from click.shell_completion import shell_complete

    shell_complete(main, {}, "swarmboard", "_SWARMBOARD_COMPLETE", f"{shell}_source")
