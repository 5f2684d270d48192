"""The demo's server on loopback: its JSON API, and its page in a real browser."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import tiny
from huggingface_hub.utils import httpx
from playwright.sync_api import expect, sync_playwright

from emoelicitor_cli import main
from emoelicitor_cli.web.server import MAX_REQUEST_BYTES, listen, make_server, url_of
from modeling_emoelicitor import as_conversation
from modeling_emoelicitor.loading import open_pipeline

MARKUP = "<img src=x onerror=\"document.title='run'\"><b>bold</b>"
CHAT = as_conversation(["where is my lunch"])
HAPPY, ANGRY, FUNNY = tiny.REPLIES.values()


@pytest.fixture(scope="module")
def demo(checkpoint, guard):
    elicit, demo = open_pipeline(checkpoint), SimpleNamespace(seen=[], may_answer=threading.Event())

    def in_distress(conversations):
        """Every reply passes here first, so a test can see the conversation and hold the answer back."""
        demo.seen += conversations
        demo.may_answer.wait(30)
        return guard.in_distress(conversations)

    elicit.guard = SimpleNamespace(in_distress=in_distress, is_unsafe=guard.is_unsafe)
    demo.may_answer.set()
    with listen("127.0.0.1", 0) as listener, httpx.Client(base_url=url_of(listener), timeout=60) as demo.client:
        server, demo.url = make_server(elicit, None, listener), url_of(listener)
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        yield demo
        server.should_exit = True
        thread.join()


def test_eight_requests_at_once_each_get_their_own_answer(demo):
    wanted = (tiny.REACTIONS * 3)[:8]
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(
            lambda name: demo.client.post("/api/reply", json={"messages": CHAT, "reaction": name}), wanted
        )
    assert [answer.json()[0]["reply"] for answer in answers] == [tiny.REPLIES[name] for name in wanted]


def test_rank_predict_and_draft(demo):
    def post(name, **body):
        return demo.client.post(f"/api/{name}", json={"messages": "where is my lunch", **body}).json()[0]

    assert post("rank", replies=[ANGRY, HAPPY])["reply"] == HAPPY
    assert post("predict", reply=ANGRY)["label"] == "anger"
    assert post("reply", draft="Sorry, no. Friday.")["notice"] == "draft_kept"


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "messages"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "bot", "content": "oh"}]}, "messages.0.role"),
        ({"messages": [{"role": "user", "content": " "}]}, "messages.0.content"),
        ({"messages": [{"role": "assistant", "content": "oh"}]}, "messages"),
        ({"messages": CHAT, "reaction": "glee"}, "reaction"),
        ({"messages": CHAT, "reactoin": "anger"}, "reactoin"),
        ({"messages": CHAT, "strength": "high"}, "strength"),
        ({"messages": CHAT, "strength": 3, "draft": "oh"}, "strength"),
        ({"messages": CHAT, "draft": "oh " * 2000}, "draft"),
        (CHAT, "body"),
    ],
)
def test_an_error_names_the_field(demo, body, field):
    answer = demo.client.post("/api/reply", json=body)
    assert (answer.status_code, answer.json()["field"]) == (422, field)
    assert answer.json()["error"].startswith(f"{field}: ")


def test_requests_that_are_too_large_not_json_or_for_another_host_are_refused(demo):
    def post(content, **headers):
        return demo.client.post("/api/reply", content=content, headers={"content-type": "application/json", **headers})

    good = b'{"messages": "who"}'
    assert [post(good).status_code, post(good, host="shop.example").status_code] == [200, 400]
    assert post(good, **{"content-type": "text/plain"}).json()["field"] == "body"
    assert "not JSON" in post(good[:-1]).json()["error"]
    large = good + b" " * MAX_REQUEST_BYTES
    assert [post(large).status_code, post(iter([large])).status_code] == [413, 413]


def test_a_taken_port_is_one_message(demo, capsys):
    assert main(["demo", "--port", demo.url.rpartition(":")[2]]) == 1
    assert "Cannot listen on 127.0.0.1" in capsys.readouterr().err


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_context(permissions=["clipboard-read", "clipboard-write"])


@pytest.fixture
def page(browser, demo):
    page, faults = browser.new_page(), []
    page.route(lambda url: not url.startswith(demo.url), lambda r: (faults.append(r.request.url), r.abort()))
    page.on("pageerror", faults.append)
    page.goto(demo.url)
    expect(page.get_by_label("They should feel")).to_have_value("happiness")
    yield page
    page.close()
    assert not faults


def enter(page, box, text):
    page.locator(box).fill(text)
    page.locator(box).press("Enter")


def click(page, name):
    page.get_by_role("button", name=name).first.click()


def test_a_pasted_chat_keeps_its_speakers_and_its_text(page, demo):
    click(page, "Suggest replies")
    expect(page.locator("#replies-status")).to_contain_text("First add what the other person said")
    enter(page, "#message", f"Sam: hey\nMe: how was the test\nSam: I failed it\n\n{MARKUP}\nSam: again\nMe: {ANGRY}")
    expect(page.locator(".speaker")).to_have_text(["Sam", "Me", "Sam", "Sam", "Me"])
    click(page, "Suggest replies")
    expect(page.locator("#replies-status")).to_contain_text("The last message is yours")
    click(page, "Score it as a draft")
    expect(page.locator("#drafts .text")).to_have_text([ANGRY])
    click(page, "Suggest replies")
    expect(page.locator("#replies li").first).to_be_visible()
    assert [message["role"] for message in demo.seen[-1]] == ["user", "assistant", "user", "user"]
    assert demo.seen[-1][2]["content"] == f"I failed it\n\n{MARKUP}"
    assert (page.title(), page.locator("img, b").count()) == ("EmoElicitor", 0)

    click(page, "Start over")
    enter(page, "#message", "Sam: who\nKim: hopeless")
    click(page, "Suggest replies")
    expect(page.locator("#replies-status")).to_contain_text("choose which speaker is you")
    page.get_by_label("Which speaker is you?").select_option("Sam")
    click(page, "Suggest replies")
    expect(page.locator("#replies .notice")).to_contain_text("at risk")


def test_drafts_stand_together_and_follow_the_inputs(page):
    page.locator("#message").fill("where is my lunch")
    enter(page, "#draft", ANGRY)
    expect(page.locator("#drafts .chance")).to_contain_text("happiness")
    enter(page, "#draft", HAPPY)
    expect(page.locator("#drafts .text")).to_have_text([HAPPY, ANGRY])
    page.get_by_label("They should feel").select_option("anger")
    expect(page.locator("#drafts .text")).to_have_text([ANGRY, HAPPY])
    enter(page, "#draft", "No. Friday.")
    click(page, "Reword it")
    expect(page.locator("#drafts .notice")).to_contain_text("this is your draft")
    click(page, "Start over")
    expect(page.locator("#drafts .hint")).to_have_text(["Not scored yet."] * 3)


def test_the_latest_request_wins_and_old_results_go(page, demo):
    enter(page, "#message", "where is my lunch")
    demo.may_answer.clear()
    for reaction in ("anger", "happiness"):
        page.get_by_label("They should feel").select_option(reaction)
        with page.expect_request("**/api/reply"):
            click(page, "Suggest replies")
    demo.may_answer.set()
    best = page.locator("#replies li").first
    expect(best).to_be_visible()
    assert best.locator(".text").inner_text() == HAPPY
    best.get_by_role("button", name="Copy").press("Enter")
    expect(best).to_contain_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == HAPPY
    page.get_by_label("Strength").press("ArrowRight")
    expect(best).to_be_hidden()


def test_the_openapi_page_needs_no_other_host(page):
    page.get_by_role("link", name="The JSON API").click()
    expect(page.locator(".opblock-summary-path")).to_have_count(5)
