import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import tiny
from gradio_client import Client
from gradio_client.exceptions import AppError
from playwright.sync_api import expect, sync_playwright

from emoelicitor_cli.web.page import launch
from modeling_emoelicitor.loading import open_pipeline
from modeling_emoelicitor.writing import Written

MARKUP = "<img src=x onerror=\"document.title='run'\"><b>bold</b>"


@pytest.fixture(scope="module")
def demo(checkpoint):
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    elicit = open_pipeline(checkpoint)
    write = elicit._write
    # The tiny model cannot write markup, so it is added to its replies.
    elicit._write = lambda *arguments: [Written(f"{reply.text} {MARKUP}") for reply in write(*arguments)]
    running = launch(elicit, None, prevent_thread_lock=True, quiet=True)
    yield running
    running.close()


def test_eight_requests_at_once_each_get_their_own_answer(demo):
    assert demo.local_url.startswith("http://127.0.0.1:")
    client, wanted = Client(demo.local_url, verbose=False, analytics_enabled=False), (tiny.REACTIONS * 3)[:8]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda name: client.predict("I am so tired", name, 2, api_name="/suggest"), wanted))
    for answer, reaction in zip(answers, wanted, strict=True):
        assert {item["reaction"] for item in answer} == {reaction}
        assert f"{tiny.REPLIES[reaction]} {MARKUP}" in [item["reply"] for item in answer]
    with pytest.raises(AppError, match="Unknown reaction '&lt;b&gt;'"):
        client.predict("hello", "<b>", 2, api_name="/suggest")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_in_a_browser(demo):
    with sync_playwright() as playwright:
        page, elsewhere = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.route(
            lambda url: not url.startswith(demo.local_url), lambda r: (elsewhere.append(r.request.url), r.abort())
        )
        page.goto(demo.local_url)
        page.get_by_label("Conversation").fill(f"{MARKUP}\nI am so tired")
        page.get_by_role("button", name="Suggest replies").click()
        suggestion = page.get_by_label("Suggestion 1")
        expect(suggestion).not_to_be_empty(timeout=30_000)
        assert suggestion.input_value().endswith(MARKUP)
        page.get_by_label("Your own draft").fill(tiny.REPLIES["anger"])
        page.get_by_role("button", name="Score my draft").click()
        expect(page.locator("meter").nth(-3)).to_have_attribute("aria-label", "anger", timeout=30_000)
        assert (page.title(), page.locator("img[src=x]").count(), elsewhere) == ("EmoElicitor", 0, [])
