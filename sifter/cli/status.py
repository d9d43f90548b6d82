"""`sifter status`."""

import json
import time
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from sifter.cli.options import is_typed, takes_spec
from sifter.spec.run import RunSpec

_UNITS_S = {"days": 86400, "h": 3600, "min": 60}
_FULLY_BUSY = 0.9


@takes_spec
def status(
    spec: RunSpec,
    context: typer.Context,
    as_json: Annotated[bool, typer.Option("--json", help="For scripts.")] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with 1 if a service is down or stuck, or anything is lost or damaged.")
    ] = False,
    night: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="Verdicts and beams of this night: its evening as YYYY-MM-DD, or last."),
    ] = None,
    accept_losses: Annotated[
        bool, typer.Option("--accept-losses", help="The files lost so far stay in the books, but are no problem.")
    ] = False,
) -> None:
    """Show the books, and whether the services keep up, during a run or after it."""
    folder, service = spec.results.folder, spec.status.services
    if is_typed(context, "status.services") and not is_typed(context, "results.folder"):
        folder = None  # The user has asked about those services, and not about the folder in the settings.
    if not folder and not service:
        raise typer.BadParameter("give a result folder, or --service")
    if not folder and (accept_losses or night is not None):
        raise typer.BadParameter("--night and --accept-losses need a result folder")
    from sifter.monitoring.probe import probe_all

    if folder and accept_losses:
        _accept_losses(folder)
    store = _read_store(folder, night) if folder else None
    services = probe_all(folder, service)
    problems = [f"{s['name']} is {s['state']}: {s['fault']}" for s in services if s["fault"]]
    problems += store.pop("problems") if store else []
    if as_json:
        print(json.dumps({"ok": not problems, "problems": problems, "store": store, "services": services}, indent=2))
    else:
        if folder and store:
            _print_store(folder, store)
        _print_services(services)
        for problem in problems:
            print(f"PROBLEM: {problem}")
    if check and problems:
        raise typer.Exit(1)


def _accept_losses(folder: Path) -> None:
    from sifter.store.books import accept_losses
    from sifter.store.database import connect

    with connect(folder) as connection:
        accept_losses(connection, folder)


def _read_store(folder: Path, night: str | None) -> dict[str, Any]:
    from sifter.monitoring.categories import cause_of
    from sifter.store.overview import overview

    found = overview(folder, night)
    verdicts, causes = found.verdicts, Counter[str]()
    for reason, count in found.reasons.items():
        causes[cause_of(reason)] += count
    return {
        "model": found.model,
        "earlier_verdicts": found.earlier_verdicts,
        "books": found.books._asdict(),
        "balanced": found.books.balances,
        "last_read_s": found.last_read_s,
        "night": found.night,
        "verdicts": {"accept": verdicts.accept, "review": verdicts.review, "reject": verdicts.reject},
        "compared": verdicts.compared,
        "disagreements": verdicts.disagreements,
        "quarantine": dict(causes.most_common()),
        "beams": [beam._asdict() for beam in verdicts.beams],
        "sensitivity": [beam._asdict() for beam in found.sensitivity],
        "tables": [table._asdict() for table in found.tables],
        "problems": found.problems,
    }


def _print_store(folder: Path, store: dict[str, Any]) -> None:
    from sifter.cli.display import describe_earlier_verdicts

    books = store["books"]
    verdicts = books["accept"] + books["review"] + books["reject"]
    print(
        f"{books['seen']:,} files seen {'=' if store['balanced'] else 'BUT'} {verdicts:,} verdicts + "
        f"{books['duplicates']:,} duplicates + {books['quarantined']:,} quarantined + {books['in_flight']:,} in flight"
        f" + {books['lost']:,} lost"
    )
    shown, of_night = store["verdicts"], f" in the night of {store['night']}" if store["night"] else ""
    print(f"Verdicts:    {shown['accept']:,} accept, {shown['review']:,} review, {shown['reject']:,} reject{of_night}")
    if store["compared"]:
        disputed, compared = store["disagreements"], store["compared"]
        among = f" of the newest {compared:,}" if compared < sum(shown.values()) else ""
        print(f"Branches:    disagree on {disputed:,}{among} ({disputed / compared:.1%})")
    if store["quarantine"]:
        print("Quarantine: ", ", ".join(f"{n:,} {cause.replace('_', ' ')}" for cause, n in store["quarantine"].items()))
    if store["last_read_s"]:
        print(f"Last file:   read at {time.strftime('%Y-%m-%d %H:%M:%S', time.gmtime(store['last_read_s']))} UTC")
    if store["sensitivity"]:
        print(f"Sensitivity: {_describe_sensitivity(store['sensitivity'])}")
    print("Tables:     ", "; ".join(map(_describe_table, store["tables"])))
    print(f"Model:       {store['model'] or 'none yet'}")
    if store["earlier_verdicts"]:
        print(f"Earlier:     {describe_earlier_verdicts(folder, store['earlier_verdicts'], store['model'])}")
    _print_beams(store["beams"], store["sensitivity"])


def _describe_sensitivity(beams: list[dict[str, Any]]) -> str:
    recovered, shadows = (sum(beam[name] for beam in beams) for name in ("recovered", "shadows"))
    return f"{recovered:,} of {shadows:,} simulated pulsars recovered ({recovered / shadows:.0%})"


def _describe_table(table: dict[str, Any]) -> str:
    age_s = table["age_s"]
    if age_s is None:
        return f"{table['name']} not written yet"
    unit, unit_s = next((pair for pair in _UNITS_S.items() if age_s >= 2 * pair[1]), ("s", 1))
    return f"{table['name']} {age_s / unit_s:.0f} {unit} old, {'STALE' if table['is_stale'] else 'current'}"


def _print_beams(beams: list[dict[str, Any]], sensitivity: list[dict[str, Any]]) -> None:
    recovered = {beam["beam"]: f"{beam['recovered']}/{beam['shadows']}" for beam in sensitivity}
    head, a_line = "beam  verdicts accepted" + " recovered" * bool(recovered), 3 if recovered else 4
    cells = [
        f"{'?' if b['beam'] is None else b['beam']:>4}{b['candidates']:>10,}{b['accepts'] / b['candidates']:>9.1%}"
        + (f"{recovered.get(b['beam'], '-'):>10}" if recovered else "")
        for b in beams
    ]
    if cells:
        print("\n" + " | ".join([head] * min(len(cells), a_line)))
    for first in range(0, len(cells), a_line):
        print(" | ".join(cells[first : first + a_line]))
    print()


def _print_services(services: list[dict[str, Any]]) -> None:
    if not services:
        print("No service has announced itself in this folder.")
        return
    width = max(len("service"), *(len(service["name"]) for service in services)) + 2
    print(f"{'service':<{width}}state     stage            in         out    held     lag   out/s  busy  last work")
    shares: dict[str, float] = {}
    for service in services:
        head = f"{service['name']:<{width}}{service['state']:<10}"
        if not service["stages"]:
            print(head.rstrip())
        for name, stage in service["stages"].items():
            shares[name] = max(stage["busy_share"], shares.get(name, 0))
            ago = "none" if stage["since_progress_s"] is None else f"{stage['since_progress_s']:,.0f} s ago"
            print(
                f"{head}{name:<8}{stage['in']:>11,}{stage['out']:>12,}{stage['held']:>8,}{stage['lag']:>8,}"
                f"{stage['out_per_s']:>8.1f}{stage['busy_share']:>6.0%}  {ago}"
            )
    if any(shares.values()):
        busiest = max(shares, key=shares.__getitem__)
        verdict = "it is the bottleneck" if shares[busiest] >= _FULLY_BUSY else "it has time to spare"
        print(f"\nThe busiest stage is {busiest}, at {shares[busiest]:.0%}: {verdict}.")
    for service in services:
        if service["latency_s"] is not None:
            print(f"The last unit took {service['latency_s']:,.1f} s from file to verdict (median).")
