import typer

from sifter.cli import app

GROUP = typer.main.get_command(app)


def parse(command, *arguments):
    """A command line's parameters, by the real parser and with the settings applied. Nothing is run."""
    root = GROUP.make_context("sifter", [command])
    return GROUP.commands[command].make_context(command, list(map(str, arguments)), parent=root).params
