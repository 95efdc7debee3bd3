"""The built-in page, in headless Chromium. ENGINE_TEST_SCREENSHOTS names a folder for pictures of it."""

import os
import shutil

import pytest
from served import ScriptedServer, Server, wait_until

playwright = pytest.importorskip("playwright.sync_api", reason="the playwright package is not installed")
HOSTILE = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script>'


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    if not program:
        pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=["--no-proxy-server"])


@pytest.fixture
def page(browser):
    with browser.new_page(viewport={"width": 1200, "height": 700}) as page:
        page.set_default_timeout(120_000)
        yield page


def take_picture(page, name):
    if folder := os.environ.get("ENGINE_TEST_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png")


def ask(page, text):
    page.fill("#question", text)
    page.press("#question", "Enter")


def test_a_chat_from_the_key_to_a_stopped_answer(engine, page):
    addresses, failures = [], []
    page.on("request", lambda request: addresses.append(request.url))
    page.on("pageerror", lambda error: failures.append(error))
    with ScriptedServer(engine, env={"ENGINE_API_KEY": "secret"}) as server:
        page.goto(server.url)
        page.fill("#key", "secret")
        page.press("#key", "Enter")
        assert "in use" in page.inner_text(".plugin:has-text('scripted:0')")

        server.say(f"<think>They want <b>markup</b>.</think>Here: {HOSTILE}\n```html\n<p>Code</p>\n```\nEnjoy.</s>")
        ask(page, "Show me <i>HTML</i>.")
        assert "tokens/s" in page.inner_text(".speeds")
        assert page.inner_text(".reasoning") == "They want <b>markup</b>."
        assert HOSTILE in page.inner_text(".answer") and page.inner_text(".answer pre").strip() == "<p>Code</p>"
        assert page.locator("#turns :is(img, script, b, i)").count() == 0 and page.evaluate("window.hacked") is None

        server.say("And so on. ", "slowly")
        ask(page, "Go on.")
        page.wait_for_selector(".answer:has-text('And so on. And')")
        assert "Enjoy." in server.prompt()
        page.click("#send:has-text('Stop')")
        page.wait_for_selector(".speeds:has-text('Stopped')")
        metrics = {"path": "/metrics", "headers": {"x-api-key": "secret"}}
        wait_until(lambda: 'cancelled_total{model="qwen_json"} 1' in server.request(**metrics).text)
        take_picture(page, "chat")
        assert not failures and all(address.startswith(server.url) for address in addresses)


def test_a_skipped_backend_shows_its_reason(engine, page):
    (engine.home / "plugins").mkdir()
    (engine.home / "plugins" / "broken.so").write_text("This is no library.")
    with Server(engine, "demo", "--threads", 1, env={"ENGINE_PLUGIN_PATH": engine.home / "plugins"}) as server:
        page.goto(server.url)
        broken = next(plugin for plugin in server.json("/v1/backends")["plugins"] if plugin["name"] == "broken")
        assert broken["message"] in page.inner_text(".plugin:has(h3:has-text('broken'))")
        take_picture(page, "backends")
