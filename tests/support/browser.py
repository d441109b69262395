"""Headless Chromium, which notes every script error and stops every request that would leave the page."""

import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field

import pytest

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@dataclass
class Visit:
    page: object
    errors: list = field(default_factory=list)
    outside_requests: list = field(default_factory=list)


@contextmanager
def visit(url, allowed=None, width=1280):
    """Only addresses that start with `allowed`, by default `url`, are fetched."""
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("no chromium on PATH")
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=chromium, args=_FLAGS) as browser,
    ):
        seen = Visit(browser.new_page(viewport={"width": width, "height": 900}))

        def gate(route):
            if route.request.url.startswith(allowed or url):
                route.continue_()
            else:
                seen.outside_requests.append(route.request.url)
                route.abort()

        seen.page.set_default_timeout(120_000)
        seen.page.route("**/*", gate)
        seen.page.on("pageerror", lambda error: seen.errors.append(str(error)))
        # A request that a content security policy blocks shows up only here.
        seen.page.on("console", lambda message: message.type == "error" and seen.errors.append(message.text))
        seen.page.goto(url)
        yield seen
