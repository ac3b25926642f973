"""The `idpr` command."""

import sys
from typing import Annotated, Any

import typer

from idpr.cli import checking, collecting, exits, fitting, importing, reviewing, serving, tuning
from idpr.errors import IdprError, explaining_missing_torch


def command() -> Any:
    app = typer.Typer(
        help="Cut the cost of LLM reasoning without giving up accuracy.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for function in (serving.serve, serving.ask, collecting.collect, fitting.fit, fitting.report):
        app.command()(function)
    app.command()(checking.check)
    app.command()(fitting.rollback)
    app.command("import")(importing.import_replies)
    app.command()(reviewing.review)
    app.command()(tuning.tune)
    app.callback()(_options)
    app.add_typer(exits.app, name="exits")
    return _with_variables(typer.main.get_command(app))


def main() -> None:
    try:
        with explaining_missing_torch():
            sys.exit(command()(prog_name="idpr", standalone_mode=False))
    except typer.TyperException as error:
        message = error.format_message()  # empty once the help has been shown
        sys.exit(f"idpr: {message}" if message else 2)
    except IdprError as error:
        sys.exit(f"idpr: {error}")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"idpr {version('idpr')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    pass


def _with_variables(command: Any) -> Any:
    """Let IDPR_MAX_LOSS stand for --max-loss, and so for every flag."""
    for parameter in command.params:
        flag = next((name for name in parameter.opts if name.startswith("--")), None)
        if flag and flag != "--version":  # IDPR_VERSION is a usual name for an image's tag
            parameter.envvar = "IDPR_" + flag[2:].replace("-", "_").upper()
            parameter.show_envvar = False
    for subcommand in getattr(command, "commands", {}).values():
        _with_variables(subcommand)
    return command
