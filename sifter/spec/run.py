"""The run spec: every option of a run or a service, in the sections of the settings file."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any

from sifter.base.addresses import is_address
from sifter.base.errors import SifterError, UsageError
from sifter.base.log import LogFormat, LogLevel
from sifter.formats.beam_width import parse_beam_width
from sifter.formats.names import compile_beam_pattern
from sifter.spec.options import Option, options_of

_WATCH, _REPLAY, _KAFKA = "watch.enabled", "replay.enabled", "kafka.servers"
_ARCHIVE = "results.archive"


def _check_servers(servers: str) -> None:
    if not all(map(is_address, servers.split(","))):
        raise SifterError("--kafka takes HOST:PORT, such as 127.0.0.1:9092, or several with commas between")


def _check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", name):
        raise SifterError(f"the name {name!r} must be up to 100 letters, digits, '_', '.' and '-'")


@dataclass(frozen=True)
class Input:
    paths: Annotated[
        tuple[str, ...],
        Option("paths", "PATH...", ".pfd, .phcx or PSRFITS files, or folders to search.", is_path=True),
    ] = ()
    beam_pattern: Annotated[
        str | None,
        Option(
            "--beam-pattern",
            "REGEX",
            "Finds the beam's number in a file's name, as its group.  [default: beam09, -M09 and .09.fil]",
            check=compile_beam_pattern,
        ),
    ] = None
    workers: Annotated[
        int | None, Option("--workers", "N", "Processes.  [default: one a core; with Kafka, up to 4]", least=1)
    ] = None
    journal: Annotated[
        Path | None,
        Option("--journal", "FILE", "Records what was sent, on a local disk.  [default: under ~/.local/state]"),
    ] = None
    shadow_every: Annotated[
        int, Option("--shadow-every", "N", "One fold in N gets a simulated pulsar in a copy; 0 is none.", least=0)
    ] = 512


@dataclass(frozen=True)
class Watch:
    enabled: Annotated[bool, Option("--watch/--no-watch", None, "Follow the folders until stopped.")] = False
    idle_s: Annotated[
        float, Option("--idle", "S", "Judge what waits after so long with no new file.", least=0.5, needs=_WATCH)
    ] = 10.0
    max_wait_s: Annotated[
        float, Option("--max-wait", "S", "Judge what waits when a candidate is this old.", least=0.5, needs=_WATCH)
    ] = 120.0
    patience_s: Annotated[
        float, Option("--patience", "S", "Quarantine a file that stays incomplete so long.", least=0, needs=_WATCH)
    ] = 60.0


@dataclass(frozen=True)
class Replay:
    enabled: Annotated[bool, Option("--replay", None, "PATH is an archive.", is_setting=False)] = False
    speed: Annotated[
        float,
        Option("--speed", "X", "X times the recorded pace; 0 is flat out.", least=0, needs=_REPLAY, is_setting=False),
    ] = 0.0
    start: Annotated[
        datetime | None,
        Option("--start", "TIME", "Replay from this MJD or ISO time (UTC).", needs=_REPLAY, is_setting=False),
    ] = None
    end: Annotated[
        datetime | None, Option("--end", "TIME", "Replay up to this time.", needs=_REPLAY, is_setting=False)
    ] = None


@dataclass(frozen=True)
class Model:
    bundle: Annotated[Path | None, Option("--model", "DIR", "A model bundle.  [default: the shipped one]")] = None


@dataclass(frozen=True)
class Results:
    folder: Annotated[
        Path | None, Option("--out", "DIR", "The result folder. Made if need be; added to if it exists.")
    ] = None
    archive: Annotated[
        Path | None, Option("--archive", "DIR", "The folder that keeps the stream as Parquet parts, to replay.")
    ] = None
    archive_days: Annotated[
        float | None,
        Option("--archive-days", "DAYS", "Prune older parts, but for what sources need.", least=0, needs=_ARCHIVE),
    ] = None
    archive_gb: Annotated[
        float | None,
        Option("--archive-gb", "GB", "Prune the oldest parts likewise beyond this size.", least=0, needs=_ARCHIVE),
    ] = None
    catalogs: Annotated[
        tuple[Path, ...],
        Option(
            "--catalog",
            "FILE",
            "Known pulsars: psrcat.db, psr_catalog.txt or a CSV of discoveries. Repeatable.  "
            "[default: an installed psrcat's or PRESTO's]",
        ),
    ] = ()
    birdies: Annotated[
        tuple[Path, ...], Option("--birdies", "FILE", "Interference to rank down: .birds or .zaplist. Repeatable.")
    ] = ()
    pointings: Annotated[
        Path | None, Option("--pointings", "FILE", "A CSV of observations' true positions: observation, ra, dec.")
    ] = None
    beam_width: Annotated[
        str | None,
        Option(
            "--beam-width",
            "DEG[@MHZ]",
            "The beam's full width at half maximum, such as 0.24 or 14arcmin. With @MHZ it scales with wavelength.  "
            "[default: 0.24@1400]",
            check=parse_beam_width,
        ),
    ] = None


@dataclass(frozen=True)
class Kafka:
    servers: Annotated[
        str | None, Option("--kafka", "HOST:PORT", "The Kafka broker, or several with commas.", check=_check_servers)
    ] = None
    name: Annotated[
        str | None,
        Option(
            "--name",
            "NAME",
            "The prefix of topics and groups.  [default: sifter; for run and replay, one that is DIR's own]",
            check=_check_name,
            needs=_KAFKA,
        ),
    ] = None
    client_file: Annotated[
        Path | None,
        Option("--kafka-config", "FILE", "TLS and SASL settings in TOML, under kafka-python's names.", needs=_KAFKA),
    ] = None
    wait_s: Annotated[float, Option("--wait", "S", "How long to wait for a broker at the start.", least=0)] = 10.0
    partitions: Annotated[
        int, Option("--partitions", "N", "For new topics. As many scorers can work.", least=1, most=1024, needs=_KAFKA)
    ] = 8
    retention_hours: Annotated[
        float, Option("--retention", "HOURS", "How long a new topic keeps candidates.", least=0.1, needs=_KAFKA)
    ] = 72.0
    producer_timeout_s: Annotated[
        float,
        Option(
            "--producer-timeout",
            "S",
            "Judge what a producer has left once it is silent so long.",
            least=1,
            needs=_KAFKA,
        ),
    ] = 60.0

    @property
    def prefix(self) -> str:
        return self.name or "sifter"


@dataclass(frozen=True)
class Team:
    ranks: Annotated[int, Option("--ranks", "N", "MPI ranks, the dispatcher included.", least=1, needs=_KAFKA)] = 1
    group_size: Annotated[int, Option("--group-size", "N", "Ranks that share one window.", least=1, needs=_KAFKA)] = 2
    scorers: Annotated[int, Option("--scorers", "N", "Scoring services to start.", least=1, needs=_KAFKA)] = 1


@dataclass(frozen=True)
class Metrics:
    enabled: Annotated[
        bool | None,
        Option("--metrics/--no-metrics", None, "Serve /metrics and /health.  [default: with --watch or --kafka]"),
    ] = None
    host: Annotated[str, Option("--metrics-host", "ADDRESS", "Where to listen. There is no password.")] = "127.0.0.1"
    port: Annotated[
        int | None,
        Option("--metrics-port", "N", "0 is any.  [default: the service's own, or any if taken]", least=0, most=65535),
    ] = None
    file: Annotated[
        Path | None,
        Option(
            "--metrics-file",
            "FILE",
            "Write that address here, for Prometheus.  [default: in --out's targets]",
            is_setting=False,
        ),
    ] = None
    stuck_after_s: Annotated[
        float, Option("--stuck-after", "S", "/health fails when work stands still so long.", least=1)
    ] = 120.0

    @property
    def is_requested(self) -> bool:
        """Whether the user has asked for metrics. Giving a port or a file for them is asking too."""
        if self.enabled is None:
            return self.port is not None or self.file is not None
        return self.enabled


@dataclass(frozen=True)
class Log:
    format: Annotated[LogFormat, Option("--log-format", None, "One line an event, either way.")] = LogFormat.TEXT
    level: Annotated[LogLevel, Option("--log-level", None, "The least that is logged.")] = LogLevel.INFO


@dataclass(frozen=True)
class Status:
    services: Annotated[
        tuple[str, ...], Option("--service", "HOST:PORT", "A service that has no file in DIR/targets. Repeatable.")
    ] = ()


@dataclass(frozen=True)
class RunSpec:
    """Making one checks every value, so the code that is given one need not."""

    input: Input = field(default_factory=Input)
    watch: Watch = field(default_factory=Watch)
    replay: Replay = field(default_factory=Replay)
    model: Model = field(default_factory=Model)
    results: Results = field(default_factory=Results)
    kafka: Kafka = field(default_factory=Kafka)
    team: Team = field(default_factory=Team)
    metrics: Metrics = field(default_factory=Metrics)
    log: Log = field(default_factory=Log)
    status: Status = field(default_factory=Status)

    def __post_init__(self) -> None:
        for key, option in OPTIONS.items():
            option.validate(self[key], option.name)
        if not self.replay.enabled:
            return
        if self.watch.enabled or len(self.input.paths) != 1:
            raise UsageError("--replay takes one archive, and no --watch")
        if self.results.archive and os.path.realpath(self.results.archive) == os.path.realpath(self.input.paths[0]):
            raise UsageError("--archive must be another folder than the one that is replayed")

    def __getitem__(self, key: str) -> Any:
        return attrgetter(key)(self)

    def changed(self, values: Mapping[str, object]) -> "RunSpec":
        """A copy with other values for these keys."""
        sections: dict[str, Any] = {}
        for key, value in values.items():
            section, name = key.split(".")
            sections[section] = replace(sections.get(section, self[section]), **{name: value})
        return replace(self, **sections)

    @property
    def out(self) -> Path:
        """The result folder, for the commands that require one."""
        assert self.results.folder
        return self.results.folder

    @property
    def is_plain(self) -> bool:
        """Whether this is an embedded run on a finite set of files, with no archive to write."""
        return not (self.watch.enabled or self.replay.enabled or self.results.archive or self.kafka.servers)

    @property
    def replayed_archive(self) -> Path | None:
        return Path(self.input.paths[0]) if self.replay.enabled else None


OPTIONS = options_of(RunSpec)
