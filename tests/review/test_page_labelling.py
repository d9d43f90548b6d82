"""No label is lost or lands on something unseen, whatever the hand or the network does. In a real browser."""

import shutil

from playwright.sync_api import expect
from review.browsing import add_like, id_of, labels_in, lists, press, saved, shows

from sifter.store import reviews

# For each key, the fold that the last frame before it put on the screen.
NOTE_KEYS = """window.pressed = []; const frames = [];
    const note = () => {
        const plot = document.getElementById("fold");
        frames.push([performance.now(), plot?.clientWidth && document.querySelector("#title h2")?.textContent]);
    };
    new MutationObserver(note).observe(document, {subtree: true, attributeFilter: ["data-shown"]});
    addEventListener("keydown", (event) => pressed.push(frames.findLast(([at]) => at <= event.timeStamp)[1]), true);"""


def test_keys_label_move_and_undo_and_a_reload_keeps_it_all(visit, folder):
    page, _ = visit(folder)
    shows(page, "first.pfd")
    expect(page.locator("#keys [data-label=RFI]")).to_have_text("YInterference")
    for key, name in (("s", "first_again"), ("w", "first"), ("i", "second"), ("Y", "third"), ("u", "doubtful")):
        press(page, key, f"{name}.pfd")
    expect(page.locator("#saved")).to_have_text("Saved as Noise: third.pfd.")
    assert saved(page, folder) == {"first": "T1_CAND", "second": "RFI", "third": "NOISE"}

    page.reload()
    shows(page, "doubtful.pfd")
    expect(page.locator("#rows .label")).to_have_text(["Tier 1", "Interference", "Noise"])
    press(page, "z", "third.pfd")
    press(page, "a", "second.pfd")
    page.keyboard.press("r")
    expect(page.locator("#rows .label")).to_have_text(["Tier 1"])
    assert saved(page, folder) == {"first": "T1_CAND"}


def test_a_label_on_a_member_is_that_members_and_the_page_shows_which(visit, folder):
    page, _ = visit(folder)
    shows(page, "first.pfd")
    press(page, "s", "first_again.pfd")
    press(page, "u", "first.pfd")  # The source is still open, so its best member comes up.
    expect(page.locator("#saved")).to_contain_text("this member alone")
    expect(page.locator("#summary")).to_contain_text("0 of 5")
    press(page, "i", "second.pfd")
    press(page, "a", "first.pfd")
    press(page, "s", "first_again.pfd")
    press(page, "y", "second.pfd")
    expect(page.locator("#saved")).to_contain_text("The source stays Tier 1, by your label on first.pfd")
    press(page, "a", "first.pfd")
    expect(page.locator("#members .label")).to_have_text(["Tier 1", "Interference"])
    expect(page.locator("#rows .label")).to_have_text(["Tier 1"])
    assert saved(page, folder) == {"first": "T1_CAND", "first_again": "RFI"}


def test_a_brighter_member_that_arrives_is_pointed_to_and_not_dismissed_unseen(visit, folder, records):
    page, _ = visit(folder, f"#id={id_of(folder, 'second')}")
    shows(page, "second.pfd")
    add_like(folder, records[2], "brighter.pfd", snr=99)
    expect(page.locator("#notice")).to_contain_text("A better member")
    shows(page, "second.pfd")
    press(page, "u", "brighter.pfd")
    assert saved(page, folder) == {"second": "NOISE"}
    assert [label.whole_source for label in labels_in(folder)] == [0]
    expect(page.locator("#summary")).to_contain_text("0 of 5")


def test_fast_keys_on_a_slow_link_label_only_what_was_on_the_screen(visit, long_folder):
    page, site = visit(long_folder, script=NOTE_KEYS)
    site.delay_s = 0.3
    page.reload()
    shows(page, "s00.pfd")
    keys, classes = "yuio" * 5, {"y": "RFI", "u": "NOISE", "i": "T1_CAND", "o": "T2_CAND"}
    page.keyboard.type(keys, delay=60)
    site.delay_s = 0
    first_keys = {}
    for key, name in zip(keys, page.evaluate("pressed"), strict=True):
        first_keys.setdefault(name, classes[key])
    given = saved(page, long_folder)
    assert given == {name: first_keys.get(f"{name}.pfd") for name in given}
    assert list(given) == [f"s{number:02d}" for number in range(len(given))] != []


def test_sources_are_fetched_ahead_and_a_key_on_one_that_is_not_here_is_refused(visit, long_folder):
    page, site = visit(long_folder)
    shows(page, "s00.pfd")
    page.wait_for_function(
        "() => performance.getEntries().filter((it) => /candidates.\\w+$/.test(it.name)).length > 16"
    )
    site.held.add("/api/")
    for number in range(1, 17):
        press(page, "u", f"s{number:02d}.pfd")
    page.keyboard.type("uii")
    expect(page.locator("#refused")).to_have_text("2 presses were ignored: the plot was not on the screen yet.")
    expect(page.locator("#saving")).to_have_text("17 unsaved")
    site.held.clear()
    shows(page, "s17.pfd")
    assert saved(page, long_folder) == {f"s{number:02d}": "NOISE" for number in range(17)}


def test_unsaved_labels_are_shown_kept_over_a_reload_and_a_closed_tab_and_saved_once(visit, folder):
    page, site = visit(folder)
    shows(page, "first.pfd")
    site.failing.add("/api/labels")
    for key, name in (("i", "second"), ("y", "third"), ("u", "doubtful"), ("z", "third"), ("o", "doubtful")):
        press(page, key, f"{name}.pfd")
    for _ in range(2):
        expect(page.locator("#unsaved")).to_contain_text("5 changes not saved yet (Tier 1: first.pfd;")
        expect(page.locator("#rows .unsaved")).to_have_text(
            ["Tier 1, unsaved", "Interference, unsaved", "Tier 2, unsaved"]
        )
        page.reload()
    page.close()
    assert labels_in(folder) == []

    site.unanswered, site.failing = site.failing, set()
    page = site.open()
    expect(page.locator("#unsaved")).to_be_visible()
    site.unanswered.clear()
    assert saved(page, folder) == {"first": "T1_CAND", "second": "RFI", "third": "T2_CAND"}
    expect(page.locator("#unsaved")).to_be_hidden()
    assert reviews.read(folder, "SELECT count(*) FROM labels") == [(4,)]


def test_unsaved_labels_wait_for_their_own_folder(visit, folder, tmp_path):
    other = shutil.copytree(folder, tmp_path / "other")
    page, site = visit(folder)
    shows(page, "first.pfd")
    site.serve(other)
    page.keyboard.press("i")
    expect(page.locator("#unsaved")).to_contain_text("another result folder")
    site.serve(folder)
    assert (saved(page, folder), labels_in(other)) == ({"first": "T1_CAND"}, [])


def test_slips_of_the_hand_label_nothing_more(visit, folder):
    page, _ = visit(folder)
    shows(page, "first.pfd")
    page.dblclick("[data-label=T1_CAND]", delay=40)
    shows(page, "second.pfd")
    expect(page.locator("#refused")).to_contain_text("a double click counts once")
    for key in ("Space", "Enter", "Control+Shift+Z", "Control+u", "Alt+y"):
        page.keyboard.press(key)
    page.focus("[name=status]")
    page.keyboard.type("New")
    expect(page.locator("[name=status]")).to_have_value("new")
    page.keyboard.press("Escape")
    assert saved(page, folder) == {"first": "T1_CAND"}

    keyboard = page.context.new_cdp_session(page)
    keyboard.send("Input.dispatchKeyEvent", {"type": "keyDown", "key": "щ", "code": "KeyO"})
    shows(page, "third.pfd")
    keyboard.send("Input.dispatchKeyEvent", {"type": "keyDown", "key": "u", "code": "KeyU", "autoRepeat": True})
    press(page, "y", "doubtful.pfd")
    page.keyboard.press("i")
    expect(page.locator("#empty")).to_contain_text("That was the last")
    page.keyboard.press("u")
    expect(page.locator("#refused")).to_contain_text("no candidate is on show")
    press(page, "a", "doubtful.pfd")
    assert saved(page, folder) == {"first": "T1_CAND", "second": "T2_CAND", "third": "RFI", "doubtful": "T1_CAND"}


def test_each_tab_has_its_own_name_and_undo_and_sees_the_others_labels_as_they_come(visit, folder):
    ada, site = visit(folder)
    shows(ada, "first.pfd")
    press(ada, "i", "second.pfd")
    assert saved(ada, folder) == {"first": "T1_CAND"}
    bo = site.open()
    shows(bo, "second.pfd")
    bo.keyboard.press("z")
    expect(bo.locator("#saved")).to_contain_text("Nothing to undo in this tab")
    bo.fill("#reviewer", "bo")
    bo.keyboard.press("Enter")
    press(bo, "a", "first.pfd")
    expect(bo.locator("#marks")).to_have_text("ada: Tier 1 on this fold")
    press(bo, "u", "second.pfd")

    expect(ada.locator("#rows .row").first.locator(".tag")).to_have_text(["Tier 1", "disputed"])
    ada.reload()
    expect(ada.locator("#reviewer")).to_have_value("ada")
    ada.select_option("[name=label]", "disputed")
    lists(ada, "first")
    ada.keyboard.press("z")
    assert (saved(ada, folder), saved(bo, folder, "bo")) == ({}, {"first": "NOISE"})


def test_a_member_is_split_off_and_a_note_stays_with_its_source(visit, folder):
    page, _ = visit(folder)
    shows(page, "first.pfd")
    page.fill("#note", "You ought to refold it")  # These letters would label, anywhere else.
    page.keyboard.press("Enter")
    press(page, "s", "first_again.pfd")
    expect(page.locator("#notes")).to_contain_text("You ought to refold it – ada, 20")  # noqa: RUF001
    page.keyboard.press("x")
    expect(page.locator("#count")).to_have_text("6 of 7 sources")
    expect(page.locator(".row[aria-selected=true]")).to_have_attribute("title", "first_again.pfd")
    expect(page.locator("#notes")).to_be_empty()
    page.keyboard.press("z")
    expect(page.locator("#count")).to_have_text("5 of 6 sources")
    page.click("#notes >> text=remove")
    expect(page.locator("#notes")).to_be_empty()
    assert saved(page, folder) == {}
    assert reviews.read(folder, "SELECT undone FROM notes") == [(1,)]


def test_like_sources_move_down_and_are_dismissed_together_with_one_undo(visit, folder, records):
    for number, period_s in enumerate((0.912, 0.914, 0.908)):  # Any closer, and they would be one flood.
        add_like(folder, records[3], f"twin{number}.pfd", period_s=period_s, ra_deg=250 + 30 * number)
    page, _ = visit(folder, f"#id={id_of(folder, 'twin0')}")
    shows(page, "twin0.pfd")
    page.keyboard.press("y")
    expect(page.locator("#rows .row:has-text('moved down')")).to_have_count(3)
    page.click(".row[title='third.pfd']")
    expect(page.locator("#details")).to_contain_text("which ada dismissed as RFI")

    page.keyboard.press("l")
    expect(page.locator("#ticked")).to_contain_text("3 of ")
    page.click(".tile[title='twin2.pfd']")
    page.keyboard.type("iu")
    expect(page.locator("#contact")).to_be_hidden()
    assert saved(page, folder) == {"twin0": "RFI", "third": "NOISE", "twin1": "NOISE"}
    press(page, "z", "third.pfd")
    assert saved(page, folder) == {"twin0": "RFI"}


def test_a_contact_sheet_dismisses_no_plot_that_has_not_come(visit, folder, records):
    twin = add_like(folder, records[3], "twin.pfd", "reject", period_s=0.9101, ra_deg=250)
    page, site = visit(folder, "#status=interference")
    site.held.add(f"/api/candidates/{id_of(folder, 'third')}")
    page.goto(f"{site.url}#status=interference&id={twin}")
    page.reload()
    shows(page, "twin.pfd")
    page.keyboard.press("l")
    expect(page.locator("#ticked")).to_contain_text("1 of ")
    expect(page.locator(".tile[title='third.pfd'] input")).to_be_disabled()
    page.keyboard.press("y")
    assert saved(page, folder) == {"twin": "RFI"}
