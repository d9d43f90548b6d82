"""Helpers that tests share."""

import csv
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
SYNTHETIC = Path(__file__).parent / "data"
COMMAND = [sys.executable, "-m", "sifter"]
# Permissions bind root too once it has no capabilities.
UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []


def sifter(*arguments, status=0, **options):
    """Run the real command and check its exit status."""
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def read_csv(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def verdicts_by_name(folder):
    return {Path(row["path"]).name: row for row in read_csv(folder / "verdicts.csv")}
