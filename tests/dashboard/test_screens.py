"""Each screen's own behaviour and actions."""

import json
import re
import threading

import pytest
from playwright.sync_api import expect

import swarmboard
from tests.dashboard.scenes import ask, fail, fill, press, region

BIG = 2**64 + 1


def test_the_overview_follows_the_board_and_its_feed_can_pause(board, visit, page):
    swarm = swarmboard.Swarm()
    swarm.task("idle", concurrency=3)(lambda step: None)
    with fill(board):
        main, feed = visit("overview"), region(page, "Live feed")
        expect(region(page, "Contested keys")).to_contain_text(re.compile(r"spec\s*1"))
        expect(region(page, "Throughput")).to_contain_text("Completed 1Handed off 1Failed 1")
        expect(region(page, "Conflicts")).to_contain_text("Stale reads 1")
        expect(feed).to_contain_text("db/plain")
        press(page, "Pause")
        board.post("idle", id="newcomer")
        worker = threading.Thread(target=swarm.run, args=(board,))
        worker.start()
        try:
            expect(region(page, "Workers")).to_contain_text("idle ×3")
            expect(main.locator(".totals")).to_contain_text("Completed2")
        finally:
            swarm.stop()
            worker.join()
        assert "newcomer" not in feed.inner_text()
        press(page, "Resume")
        expect(feed).to_contain_text("newcomer")


def test_the_overview_names_what_a_swarm_is_stuck_on(board, visit, page):
    board.post("build", id="cause")
    board.post_many("ship", [None] * 4, depends_on=["cause"])
    fail(board, "cause", "The disk is full.")
    with board.as_agent("backup").lock("db"), board.as_agent("bystander").lock("d"):
        board.post("migrate", id="stuck", locks=["db/schema"])
        assert board.claim("migrate") is None
        visit("overview")
        attention = region(page, "Needs attention")
        expect(attention.get_by_role("listitem").first).to_contain_text("The disk is full.")
        expect(attention).to_contain_text("db is held by backup, and migrate tasks wait for it")
        assert "bystander" not in attention.inner_text()
        main = visit("tasks?id=stuck")
        expect(main).to_contain_text("It cannot start while backup holds the lock on db.")
    expect(main).not_to_contain_text("It cannot start")


def test_budgets_that_are_left_out_are_mentioned(board, visit, page):
    with board.transaction() as tx:
        for number in range(51):
            tx.put(f"budget/{number}", BIG)
    visit("overview")
    expect(region(page, "Budgets").locator("b")).to_have_text([f"{BIG:,}"] * 50)
    expect(region(page, "Budgets")).to_contain_text("There are more")


def test_a_draft_and_its_version_outlast_a_look_elsewhere(board, visit, page):
    entry = board.put("plan", "first", version=0)
    main, field = visit("state?key=plan"), page.get_by_label("Value, as JSON")
    press(page, "Edit")
    field.fill('"mine"')
    page.get_by_label("Reason").fill("because")
    expect(visit("locks")).to_contain_text("No locks")
    board.as_agent("rival").put("plan", "theirs", version=entry.version)
    visit("state?key=plan")
    expect(field).to_have_value('"mine"')
    expect(page.get_by_label("Reason")).to_have_value("because")
    expect(main).to_contain_text("rival has changed this entry")
    press(page, "Discard")
    press(page, "Edit")
    expect(field).to_have_value('"theirs"')


def test_an_edit_changes_only_what_was_typed(board, visit, page):
    value = {"2": BIG, "1": 1.0, "__proto__": {"value": [-BIG, 1e100]}, "text": "\x00é\n", "n": 0}
    board.put("exact", value, version=0)
    expect(visit("state?key=exact")).to_contain_text(f'"2": {BIG}')
    press(page, "Edit")
    field = page.get_by_label("Value, as JSON")
    field.fill(field.input_value().replace('"n": 0', f'"n": {BIG + 2}'))
    page.get_by_label("Reason").fill("raise it")
    page.keyboard.press("Control+Enter")
    latest = region(page, "History").get_by_role("listitem").first
    expect(latest).to_contain_text("raise it")
    expect(latest).to_contain_text("dashboard")
    expect(latest.locator("del")).to_have_text('"n": 0')
    expect(latest.locator("ins")).to_have_text(f'"n": {BIG + 2}')
    assert json.dumps(board.get("exact").value) == json.dumps(value | {"n": BIG + 2})


def test_a_refused_edit_keeps_the_draft_and_overwrites_nothing(board, visit, page):
    entry = board.put("plan", "first", version=0)
    main, field = visit("state?key=plan"), page.get_by_label("Value, as JSON")
    press(page, "Edit")
    field.fill("mine")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("This is not JSON")
    field.fill('"mine"')
    board.as_agent("rival").put("plan", "theirs", version=entry.version)
    expect(main).to_contain_text("rival has changed this entry")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("rival")
    assert board.get("plan").value == "theirs"
    press(page, "Let my edit replace that change")
    press(page, "Save")
    expect(field).to_have_count(0)
    assert board.get("plan").value == "mine"


def test_an_entry_is_made_deleted_and_seen_at_earlier_revisions(board, visit, page):
    board.put("other", 0, version=0)
    visit("state")
    press(page, "New entry")
    page.get_by_label("Key", exact=True).fill("a/b & c?")
    page.get_by_label("Value, as JSON").fill("[41]")
    press(page, "Save")
    keys, value = region(page, "Keys"), region(page, "Value")
    expect(keys).to_contain_text("b & c?")
    press(page, "Delete")
    press(page, "Delete entry")
    expect(region(page, "History")).to_contain_text("Deleted")
    assert board.get("a/b & c?") is None
    press(page, "Previous revision")
    expect(value).to_contain_text("[41]")
    assert page.url.endswith("at=2") and value.get_by_role("button").count() == 0
    page.get_by_label("Revision slider").fill("1")
    expect(value).to_contain_text("no value at revision 1")
    expect(keys).not_to_contain_text("a/")
    press(page, "Back to now")
    expect(value).to_contain_text("no value now")


def test_long_lists_come_in_pages(board, visit, page):
    with board.transaction() as tx:
        for number in range(60):
            tx.put(f"many/{number:02}", number)
        tx.append("chat", [f"line {number}" for number in range(60)])
    visit("state")
    press(page, "many/")
    press(page, "Show more")
    expect(region(page, "Keys").get_by_role("link")).to_have_count(60)
    main = visit("streams")
    expect(main.locator(".bubble").last).to_have_text("line 59")
    main.get_by_role("link", name="Earlier").click()
    expect(main.locator(".bubble")).to_have_text([f"line {number}" for number in range(10)])
    visit("log?path=many").get_by_role("link", name="Older").click()
    expect(main.locator(".feed li")).to_have_count(10)


def test_filters_live_in_the_address(board, visit, page):
    with fill(board):
        names = visit("tasks").locator("tbody .name")
        page.get_by_role("link", name="Failed 1").click()
        expect(names).to_have_text(["code"])
        page.get_by_label("Kind").fill("plan")
        page.keyboard.press("Enter")
        assert page.url.endswith("#/tasks?status=FAILED&kind=plan")
        page.reload()
        expect(region(page, "Tasks")).to_contain_text("No tasks match")
        page.go_back()
        expect(names).to_have_text(["code"])
        expect(page.get_by_label("Kind")).to_have_value("")


def test_tasks_are_retried_and_cancelled_in_bulk(board, visit, page):
    board.post("scan", id="root")
    board.post_many("scan", [None] * 54, depends_on=["root"])
    board.post("other", id="spared")
    fail(board, "root")
    visit("tasks?kind=scan")
    page.get_by_label("Select this page").check()
    press(page, "Select all that match, up to 5,000")
    press(page, "Retry 55")
    press(page, "Retry 55 tasks")
    expect(page.get_by_text("Retried 55 tasks.")).to_be_visible()
    assert board.tasks(status="FAILED") == []
    expect(page.locator("tbody .pill").first).to_have_text("Waiting")
    for row in range(2):
        page.locator("tbody").get_by_role("checkbox").nth(row).check()
    press(page, "Cancel 2")
    press(page, "Cancel 2 tasks")
    expect(page.get_by_text("Cancelled 2 tasks.")).to_be_visible()
    assert board.tasks(status="CANCELLED") == board.tasks(kind="scan")[-2:]


def test_a_task_shows_its_story_and_family_and_takes_actions(board, visit, page):
    with fill(board):
        visit("tasks?id=code")
        story = ["Posted as code", "Run 1 claimed", "Conflict", "Run 2 claimed", "Note"]
        story += ["Wrote budget/usd", "Handed off to test", "Run 3 claimed", "Failed"]
        expect(region(page, "Timeline").locator("strong")).to_have_text(story)
        expect(region(page, "Timeline")).to_contain_text("raise ValueError")
        expect(region(page, "Context")).to_contain_text('"lines": 12')
        expect(page.locator(".node .name")).to_have_text(["code", "plan", "ship"])
        press(page, "Retry")
        press(page, "Back")
        assert board.task("code").status == "FAILED"
        press(page, "Retry")
        press(page, "Retry 1 task")
        expect(page.get_by_role("heading", level=1)).to_contain_text("Pending")
        press(page, "Cancel")
        press(page, "Cancel 1 task")
        expect(page.get_by_role("heading", level=1)).to_contain_text("Cancelled")
        page.locator(".node", has_text="plan").click()
        expect(page.locator(".node .name")).to_have_text(["plan", "code"])


def test_why_leads_from_a_value_to_what_was_read(board, visit, page):
    with fill(board):
        visit("state?key=code/design").get_by_role("link", name="Why?").click()
        expect(page.locator(".graph text", has_text="read spec")).to_be_visible()
        page.locator(".node", has_text="wrote spec").click()
        region(page, "Revision 1").get_by_role("link", name="spec").click()
        expect(region(page, "Value").locator("pre")).to_have_text('{\n  "goal": "plain"\n}')


def test_breaking_a_lock_spares_a_new_holder(board, visit, page):
    with board.lock("code"):
        main = visit("locks")
        press(page, "Break")
    held = board.as_agent("next").lock("code")
    press(page, "Break lock")
    expect(page.get_by_text("nothing was broken")).to_be_visible()
    expect(main).to_contain_text("next")
    press(page, "Break")
    press(page, "Break lock")
    expect(main).to_contain_text("No locks are held")
    with pytest.raises(swarmboard.LeaseLost):
        held.put("code/api", 1, version=0)


def test_questions_are_answered_in_place(board, visit, page):
    ask(board, "yes-no", "Go?")
    ask(board, "choice", "Which?", schema={"enum": ["eu", BIG]})
    ask(board, "text", "Name?", schema={"type": "string"})
    ask(board, "number", "How many?", schema={"type": "integer"})
    main = visit("questions")
    press(page, "No")
    press(page, str(BIG))
    for question, answer in [("Name?", "12"), ("How many?", '"few"')]:
        region(page, question).get_by_role("textbox").fill(answer)
        press(region(page, question), "Answer")
    expect(page.get_by_role("alert")).to_contain_text("does not fit")
    region(page, "How many?").get_by_role("textbox").fill(str(BIG))
    press(region(page, "How many?"), "Answer")
    expect(main).to_contain_text("No open questions")
    answers = {event.task: event.value["answer"] for event in board.log(type="task.answered")}
    assert answers == {"yes-no": False, "choice": BIG, "text": "12", "number": BIG}


def test_a_stream_reads_as_a_conversation(board, visit):
    board.append("chat", [{"role": "user", "content": "Hi"}])
    main = visit("streams")
    expect(main.locator(".own .bubble")).to_have_text("Hi")
    parts = {"role": "assistant", "content": [{"type": "output_text", "text": "Hello"}]}
    nested = {"author": "root", "content": {"role": "model", "parts": [{"text": "Hey"}]}}
    board.append("chat", [parts, nested, BIG, None])
    expect(main.locator(".bubble")).to_have_text(["Hi", "Hello", "Hey", str(BIG), "null"])
    main.get_by_role("link", name="Show as JSON").click()
    expect(main).to_contain_text('"type": "output_text"')


def test_a_double_click_answers_one_question(board, visit, page):
    ask(board, "first", "Go?")
    ask(board, "second", "Go on?")
    main = visit("questions")
    main.get_by_role("button", name="Yes").first.click()
    expect(region(page, "Go?")).to_have_count(0)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    press(page, "No")
    expect(main).to_contain_text("No open questions")
    assert [event.value["answer"] for event in board.log(type="task.answered")] == [True, False]
