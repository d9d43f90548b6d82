"""Turn the run spec's options into command-line options."""

import functools
import inspect
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from sifter.spec.commands import COMMANDS, Command
from sifter.spec.options import Option
from sifter.spec.run import OPTIONS, RunSpec
from sifter.spec.variables import CONFIG_VARIABLE, variables_in_use

EXIT_QUARANTINED = 3
_MJD_ZERO = datetime(1858, 11, 17, tzinfo=UTC)


def _parse_time(text: str) -> datetime:
    try:
        if text.replace(".", "", 1).isdecimal() and float(text) < 1e6:
            return _MJD_ZERO + timedelta(days=float(text))
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is neither an MJD nor a time such as 2025-03-01T22:30") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _typer_option(option: Option) -> Any:
    limits: dict[str, Any] = {"min": option.least, "max": option.most}
    parser = _parse_time if option.kind is datetime else None
    return typer.Option(option.flag, metavar=option.metavar, help=option.help, parser=parser, **limits)


# These are for the commands that take a few of a run's options, and no spec.
Model = Annotated[Path | None, _typer_option(OPTIONS["model.bundle"])]
WorkerCount = Annotated[int | None, _typer_option(OPTIONS["input.workers"])]
Catalogs = Annotated[list[Path] | None, _typer_option(OPTIONS["results.catalogs"])]
Birdies = Annotated[list[Path] | None, _typer_option(OPTIONS["results.birdies"])]
Pointings = Annotated[Path | None, _typer_option(OPTIONS["results.pointings"])]
BeamWidth = Annotated[str | None, _typer_option(OPTIONS["results.beam_width"])]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A result folder.")]


def _apply_settings(context: typer.Context, path: Path | None) -> Path | None:
    """Make the settings the defaults of the other options, which are parsed after this one."""
    if path or variables_in_use():
        from sifter.spec.settings import read_settings

        ignored = COMMANDS[str(context.command.name)].ignored_settings
        settings = read_settings(path)
        context.default_map = {OPTIONS[key].name: value for key, value in settings.items() if key not in ignored}
    return path


_CONFIG = typer.Option(
    metavar="FILE",
    envvar=CONFIG_VARIABLE,
    is_eager=True,
    callback=_apply_settings,
    help="Settings in TOML. The environment overrides them, and options override both.",
)


def is_typed(context: typer.Context, key: str) -> bool:
    """Whether an option is on the command line, and not from the settings."""
    origin = context.get_parameter_source(OPTIONS[key].name)
    return origin is not None and origin.name == "COMMANDLINE"


def takes_spec(function: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that `COMMANDS` lists under its name. It receives them as its `spec`."""
    command, signature = COMMANDS[function.__name__], inspect.signature(function)

    @functools.wraps(function)
    def with_options(context: typer.Context, config: Path | None, **given: Any) -> None:
        values = {key: given.pop(OPTIONS[key].name) for key in command.options}
        for key in command.options:
            switch = OPTIONS[key].needs
            if switch in values and not values[switch] and is_typed(context, key):
                raise typer.BadParameter(f"{OPTIONS[key].flag} needs --{OPTIONS[switch].name}")
            if OPTIONS[key].is_list:
                values[key] = tuple(values[key] or ())
        if "context" in signature.parameters:
            given["context"] = context
        function(spec=RunSpec().changed(values), **given)

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [
        inspect.Parameter("context", keyword, annotation=typer.Context),
        *(p.replace(kind=keyword) for p in signature.parameters.values() if p.name not in ("spec", "context")),
        *(_parameter(command, key) for key in command.options),
        inspect.Parameter("config", keyword, default=None, annotation=Annotated[Path | None, _CONFIG]),
    ]
    with_options.__dict__["__signature__"] = signature.replace(parameters=parameters)
    with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_options


def _parameter(command: Command, key: str) -> inspect.Parameter:
    option = OPTIONS[key]
    kind: Any = list[option.kind] if option.is_list else option.kind  # type: ignore[name-defined]
    default = None if option.is_list else option.default
    form = _typer_option(option)
    if key == command.argument:
        form = typer.Argument(metavar=command.argument_name, help=command.argument_help or option.help)
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if key in command.required else default,
        annotation=Annotated[kind | None, form],
    )
