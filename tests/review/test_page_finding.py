"""Anything in a store can be found, and the reviewer's place is kept. In a real browser."""

import numpy as np
from playwright.sync_api import expect
from review.browsing import add_like, id_of, lists, press, saved, shows
from sources.handmade import add_to_store

from driving import give_knowledge


def test_search_finds_a_reject_and_a_member_whatever_the_filters_and_the_order_of_answers(visit, folder):
    page, site = visit(folder, "#status=interference")
    shows(page, "mains.pfd")
    page.keyboard.press("/")
    page.keyboard.type("you")  # These letters would label, anywhere else.
    expect(page.locator("#empty")).to_have_text("No candidate in this folder matches “you”.")
    site.delay_s = 1
    with page.expect_request("**/search?text=noise"):
        page.fill("#text", "noise")
    site.delay_s = 0
    with page.expect_response("**/search?text=noise"):
        page.fill("#text", "_AGAIN")
    shows(page, "first_again.pfd")
    lists(page, "first_again")
    page.fill("#text", "148 ms")
    shows(page, "noise3.pfd")
    page.keyboard.press("Enter")
    page.keyboard.press("o")
    assert saved(page, folder) == {"noise3": "T2_CAND"}
    page.click("[type=reset]")
    lists(page, "mains")


def test_back_and_links_lead_to_their_candidate_and_never_silently_to_another(visit, folder):
    page, site = visit(folder)
    shows(page, "first.pfd")
    for name in ("second", "third"):
        press(page, "d", f"{name}.pfd")
        page.wait_for_url(f"**id={id_of(folder, name)}")
    page.go_back()
    shows(page, "second.pfd")
    page.go_forward()
    shows(page, "third.pfd")

    page.goto(f"{site.url}#tab=queue&id={id_of(folder, 'noise1')}")
    shows(page, "noise1.pfd")
    expect(page.locator("#notice")).to_contain_text("not in the list")
    page.goto(f"{site.url}#id={'0' * 32}")
    expect(page.locator("#empty")).to_contain_text("holds no candidate or source 0000")
    page.goto(f"{site.url}#id=S{id_of(folder, 'first_again')[:12]}")
    shows(page, "first.pfd")
    page.click("button[data-tab=audit]")
    expect(page.locator("#count")).to_have_text("5 sampled rejects")
    shows(page, "first.pfd")
    expect(page.locator("#notice")).to_contain_text("not in the list")


def test_a_candidate_that_fails_to_load_is_not_labelled_and_comes_when_it_can(visit, folder):
    page, site = visit(folder)
    shows(page, "first.pfd")
    site.failing.add("/api/candidates/")
    page.goto(f"{site.url}#id={id_of(folder, 'noise1')}")
    expect(page.locator("#error")).to_have_text("Bad gateway.")
    page.keyboard.press("i")
    expect(page.locator("#refused")).to_contain_text("not on the screen")
    site.failing.clear()
    shows(page, "noise1.pfd")
    expect(page.locator("#error")).to_be_hidden()
    assert saved(page, folder) == {}


def test_each_view_has_its_own_filters_and_night_and_beam_look_at_every_member(visit, folder, records):
    add_like(folder, records[2], "second_later.pfd", snr=15, mjd=60010.6, beam=7)
    add_like(folder, records[7], "noise_later.pfd", "reject", mjd=60010.6, period_s=0.7777)
    page, _ = visit(folder, night="2023-03-07")
    lists(page, "second")
    page.select_option("[name=beam]", "3")
    expect(page.locator("#empty")).to_have_text("Nothing passes these filters.")
    page.select_option("[name=night]", "")
    lists(page, "first", "second", "third", "doubtful", "mains")
    page.select_option("[name=status]", "all")
    page.fill("[name=dm_from]", "100")
    lists(page, "first", "third")
    page.wait_for_url("**dm_from=100**")

    page.click("button[data-tab=audit]")
    lists(page, "noise_later")
    page.select_option("[name=night]", "")
    expect(page.locator("#count")).to_have_text("6 sampled rejects")
    page.click("button[data-tab=clusters]")
    page.select_option("[name=night]", "")
    page.select_option("[name=verdict]", "outlier")
    lists(page, "noise2")
    page.click("button[data-tab=queue]")
    lists(page, "first", "third")
    page.wait_for_url("**tab=queue**")
    page.reload()
    lists(page, "first", "third")


def test_a_rescued_reject_enters_the_queue_and_stays_in_the_audit_as_the_night_grows(visit, folder, records):
    page, _ = visit(folder, f"#tab=audit&id={id_of(folder, 'noise1')}")
    shows(page, "noise1.pfd")
    page.keyboard.press("i")
    page.click("button[data-tab=queue]")
    lists(page, "noise1", "first", "second", "third", "doubtful", "mains")
    expect(page.locator("#summary")).to_contain_text("1 of 6 sources labelled")

    rows = records[[8] * 150]
    rows["period_s"] = rows["period_topo_s"] = rows["period_bary_s"] = np.geomspace(1.1, 9, 150)
    add_to_store(folder, rows, "reject", [f"/night/{n}.pfd" for n in range(150)], [f"{n:032x}" for n in range(150)])
    page.click("button[data-tab=audit]")
    expect(page.locator("#count")).to_have_text("100 sampled rejects, then 1 labelled earlier")
    page.click("#more")
    expect(page.locator("#count")).to_have_text("155 sampled rejects")


def test_the_place_is_kept_when_the_source_becomes_known_and_arrivals_are_pointed_to(visit, folder, records):
    page, _ = visit(folder, f"#id={id_of(folder, 'second')}")
    shows(page, "second.pfd")
    (folder / "more.csv").write_text("name,period_s,dm,ra_deg,dec_deg\nJ0240-2000,0.00520000,30,40,-20\n")
    give_knowledge(folder, [folder / "known.csv", folder / "more.csv"])
    expect(page.locator("#notice")).to_contain_text("now known as J0240-2000")
    lists(page, "first", "second", "third", "doubtful", "mains")
    press(page, "d", "third.pfd")

    add_like(folder, records[2], "late.pfd", period_s=0.0077, dm=222, ra_deg=300)
    expect(page.locator("#arrivals")).to_have_text("1 just in")
    expect(page.locator(".row[title='late.pfd']")).to_contain_text("just in")
    shows(page, "third.pfd")
    page.click("#arrivals")
    shows(page, "late.pfd")
    expect(page.locator("#arrivals")).to_be_hidden()


def test_a_confirmation_is_pointed_to_even_if_its_source_was_dismissed_as_noise(visit, folder, records):
    page, _ = visit(folder, f"#id={id_of(folder, 'second')}")
    shows(page, "second.pfd")
    press(page, "u", "third.pfd")
    assert saved(page, folder) == {"second": "NOISE"}
    add_like(folder, records[2], "second_later.pfd", snr=15, mjd=60010.6)
    page.click("#arrivals")
    shows(page, "second.pfd")
    expect(page.locator("#marks")).to_contain_text("before another night confirmed the source")
    expect(page.locator("#summary")).to_contain_text("0 of 5")
