"""`sifter review`."""

import os
import sys
from contextlib import suppress
from typing import Annotated

import typer

from sifter.cli.options import BeamWidth, Birdies, Catalogs, Folder, Pointings

_PORT = 8642


def review(
    folder: Folder,
    reviewer: Annotated[str | None, typer.Option(metavar="NAME", help="Whose labels.  [default: your login]")] = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but loopback needs the printed token.")
    ] = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="N", help=f"[default: the first free from {_PORT}]")
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the page, if there is a desktop.")] = True,
    night: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="Begin with this night alone: its evening's date as YYYY-MM-DD, or last."),
    ] = None,
    catalog: Catalogs = None,
    birdies: Birdies = None,
    pointings: Pointings = None,
    beam_width: BeamWidth = None,
) -> None:
    """Review and label DIR's sources in a web page, during a run or after it."""
    import threading
    import webbrowser

    from sifter.review.access import Access
    from sifter.review.server import create_app, listen, serve
    from sifter.store.database import connect
    from sifter.store.knowledge import read_knowledge_files, save_knowledge
    from sifter.store.nights import find_night
    from sifter.store.reviews import reviewer_or_login

    name = reviewer_or_login(reviewer)
    with connect(folder) as connection:
        date = None if night is None else find_night(connection, night).date
        given = catalog or (), birdies or (), pointings, beam_width
        knowledge = read_knowledge_files(folder, *given) if any(given) else {}
    access = Access.for_host(host)
    with listen(host, _PORT if port is None else port, or_next=port is None) as listener, suppress(KeyboardInterrupt):
        save_knowledge(folder, knowledge)
        app = create_app(folder, name, access, date)
        url = access.url(listener.getsockname()[1])
        print(f"Review page: {url}\nLabels are saved as you give them. Stop with Ctrl-C.", flush=True)
        if browser and (sys.platform == "darwin" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}):
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        serve(app, listener)
