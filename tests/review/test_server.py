import json
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect
from review.browsing import add_like, id_of
from sources.handmade import add_to_store

from driving import give_knowledge
from sifter.base.errors import SifterError
from sifter.formats.files import Reader
from sifter.reduction.record import SCALARS, reduce
from sifter.review.access import Access
from sifter.review.server import create_app, listen
from sifter.store.database import connect
from sifter.store.reviews import has_labels
from sifter.store.sources import update_sources
from sifter.store.splits import set_apart
from support import COMMAND, SYNTHETIC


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


def found(client, text):
    return [row["name"].removesuffix(".pfd") for row in client.get("/api/search", params={"text": text}).json()["rows"]]


def test_search_goes_by_file_path_id_either_name_and_period(client, folder, records):
    psrcat = "PSRB B1038-19\nPSRJ J1040-2000\nRAJ 10:40:00\nDECJ -20:00:00\nP0 0.50000000\nDM 90\n@---\n"
    (folder / "psrcat.db").write_text(psrcat)
    give_knowledge(folder, [folder / "psrcat.db"])
    sources(client)
    add_like(folder, records[7], "Late_50%.pfd", "reject", period_s=1.2345678)
    reject, member = id_of(folder, "noise4"), id_of(folder, "first_again")
    expected = {
        ("noise4", " NOISE4.pfd ", "'/night/noise4.pfd'", "/elsewhere/noise4.pfd", reject, reject[:7]): ["noise4"],
        ("185", "185.0 ms", "0.185", "0,185 s", "P=185", "5.405 Hz"): ["noise4"],
        ("J1040-2000", "psr j1040", "B1038-19", "1038\N{MINUS SIGN}19", "250", "500 ms"): ["known"],
        ("late_50%", "%", "1234.5", "1234.57"): ["Late_50%"],
        ("first", f"S{member[:12]}"): ["first", "first_again"],
        ("187 ms", "n_ise", "' OR 1=1 --", "\0", ""): [],
    }
    for texts, names in expected.items():
        assert {text: found(client, text) for text in texts} == dict.fromkeys(texts, names)


def test_a_source_is_found_by_each_id_that_it_has_had_even_without_its_founder(client, folder, records):
    def regrouped(apart):
        set_apart(folder, "ada", id_of(folder, "first"), apart)
        with connect(folder, write=True) as connection:
            update_sources(connection, folder)
        return {name.removesuffix(".pfd"): source["key"] for name, source in sources(client).items()}

    def led_to(key):
        return client.get(f"/api/candidates/{key}").json()["name"].removesuffix(".pfd"), found(client, key)[0]

    add_like(folder, records[0], "first_too.pfd", snr=30)
    whole, parted = regrouped(apart=False), regrouped(apart=True)
    assert parted["first_too"] == whole["first"] != parted["first"]
    assert [led_to(parted[name]) for name in ("first", "first_too")] == [("first",) * 2, ("first_too",) * 2]
    assert regrouped(apart=False) == whole
    assert led_to(parted["first"]) == led_to(whole["first"]) == ("first", "first")


def test_a_whole_name_is_found_among_more_matches_than_are_listed_and_the_audit_has_no_end(client, folder, records):
    rows = records[[8] * 5200]
    rows["period_s"] = rows["period_topo_s"] = rows["period_bary_s"] = np.geomspace(1.1, 9, len(rows))
    paths = [f"/night/{number}1.pfd" for number in range(len(rows) - 1)]
    add_to_store(folder, rows, "reject", [*paths, "/night/1.pfd"])
    results = client.get("/api/search", params={"text": "1.pfd"}).json()
    assert (results["rows"][0]["name"], results["whole"]) == ("1.pfd", False)
    first = [row["id"] for row in client.get("/api/audit", params={"size": 5000}).json()]
    rest = [row["id"] for row in client.get("/api/audit", params={"size": 5000, "after": first[-1]}).json()]
    assert len({*first, *rest}) == 5205


def test_a_large_nights_audit_is_the_same_sample(client, folder, records, monkeypatch):
    add_like(folder, records[7], "later.pfd", "reject", mjd=60010.6)
    sample = client.get("/api/audit", params={"night": "2023-02-25"}).json()
    monkeypatch.setattr("sifter.store.candidates._LARGE_NIGHT", 2)
    assert client.get("/api/audit", params={"night": "2023-02-25"}).json() == sample
    assert sorted(row["name"] for row in sample) == [f"noise{number}.pfd" for number in range(5)]


def test_search_says_when_there_is_no_room_for_its_index(folder, monkeypatch):
    monkeypatch.setattr("tempfile.TemporaryFile", lambda: open("/dev/full", "r+b", buffering=0))  # noqa: SIM115
    client = TestClient(create_app(folder, "ada", Access.for_host("127.0.0.1")), base_url="http://127.0.0.1")
    assert "No space left on device. Set TMPDIR" in client.get("/api/search?text=noise").json()["detail"]


def test_at_dm_0_the_dm_curve_is_drawn_from_the_sub_bands_and_peaks_where_they_say(client, folder, records):
    record = records[3].copy()
    low_mhz, high_mhz = record["centre_mhz"] + np.array([-0.5, 0.5]) * record["bandwidth_mhz"]
    turns = 4148.8 * 200 * np.linspace(low_mhz, high_mhz, 64)[:, None] ** -2.0 / record["period_s"]
    record["planes"][1] = 80 + 100 * np.exp(30 * (np.cos(2 * np.pi * (np.arange(64) / 64 - turns)) - 1))
    curve = client.get(f"/api/candidates/{add_like(folder, record, 'zero.pfd', dm=0)}").json()["panels"]["dm_curve"]
    assert np.linspace(*curve["x"], len(curve["values"]))[np.argmax(curve["values"])] == pytest.approx(200, abs=15)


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


def need_namespaces():
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.run(["unshare", "-rmn", "true"]).returncode:
        pytest.skip("needs unshare and ip, and the right to make namespaces")


# Given the server's link, this prints the status of each request, and the labels that the server then has.
VISITOR = """import json, sys, httpx
with httpx.Client(base_url=sys.argv[1].partition("?")[0], follow_redirects=True, trust_env=False, timeout=60) as client:
    answers = [client.get("api/queue"), client.get(sys.argv[1])]
    answers.append(client.post("api/labels", json={"reviewer": "bo", "candidate": sys.argv[2], "label": "T1_CAND"}))
    print(json.dumps([[answer.status_code for answer in answers], client.get("api/reviews").json()["labels"]]))"""


def test_the_link_of_host_works_from_another_network_namespace(folder):
    """Both ends are in namespaces of their own, joined by one virtual cable and to nothing else."""
    need_namespaces()
    holding = ["unshare", "-rn", "sh", "-c", "echo; exec cat"]
    with ExitStack() as stack:

        def start(*command):
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process, process.stdout.readline()

        def inside(process):
            return "nsenter", "-t", str(process.pid), "-U", "-n", "--preserve-credentials"

        here, _ = start(*holding)
        there, _ = start(*inside(here), "unshare", "-n", *holding[2:])
        subprocess.run([*inside(here), *f"ip link add here type veth peer there netns {there.pid}".split()], check=True)
        for process, end, address in ((here, "here", "192.0.2.1"), (there, "there", "192.0.2.2")):
            for command in (f"ip address add {address}/30 dev {end}", f"ip link set {end} up"):
                subprocess.run([*inside(process), *command.split()], check=True)
        server, line = start(*inside(here), *COMMAND, "review", folder, "--host", "192.0.2.1", "--no-browser")
        visiting = [*inside(there), sys.executable, "-c", VISITOR, line.split()[-1], id_of(folder, "third")]
        statuses, labels = json.loads(subprocess.run(visiting, check=True, stdout=subprocess.PIPE).stdout)
        server.send_signal(signal.SIGINT)
        assert server.wait(60) == 0
    assert (statuses, [label[2:4] for label in labels]) == ([401, 200, 200], [["bo", "T1_CAND"]])


def test_a_released_folder_on_a_read_only_mount_shows_its_labels_and_says_why_it_takes_none(browser, tmp_path):
    need_namespaces()
    folder = shutil.copytree(SYNTHETIC.parent / "released" / "1" / "results", tmp_path / "results")
    mounting = ["unshare", "-rm", "sh", "-c", 'mount --bind -o ro "$0" "$0" && exec "$@"', folder]
    command = [*mounting, *COMMAND, "review", folder, "--port", "0", "--no-browser", "--night", "last"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, browser.new_page() as page:
        try:
            url = server.stdout.readline().split()[-1]
            page.goto(url)
            expect(page.locator("#read-only")).to_contain_text("This folder is read-only")
            expect(page.locator("#rows .other, #rows .label").first).to_be_visible()
            expect(page.locator("#title h2")).to_be_visible()
            expect(page.locator("[name=night]")).not_to_have_value("")
            page.keyboard.press("i")
            expect(page.locator("#refused")).to_have_text("Ignored: this folder is read-only.")
            label = {"reviewer": "bo", "candidate": page.get_attribute("body", "data-shown"), "label": "RFI"}
            answer = page.request.post(f"{url}api/labels", data=label)
            assert answer.json()["detail"].endswith("is read-only, so nothing can be saved in it")
            expect(page.locator("#error")).to_be_hidden()
        finally:
            server.terminate()
