"""Options and exit statuses that several commands share."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

EXIT_QUARANTINED = 3

Out = Annotated[Path, typer.Option(metavar="DIR", help="The result folder. Made if need be; added to if it exists.")]
Model = Annotated[Path | None, typer.Option(metavar="DIR", help="A model bundle.  [default: the shipped one]")]
WorkerCount = Annotated[int | None, typer.Option(min=1, metavar="N", help="Processes.  [default: one for each core]")]

Paths = Annotated[
    list[str], typer.Argument(metavar="PATH...", help=".pfd, .phcx or .phcx.gz files, or folders to search.")
]
BeamPattern = Annotated[
    str | None,
    typer.Option(
        metavar="REGEX",
        help="Finds the beam's number in a file's name, as its group.  [default: beam09, -M09 and .09.fil]",
    ),
]
Archive = Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the stream here as Parquet parts, to replay.")]

Watching = Annotated[bool, typer.Option("--watch/--no-watch", help="Follow the folders until stopped.")]
Idle = Annotated[float, typer.Option(min=0.5, metavar="S", help="Watching: judge what waits after so long a lull.")]
MaxWait = Annotated[float, typer.Option(min=0.5, metavar="S", help="Watching: or when a candidate has waited so long.")]
Patience = Annotated[
    float, typer.Option(min=0, metavar="S", help="Watching: quarantine a file that stays incomplete for so long.")
]


def _parse_time(text: str) -> datetime:
    try:
        if text.replace(".", "", 1).isdecimal() and float(text) < 1e6:
            return datetime(1858, 11, 17, tzinfo=UTC) + timedelta(days=float(text))
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is neither an MJD nor a time such as 2025-03-01T22:30") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


Speed = Annotated[float, typer.Option(min=0, metavar="X", help="Replay at X times the recorded pace; 0 is flat out.")]
Start = Annotated[
    datetime | None, typer.Option(parser=_parse_time, metavar="TIME", help="Replay from this MJD or ISO time (UTC).")
]
End = Annotated[datetime | None, typer.Option(parser=_parse_time, metavar="TIME", help="Replay up to this time.")]

Servers = Annotated[str, typer.Option("--kafka", metavar="HOST:PORT", help="The broker, or several with commas.")]
MaybeServers = Annotated[
    str | None, typer.Option("--kafka", metavar="HOST:PORT", help="Run as services through this broker, with MPI.")
]
Name = Annotated[str, typer.Option(help="The prefix of the deployment's topics and groups.")]
MaybeName = Annotated[
    str | None, typer.Option(help="The prefix of the topics and groups.  [default: one that is DIR's own]")
]
KafkaConfig = Annotated[
    Path | None, typer.Option(metavar="FILE", help="TLS and SASL settings in TOML, under kafka-python's names.")
]
Wait = Annotated[float, typer.Option(min=0, metavar="S", help="How long to wait for a broker at the start.")]
Partitions = Annotated[int, typer.Option(min=1, max=1024, metavar="N", help="Of new topics: the most scorers.")]
Retention = Annotated[float, typer.Option(min=0.1, metavar="HOURS", help="Of a new candidates topic.")]
Ranks = Annotated[int, typer.Option(min=1, metavar="N", help="With --kafka: MPI ranks, the dispatcher included.")]
GroupSize = Annotated[int, typer.Option(min=1, metavar="N", help="Ranks that share one window's work.")]
Scorers = Annotated[int, typer.Option(min=1, metavar="N", help="With --kafka: scorers.")]

MetricsPort = Annotated[
    int | None,
    typer.Option(
        min=0, max=65535, metavar="N", help="0 is any.  [default: the service's own, or any if that is taken]"
    ),
]
StuckAfter = Annotated[float, typer.Option(min=1, metavar="S", help="/health fails when work stands still so long.")]


def is_typed(context: typer.Context, name: str) -> bool:
    """Whether it is on the command line, and not from the settings."""
    source = context.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def need(context: typer.Context, switch: str, dependents: tuple[str, ...]) -> None:
    """Refuse options that would do nothing without another."""
    for name in dependents:
        if not context.params[switch] and is_typed(context, name):
            raise typer.BadParameter(f"--{name.replace('_', '-')} needs --{switch}")
