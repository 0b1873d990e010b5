import re
import subprocess

import pytest

from tests.support.browser import open_browser_tab
from tests.support.projects import FUSION
from tests.support.sample_project import MARKUP, ORDERS, SampleProject

pytestmark = pytest.mark.real

# Finds text that is smaller than 11 px, or that overflows its card outside a scroll container.
FIND_UNREADABLE_SCRIPT = """[...document.querySelectorAll("section *")].filter(element => {
  const box = element.getBoundingClientRect(), card = element.closest("section").getBoundingClientRect();
  if (!box.width || !element.textContent.trim()) return false;
  const overflows = !element.closest(".scroll") && (box.left < card.left || box.right > card.right);
  return overflows || parseFloat(getComputedStyle(element).fontSize) < 11;
}).map(element => element.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with open_browser_tab(tmp_path_factory.mktemp("profile")) as tab:
        yield tab


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    project = SampleProject(tmp_path_factory.mktemp("shop")).load_orders(
        f"{ORDERS}8,{'W' * 300},,2024-01-03T00:00:00,123456789012\n"
    )
    (path := project.root / "page.html").write_text(project.render_page(include_cells=True), encoding="utf-8")
    return path.as_uri()


@pytest.mark.parametrize("width", [320, 390, 768, 1280])
def test_page_fits_viewport(tab, page, width):
    tab.open_url(page, width)
    assert tab.evaluate_script("document.documentElement.scrollWidth") <= width
    assert tab.evaluate_script(FIND_UNREADABLE_SCRIPT) == []
    assert tab.evaluate_script("document.querySelector('polyline').getBoundingClientRect().height") > 100


def test_page_makes_no_requests_and_escapes_markup(tab, page):
    tab.open_url("about:blank")
    tab.events.clear()
    tab.open_url(page)
    assert MARKUP in tab.evaluate_script("document.body.innerText")
    assert tab.evaluate_script("[document.title, document.images.length, document.scripts.length]") == ["orders", 0, 0]
    requested_urls = {
        event["params"]["request"]["url"] for event in tab.events if event.get("method") == "Network.requestWillBeSent"
    }
    assert requested_urls - {"data:,"} == {page}
    assert not [event for event in tab.events if event.get("method") == "Log.entryAdded"]


def test_open_page_reloads_after_new_file(tab, tmp_path):
    SampleProject(tmp_path)
    command = [FUSION, "watch", "--port=0", "--no-browser", "--folder=in"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            tab.open_url(next(match[0] for line in process.stdout if (match := re.search(r"http://\S+", line))))
            assert "has not run yet" in tab.evaluate_script("document.body.innerText")
            (tmp_path / "in" / "orders" / "a.csv").write_text(ORDERS, encoding="utf-8")
            tab.wait_until("document.body.innerText.includes('1,224.50')")
        finally:
            process.terminate()
