import socket
import time

import numpy as np
import pytest
from fastapi.testclient import TestClient
from sources.handmade import add_to_store

from sifter.base.errors import SifterError
from sifter.formats.files import Reader
from sifter.reduction.record import SCALARS, reduce
from sifter.review.access import Access
from sifter.review.server import create_app, listen
from sifter.store.reviews import has_labels
from support import SYNTHETIC


def sources(client):
    """By file name, once the queue is up to date."""
    deadline = time.monotonic() + 120
    while (queue := client.get("/api/queue").json())["behind"]:
        assert time.monotonic() < deadline
    return {source["name"]: source for source in queue["sources"]}


def test_the_queue_is_best_first_with_interference_and_known_pulsars_last(client):
    assert [(name, source["status"], source["members"]) for name, source in sources(client).items()] == [
        ("first.pfd", "new", 2),
        ("second.pfd", "new", 1),
        ("third.pfd", "new", 1),
        ("doubtful.pfd", "new", 1),
        ("mains.pfd", "interference", 1),
        ("known.pfd", "known", 1),
    ]


def test_the_queue_follows_a_night_that_is_still_running(client, folder, records):
    assert "late.pfd" not in sources(client)
    late = records[[2]]
    late["ra_deg"] = 300
    add_to_store(folder, late, "accept", ["/night/late.pfd"])
    assert "late.pfd" in sources(client)


def test_a_rejects_planes_are_read_again_only_from_the_file_that_was_judged(client, folder, tmp_path):
    (path := tmp_path / "noise.pfd").write_bytes((SYNTHETIC / "noise.pfd").read_bytes())
    identity, fold = Reader().read(str(path))
    add_to_store(folder, reduce(fold), "reject", [path], [identity])
    assert client.get(f"/api/candidates/{identity}").json()["panels"]["time_phase"]
    path.write_bytes((SYNTHETIC / "pulsar.pfd").read_bytes())
    shown = client.get(f"/api/candidates/{identity}").json()
    assert (shown["panels"]["time_phase"], len(shown["panels"]["profile"]["values"])) == (None, 128)
    assert "moved or changed" in shown["missing"]


def test_a_row_of_a_feature_table_is_listed_and_explained_without_a_plot(client, folder, records):
    row = records[[0]]
    for name in SCALARS:
        row[name] = np.nan
    (identity,) = add_to_store(folder, row, "accept", ["/night/table.csv#1"])
    assert sources(client)["table.csv#1"]["period_s"] is None
    assert "no fold" in client.get(f"/api/candidates/{identity}").json()["missing"]


def test_the_audit_holds_only_rejects_and_the_fused_space_sets_the_passed_apart(client):
    sources(client)
    assert [row["verdict"] for row in client.get("/api/audit?size=3").json()] == ["reject"] * 3
    points = client.get("/api/space").json()
    passed, rejected = ([p["x"] for p in points if (p["verdict"] == "reject") == side] for side in (False, True))
    assert np.mean(passed) > np.mean(rejected)
    assert any(point["outlier"] for point in points)
    assert len(client.get("/api/space", params={"around": points[0]["id"]}).json()) == 12


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example:8642"},
        {"Host": "localhost.other.example"},
        {"Host": "other.example@localhost"},
        {"Host": "localhost:port"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:9999"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_hosts_and_origins_are_refused(client, folder, headers):
    label = {"reviewer": "ada", "candidate": sources(client)["first.pfd"]["id"], "label": "RFI"}
    assert client.get("/api/queue", headers=headers).status_code == 403
    assert client.post("/api/labels", json=label, headers=headers).status_code == 403
    assert not has_labels(folder)


def test_a_tunnel_to_another_local_port_works(client):
    assert client.get("/api/queue", headers={"Host": "localhost:9000", "Origin": "http://localhost:9000"}).is_success


@pytest.mark.parametrize(
    "path",
    [
        "/static/..%2Fserver.py",
        "/static/%2e%2e/server.py",
        "/store.sqlite",
        "/api/candidates/..%2Fstore.sqlite",
        "/api/candidates/' OR 1=1",
        "/docs",
    ],
)
def test_no_file_is_served_by_its_path(client, path):
    assert client.get(path).status_code == 404


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"label": "MAYBE"}, 400),
        ({"reviewer": " "}, 400),
        ({"reviewer": "a\nb"}, 400),
        ({"candidate": "0" * 32}, 404),
        ({"reviewer": "a" * 5000}, 413),
    ],
)
def test_a_bad_label_is_refused(client, folder, change, status):
    label = {"reviewer": "ada", "candidate": sources(client)["first.pfd"]["id"], "label": "RFI"}
    assert client.post("/api/labels", json=label | change).status_code == status
    assert not has_labels(folder)


def test_any_address_but_loopback_needs_the_token(folder):
    """The application is called in this process: nothing listens on these addresses."""
    assert [Access.for_host(host).token for host in ("127.0.0.1", "::1", "localhost")] == [None] * 3
    assert all(Access.for_host(host).token for host in ("", "::", "node.example"))
    access = Access.for_host("0.0.0.0")
    client = TestClient(create_app(folder, "ada", access), base_url=f"http://{socket.gethostname()}:8642")
    assert [client.get(path).status_code for path in ("/", "/api/queue", "/?token=wrong", "/?token=é")] == [401] * 4
    opened = client.get(access.url(8642))
    assert (opened.status_code, opened.url.query) == (200, b"")
    assert client.get("/api/queue").is_success
    assert client.get("/api/queue", headers={"Host": "other.example:8642"}).status_code == 403


def test_a_busy_port_is_an_error_only_if_it_was_asked_for():
    with listen("127.0.0.1", 0, or_next=False) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(SifterError, match=f"port {port}: Address already in use"):
            listen("127.0.0.1", port, or_next=False)
        with listen("127.0.0.1", port, or_next=True) as other:
            assert other.getsockname()[1] > port
