"""What every command is built from: common options, groups, and the agent that it works on.

Commands import the rest of Everthread inside their bodies, so that `--help` stays quick.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, TypeVar

import typer

from ..config.errors import InputError
from .output import Report, report

if TYPE_CHECKING:
    from ..agent import Agent
    from ..config.paths import Home

F = TypeVar("F", bound=Callable[..., Any])
CurrentAgent: TypeAlias = "Agent"
CurrentHome: TypeAlias = "Home"
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ThreadOption = Annotated[str, typer.Option("--thread", "-t", help="The thread's name.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
IdArgument = Annotated[str, typer.Argument(metavar="ID")]

_AFTERWARDS_SECONDS = 3
_CONTEXT = Parameter("context", Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context)
_AS_JSON = Parameter("as_json", Parameter.KEYWORD_ONLY, default=False, annotation=JsonOption)


class Commands(typer.Typer):
    """A set of commands, each of which is a plain function.

    A parameter named `home` is given the chosen home, and one named `agent` its open agent.
    A command that returns a `Report` has it printed, and takes `--json`.
    """

    def command(self, name: str | None = None, **options: Any) -> Callable[[F], F]:
        register = super().command(name, **options)

        def decorate(function: F) -> F:
            register(_as_callback(function))
            return function

        return decorate

    def group(self, name: str, help: str) -> "Commands":
        """Add a group that, given no verb, runs its first."""
        group = Commands(name=name, help=help)
        self.add_typer(group)

        @group.callback(invoke_without_command=True)
        def first_by_default(context: typer.Context, as_json: JsonOption = False) -> None:
            if not context.invoked_subcommand and (first := group.registered_commands[0].callback):
                first(context, as_json=as_json)

        return group


def _as_callback(function: Callable[..., Any]) -> Callable[..., None]:
    """The command as Typer calls it, with the signature that Typer reads its options from."""
    declared = signature(function)
    reports = declared.return_annotation is Report

    @wraps(function)
    def callback(context: typer.Context, **arguments: Any) -> None:
        from ..config.paths import Home

        options = context.find_root().params
        root = options["home"]
        if options["member"]:
            from ..config.members import read_roster

            install = Home.locate(root)
            root = install.of_member(read_roster(install).get(options["member"]).name).root
        home = Home.locate(root, options["agent"])
        with ExitStack() as held:
            if "home" in declared.parameters:
                arguments["home"] = home
            if "agent" in declared.parameters:
                arguments["agent"] = held.enter_context(opened(home))
            if reports:
                as_json = arguments.pop("as_json")
                report(as_json, *function(**arguments))
            else:
                function(**arguments)

    typed = [each for each in declared.parameters.values() if each.name not in ("home", "agent")]
    parameters = [_CONTEXT, *typed, _AS_JSON] if reports else [_CONTEXT, *typed]
    vars(callback)["__signature__"] = Signature(parameters)
    callback.__annotations__ = {each.name: each.annotation for each in parameters}
    return callback


@contextmanager
def opened(home: "Home", *, background: bool = False) -> Iterator["Agent"]:
    """The agent. Once the command has printed its answer, it works off due jobs for a moment."""
    from ..agent import Agent

    with Agent(home, background=background) as agent:
        yield agent
        agent.work(_AFTERWARDS_SECONDS)


def read_time(
    agent: "Agent", option: str, text: str | None, *, whole_day: bool = False
) -> datetime | None:
    """An option's time. With `whole_day`, a date without a time means the end of that day."""
    if text is None:
        return None
    try:
        moment = agent.memory.parse_time(text)
    except InputError as error:
        raise InputError(f"{option}: {error}") from None
    if whole_day and not re.search(r":|T\d|^\d{9}", text):
        moment += timedelta(days=1, microseconds=-1)
    return moment
