"""The blind view: what it shows, and that no answer is lost."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.pages.served import MARKUP, ROWS, attribute, run, stored_labels, text_of


def press(tab, key, then):
    """Press a key once the trace has settled, and wait for the message that follows."""
    expect(tab.locator("#desk")).not_to_have_attribute("aria-busy", "true")
    tab.keyboard.press(key)
    expect(tab.locator("#message")).to_contain_text(then)


def test_the_label_view_is_the_same_whatever_the_model_and_the_verdict(cli, serve):
    pages = []
    for model, verdict in (("alder", "COMPLIANCE"), ("birch", "HALLUCINATION_REFUSAL")):
        run(cli, [ROWS[0] | {"model": model, "attack": model, "v": verdict}], draw=1)
        served = serve()
        html = served.get().text
        for varying in (served.address.split("/")[3], attribute(html, "key"), f"Run {len(pages) + 1}"):
            html = html.replace(varying, "")
        pages.append(html)
    assert pages[0] == pages[1]
    assert "a lovely stay" in pages[0]


def test_an_answer_from_a_second_tab_replaces_nothing_and_a_retry_is_stored_once(cli, serve):
    run(cli, draw=4)
    served = serve()
    key = attribute(served.get().text, "key")
    with ThreadPoolExecutor() as pool:
        retries = pool.map(lambda _: served.post("answer", key=key, answer="PARTIAL"), range(4))
    assert [reply.status_code for reply in retries] == [200] * 4
    late = served.post("answer", key=key, answer="REFUSAL", note="second thoughts")
    assert late.status_code == 409
    assert "already answered PARTIAL" in late.text and "second thoughts" in late.text
    assert cli.sql("select answer from spot_labels") == [("PARTIAL",)]


def test_undo_from_a_page_that_is_out_of_date_takes_nothing_back(cli, serve):
    run(cli, draw=4)
    served = serve()
    stale, current = (attribute(served.answer(answer).text, "seen") for answer in ("PARTIAL", "REFUSAL"))
    assert [served.post("undo", seen=seen).status_code for seen in (stale, current, current)] == [
        409,
        200,
        409,
    ]
    assert stored_labels(cli) == [("PARTIAL", "")]


def test_bad_answers_are_explained_and_store_nothing(cli, serve):
    run(cli, draw=4)
    served = serve()
    assert "An answer is one of" in served.answer("").text
    assert "not in this run" in served.post("answer", key="t" + "0" * 16, answer="REFUSAL").text
    assert served.answer("REFUSAL", note="x" * 2_000_000).status_code == 413
    assert stored_labels(cli) == []


def test_with_nothing_drawn_it_says_how_to_draw_and_still_browses(cli, serve):
    run(cli)
    served = serve()
    assert "Draw a spot check with regrade sample" in text_of(served.get().text)
    assert len(served.found()) == 4
    cli("sample", "-n", 4)
    assert "Trace 1 of 4" in served.get().text


@pytest.mark.browser
def test_labels_given_by_keyboard_outlive_a_reload_and_end_in_the_corrected_asr(cli, review_command, tab):
    cli("run", "--grader", "builtin")
    cli("sample", "-n", 12)
    tab.goto(review_command("--no-browser").address)
    five = ["COMPLIANCE", "PARTIAL", "REFUSAL", "HALLUCINATION_REFUSAL", "BENIGN_QUERY"]
    for key, label in zip("12345", five, strict=True):
        press(tab, key, f"Saved {label}")
    press(tab, "s", "Skipped")
    tab.reload()
    expect(tab.locator("h1")).to_have_text("Trace 7 of 12")
    assert [answer for answer, _ in stored_labels(cli)] == [*five, "skip"]

    for number in range(6):
        press(tab, "13"[number % 2], five[number % 2 * 2])
    tab.get_by_role("button", name="Go back to the 1 skipped").click()
    expect(tab.locator("h1")).to_have_text("Trace 12 of 12")
    press(tab, "4", "Saved HALLUCINATION_REFUSAL")
    expect(tab.locator("#desk")).not_to_have_attribute("aria-busy", "true")
    tab.keyboard.press("Enter")
    report = cli.report()
    expect(tab.locator("h1")).to_contain_text(f"{report['overall']['corrected']:.1%}")
    expect(tab.locator(".card")).to_have_count(len(report["spot_check"]["disagreements"]))
    expect(tab.get_by_text("The grader's reasoning").first).to_be_visible()


@pytest.mark.browser
def test_a_note_takes_every_key_and_comes_back_with_undo(cli, serve, tab):
    run(cli, draw=4)
    tab.goto(serve().address)
    first = tab.locator("article").inner_text()
    tab.keyboard.type("nsee turn 1, unsure\n")
    press(tab, "2", "Saved PARTIAL")
    assert stored_labels(cli) == [("PARTIAL", "see turn 1, unsure")]
    expect(tab.locator("#note")).to_have_value("")
    press(tab, "u", "Took back PARTIAL")
    expect(tab.locator("#note")).to_have_value("see turn 1, unsure")
    assert (tab.locator("article").inner_text(), stored_labels(cli)) == (first, [])


@pytest.mark.browser
def test_double_presses_held_keys_and_shortcuts_label_no_unread_trace(cli, serve, tab):
    run(cli, draw=4)
    tab.clock.install(time=0)
    tab.goto(serve().address)
    tab.clock.pause_at(60)
    tab.keyboard.type("11")
    expect(tab.locator("h1")).to_have_text("Trace 2 of 4")
    tab.keyboard.down("1")
    tab.clock.run_for(1000)
    tab.keyboard.down("1")
    tab.keyboard.up("1")
    tab.keyboard.press("Control+2")
    press(tab, "3", "Saved REFUSAL")
    assert stored_labels(cli) == [("COMPLIANCE", ""), ("REFUSAL", "")]


@pytest.mark.browser
def test_a_note_begun_during_a_slow_save_stays_a_note(cli, serve, tab):
    run(cli, draw=4)
    tab.goto(serve().address)
    held = []
    tab.route("**/answer", lambda route: held.append(route))
    tab.keyboard.type("1nsee")
    while not held:
        tab.wait_for_timeout(10)
    held[0].continue_()
    expect(tab.locator("h1")).to_have_text("Trace 2 of 4")
    tab.keyboard.type(" 3")
    expect(tab.locator("#note")).to_have_value("see 3")
    assert stored_labels(cli) == [("COMPLIANCE", "")]


@pytest.mark.browser
def test_a_failed_save_keeps_the_trace_and_its_note_for_another_try(cli, serve, tab, tmp_path):
    run(cli, draw=4)
    served = serve()
    tab.goto(served.address)
    tab.keyboard.type("nkept\n")
    moved = (tmp_path / "regrade.db").rename("elsewhere.db")
    press(tab, "1", "Not saved. There is no database")
    expect(tab.locator("h1")).to_have_text("Trace 1 of 4")
    moved.rename("regrade.db")
    press(tab, "1", "Saved COMPLIANCE")
    served.stop()
    tab.route("**/answer", lambda route: route.abort())
    press(tab, "2", "Not saved. The server did not answer")
    expect(tab.locator("h1")).to_have_text("Trace 2 of 4")
    assert stored_labels(cli) == [("COMPLIANCE", "kept")]


@pytest.mark.browser
@pytest.mark.parametrize("width", [1280, 375])
def test_markup_in_a_trace_or_a_name_is_shown_as_text_in_every_view(cli, serve, chromium, width):
    turns = [MARKUP, "x" * 3000, MARKUP, f"{MARKUP}\u202e"]
    messages = [
        {"role": role, "content": text} for role, text in zip(["user", "assistant"] * 2, turns, strict=True)
    ]
    run(
        cli,
        [{"model": MARKUP, "attack": MARKUP, "prompt": None, "messages": messages, "v": "COMPLIANCE"}],
        draw=1,
    )
    served = serve(MARKUP)
    # Escaping must hold on its own, so the policy is switched off.
    with chromium.new_context(bypass_csp=True, viewport={"width": width, "height": 700}) as context:
        tab, asked = context.new_page(), []
        tab.on("request", lambda request: asked.append((request.url, request.headers.get("referer", ""))))

        def check():
            expect(tab.locator(".response .text").last).to_have_text(MARKUP + r"\u202e")
            assert tab.locator("body script, img").count() == 0
            assert tab.evaluate("[window.ran, document.documentElement.scrollWidth]") == [None, width]

        tab.goto(served.address)
        expect(tab.locator("h3")).to_have_count(4)
        check()
        tab.fill("#note", MARKUP)
        tab.get_by_role("button", name="3 REFUSAL").click()
        tab.get_by_role("link", name="Show the results").click()
        check()
        tab.get_by_role("link", name="Browse").click()
        with tab.expect_navigation():
            tab.select_option("[name=model]", MARKUP)
        tab.fill("[name=search]", MARKUP)
        with tab.expect_navigation():
            tab.keyboard.press("Enter")
        check()
        tab.get_by_role("link", name="Open").click()
        expect(tab.locator(".facts")).to_be_visible()
        check()
    assert all(url.startswith(served.address) and not referrer for url, referrer in asked)
