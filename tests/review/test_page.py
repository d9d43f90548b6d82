"""What the page shows, in a real browser."""

from playwright.sync_api import expect
from review.browsing import add_like, id_of, lists, press, saved, shows
from review.hostile import HOSTILE_NAMES, HOSTILE_TEXT
from sources.handmade import add_to_store

from driving import give_knowledge
from sifter import sift
from sifter.store.database import connect
from support import sifter

# The elements in sight whose text is cut short. A row's file name may be: the title gives it whole.
CUT = """() => [...document.querySelectorAll("#title *, #facts dd, .row, .row .tag, .row .tags, .member, #keys button")]
    .filter((it) => it.scrollWidth > it.clientWidth + 1 && it.clientWidth).map((it) => it.textContent)"""
INKED = "c => c.getContext('2d').getImageData(0, 0, c.width, c.height).data.filter(Boolean).length"
# Every number that a canvas draws, with its box.
NOTE_TICKS = """window.ticks = [];
    const {fillText, reset} = CanvasRenderingContext2D.prototype;
    CanvasRenderingContext2D.prototype.reset = function () {
        ticks = ticks.filter(({canvas}) => canvas !== this.canvas.id);
        reset.call(this);
    };
    CanvasRenderingContext2D.prototype.fillText = function (text, x, y, ...rest) {
        const m = this.measureText(text);
        if (!isNaN(text || NaN)) ticks.push({canvas: this.canvas.id, text, left: x - m.actualBoundingBoxLeft,
            right: x + m.actualBoundingBoxRight, top: y - m.actualBoundingBoxAscent,
            bottom: y + m.actualBoundingBoxDescent});
        fillText.call(this, text, x, y, ...rest);
    };"""
OVERLAPS = """() => ticks.flatMap((a, i) => ticks.slice(0, i).filter((b) => a.canvas === b.canvas
    && a.left < b.right + 2 && b.left < a.right + 2 && a.top < b.bottom && b.top < a.bottom).map((b) => [a, b]))"""


def test_a_key_shows_the_files_own_fold_with_its_own_numbers(visit, refined_folder, tmp_path):
    page, _ = visit(refined_folder)
    facts, title = page.locator("#facts"), page.locator("#title")

    def plot():
        return page.locator("#fold").evaluate("canvas => canvas.toDataURL()")

    expect(facts).to_contain_text("91.23 ± 0.46 pc/cm³")
    for words in ("Acceleration -12.3 ± 1.2 m/s²", "Masked 12.5%", "Folded at 3 times", "File's DM 85.84"):
        expect(page.locator("#refinement")).to_contain_text(words)
    refined = plot()
    page.keyboard.press("f")
    expect(title).to_contain_text("as filed")
    expect(facts).to_contain_text("85.84 pc/cm³")
    assert plot() != refined
    page.keyboard.press("f")
    expect(facts).to_contain_text("91.23")
    assert plot() == refined

    page.keyboard.press("f")
    page.keyboard.press("d")  # The next candidate is shown as it was judged.
    shows(page, "series.pfd")
    expect(title).to_contain_text("time series")
    expect(title).not_to_contain_text("as filed")
    (tmp_path / "series.pfd").unlink()
    page.keyboard.press("f")
    expect(page.locator("#error")).to_contain_text("series.pfd has moved or changed")
    expect(title).not_to_contain_text("as filed")


def test_an_empty_store_says_so_and_fills_as_the_night_runs(visit, tmp_path, records):
    with connect(tmp_path, write=True):
        page, _ = visit(tmp_path)
    expect(page.locator("#empty")).to_contain_text("No candidates yet")
    page.keyboard.type("idsz")
    expect(page.locator("#saved")).to_contain_text("Nothing to undo")
    for tab in ("clusters", "audit", "queue"):
        page.click(f"button[data-tab={tab}]")
        expect(page.locator("body")).to_have_attribute("data-tab", tab)
    expect(page.locator("#error")).to_be_hidden()
    add_to_store(tmp_path, records[:1], "accept", ["/night/first.pfd"])
    shows(page, "first.pfd")
    assert page.eval_on_selector("#fold", INKED) > 100_000


def test_hostile_names_stay_text(visit, hostile_folder):
    page, _ = visit(hostile_folder)
    shows(page, HOSTILE_NAMES[0])
    page.select_option("[name=status]", "all")
    page.fill("#note", HOSTILE_TEXT)
    page.keyboard.press("Enter")
    expect(page.locator("#notes")).to_contain_text(HOSTILE_TEXT)
    for name in (HOSTILE_NAMES[1], "$(touch made) $\\frac{$ \\x1b[2J\\n=1+1.pfd", "caf\\xe9 脉.pfd", HOSTILE_NAMES[4]):
        page.keyboard.press("u")
        shows(page, name)
    expect(page.locator("#facts")).to_contain_text(HOSTILE_TEXT)
    expect(page.locator("#details")).to_contain_text(HOSTILE_TEXT)
    assert page.locator("main img, main script").count() == 0
    assert page.title().startswith("hostile")
    assert len(saved(page, hostile_folder)) == 4


def test_nothing_is_cut_and_the_plot_and_buttons_are_in_view_together_at_any_width(visit, folder, records):
    name = "drift_2023-02-25_pointing0171-M07_0000485_DM158.60_Z300_ACCEL_Cand_12.pfd"
    add_like(folder, records[3], name, snr=300, period_s=0.125, dm=90, ra_deg=160.2)
    (folder / "known.csv").write_text("name,period_s,dm,ra_deg,dec_deg\nJ104012-200015A,0.250000,90,160,-20\n")
    give_knowledge(folder, [folder / "known.csv"])
    page, _ = visit(folder, "#status=all", script=NOTE_TICKS)
    page.click(f".row[title='{name}']")
    shows(page, name)
    expect(page.locator(".row[aria-selected=true] .tag")).to_have_text(["J104012-200015A", "P×1/2"])  # noqa: RUF001
    for width, height in ((390, 844), (800, 1100), (1366, 657), (1920, 1080)):
        page.set_viewport_size({"width": width, "height": height})
        page.evaluate("scrollTo(0, 0)")
        page.wait_for_function("() => fold.width === fold.clientWidth")
        assert page.evaluate("document.documentElement.scrollWidth") == width
        for part in ("#fold", "#keys"):
            expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
        assert page.evaluate(CUT) == []
        assert page.evaluate("ticks.length") > 20
        assert page.evaluate(OVERLAPS) == []


def test_members_show_their_periods_scroll_into_view_and_have_their_own_catalogue_match(visit, folder, records):
    for number in range(14):
        add_like(folder, records[6], f"again{number}.pfd", snr=30 - number)
    add_like(folder, records[6], "half.pfd", snr=9, period_s=0.125, dm=90.5)
    page, _ = visit(folder, "#status=known", size=(1366, 657))
    shows(page, "known.pfd")
    expect(page.locator("#details")).to_contain_text("period ratio 1/1")
    press(page, "w", "half.pfd")
    expect(page.locator(".member[aria-current=true]")).to_be_in_viewport(ratio=0.9)
    expect(page.locator(".member[aria-current=true]")).to_contain_text("125.000")
    expect(page.locator("#details")).to_contain_text("period ratio 1/2")
    expect(page.locator("#details")).not_to_contain_text("period ratio 1/1")


def test_a_source_comes_with_what_a_discovery_needs(visit, folder):
    page, _ = visit(folder)
    expect(page.locator("#discovery")).to_contain_text("Galactic l = ")
    with page.expect_download() as download:
        page.click("#discovery a")
    assert download.value.suggested_filename.endswith(".par")
    assert "F0" in download.value.path().read_text()


def test_a_binary_has_its_period_against_time(visit, real_data, tmp_path):
    sift(sorted(real_data.glob("psrfits/made/pulsarx/mk_*/*_cfbf00000_00004.ar")), tmp_path, workers=1)
    page, _ = visit(tmp_path)
    expect(page.locator("#discovery")).to_contain_text("Binary likely")
    plot = page.get_by_role("img", name="Period against time, 2 points")
    assert plot.evaluate(INKED) > 1000


def test_the_scatter_plot_takes_a_slip_for_a_click_and_its_edge_for_no_limit(visit, folder):
    page, _ = visit(folder)
    shows(page, "first.pfd")
    box = page.locator("#scatter").bounding_box()

    def drag(start, end):
        page.mouse.move(box["x"] + start[0], box["y"] + start[1])
        page.mouse.down()
        page.mouse.move(box["x"] + end[0], box["y"] + end[1])
        page.mouse.up()

    drag((288, 53), (297, 56))
    shows(page, "third.pfd")
    drag((60, 12), (90, 40))  # This box is empty.
    lists(page, "first", "second", "third", "doubtful", "mains")
    drag((140, 130), (-8, -200))
    lists(page, "second")
    limits = {name: page.input_value(f"[name={name}]") for name in ("period_from", "period_to", "dm_from", "dm_to")}
    assert limits["period_from"] == limits["dm_to"] == ""
    assert 5.2 < float(limits["period_to"]) < 20 and 0 < float(limits["dm_from"]) < 8


def test_a_folder_whose_files_are_all_in_quarantine_says_so_and_search_says_why(visit, tmp_path):
    (tmp_path / "broken.pfd").write_bytes(b"not a fold")
    sifter("run", tmp_path / "broken.pfd", "--out", tmp_path / "out", "--workers", 1, status=3)
    page, _ = visit(tmp_path / "out")
    expect(page.locator("#empty")).to_contain_text("1 file went into quarantine")
    page.fill("#text", "BROKEN")
    expect(page.locator("#empty")).to_contain_text("In quarantine: broken.pfd: ")


def test_a_source_shows_its_history_and_a_confirmation_on_another_night_stands_out(visit, folder, records):
    add_like(folder, records[2], "second_refolded.pfd", snr=25)
    add_like(folder, records[2], "second_later.pfd", snr=15, mjd=60010.6, beam=7)
    page, _ = visit(folder, f"#id={id_of(folder, 'second')}")
    history = page.locator("#history")
    expect(history).to_contain_text("2 independent detections, on 2 nights, in 2 beams.")
    expect(history).to_contain_text("First seen 2023-02-25 02:40 UTCLast seen 2023-03-07 14:24 UTC")
    expect(history.locator("li")).to_have_text(["2023-02-24 · beam 3 S/N 30.0", "2023-03-07 · beam 7 S/N 15.0"])
    expect(page.locator("#rows .row:has(.confirmed)")).to_have_attribute("title", "second.pfd")
    history.locator("button").click()
    shows(page, "second_later.pfd")
