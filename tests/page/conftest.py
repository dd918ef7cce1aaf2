"""One lab and one browser for all tests of the page, each of which has folders of its own."""

import importlib.util
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from netlab import Lab
from netlab.browser import Browser, Page

INTEGRATION = Path(__file__).parents[1] / "integration"
sys.path.append(str(INTEGRATION))
_spec = importlib.util.spec_from_file_location("integration_conftest", INTEGRATION / "conftest.py")
_shared = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_shared)
lab, mesh = _shared.lab, _shared.mesh
pytest_configure = _shared.pytest_configure
pytest_runtest_makereport = _shared.pytest_runtest_makereport


@pytest.fixture(scope="session")
def house():
    """`desk` shows the page. `nas` is its peer, and shares `pool`."""
    with Lab() as made:
        hosts = made.host("desk"), made.host("nas")
        wires = [made.wire(*hosts, kind) for kind in ("thunderbolt", "wifi")]
        desk, nas = map(made.node, hosts)
        pool = nas.files / "pool"
        pool.mkdir()
        nas.run("share", "add", "pool", pool, "--writable")
        desk.pair(nas)
        browser = Browser(desk)
        desk.up()
        nas.up()
        desk.wait_route(nas, "thunderbolt")
        with Page(desk) as page:
            browser.open(page.url)
            browser.see("#right[aria-busy=false]")
            yield SimpleNamespace(lab=made, desk=desk, nas=nas, pool=pool, wires=wires, page=page,
                                  browser=browser)
        browser.close()
        assert not made.stop_nodes()


@pytest.fixture
def browser(house):
    """The page, freshly opened. No name may have become an element, and nothing may have failed."""
    browser = house.browser
    browser.resize(1240, 860)
    browser.use_scheme("light")
    browser.reload()
    browser.see("#health", "Ready")
    browser.see("#right[aria-busy=false]")
    yield browser
    assert not browser.evaluate("document.querySelectorAll('img, b, #injected').length")
    problems, browser.problems = browser.problems, []
    assert not problems
    assert all(url.startswith((house.page.origin, "data:")) for url in browser.requests)


@pytest.fixture
def shot(house):
    """shot(name) keeps a picture of the page, if FOURWIRE_SHOTS names a folder."""
    def take(name, browser=house.browser):
        if folder := os.environ.get("FOURWIRE_SHOTS"):
            os.makedirs(folder, exist_ok=True)
            browser.screenshot(Path(folder, f"{name}.png"))
    return take
