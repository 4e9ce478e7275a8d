import html

import pytest

from cotstates.report.page import render_page
from tests.report.linking import unlinked


@pytest.fixture
def visit(browser, tmp_path):
    """Open a report from disk. Any console error or request fails the test."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    path = tmp_path / "report.html"
    page.on("request", lambda request: request.url != path.as_uri() and faults.append(request.url))

    def visit(analysis, figures=False, width=1100, height=800, sandboxed=False):
        text = analysis  # a page that several tests share
        if not isinstance(text, str):
            assert unlinked(analysis) == []
            text = render_page(analysis, None if figures is True else figures or {})
        if sandboxed:
            text = (
                '<meta charset="utf-8"><iframe sandbox="allow-scripts" width="700" height="600" '
                f'srcdoc="{html.escape(text)}"></iframe>'
            )
        path.write_text(text, encoding="utf-8")
        page.set_viewport_size({"width": width, "height": height})
        page.goto(path.as_uri())
        return page.frame_locator("iframe") if sandboxed else page

    yield visit
    page.close()
    assert faults == []
