"""The monitoring tools, and ways to read what a service tells them."""

import json
import shutil
import subprocess
from contextlib import closing
from http.client import HTTPConnection

import pytest
from prometheus_client.parser import text_string_to_metric_families

from support import ROOT

DEPLOY = ROOT / "deploy"


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed; .ci/run installs it")


def tool(name, *arguments, status=0, **options):
    done = subprocess.run([program(name), *arguments], capture_output=True, text=True, timeout=180, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def get(address, path):
    with closing(HTTPConnection(address, timeout=60)) as connection:
        connection.request("GET", path)
        answer = connection.getresponse()
        return answer.status, answer.read().decode()


def total(text, name, **labels):
    """The sum of a metric's samples that have these labels."""
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def panels():
    return [
        p for path in sorted(DEPLOY.glob("grafana/dashboards/*.json")) for p in json.loads(path.read_text())["panels"]
    ]


def deliver(files, folder):
    """Each appears whole, as a search's output should."""
    for file in files:
        shutil.copy(file, folder / "partial")
        (folder / "partial").rename(folder / file.name)
