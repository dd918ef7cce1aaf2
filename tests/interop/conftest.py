"""The integration tests' fixtures, and strongSwan's log beside the nodes' when a test fails."""

import importlib.util
from pathlib import Path

import pytest

LOG_LINES_SHOWN = 60

_spec = importlib.util.spec_from_file_location(
    "integration_conftest", Path(__file__).parents[1] / "integration" / "conftest.py")
_shared = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_shared)
lab, mesh = _shared.lab, _shared.mesh
pytest_configure = _shared.pytest_configure
pytest_runtest_makereport = _shared.pytest_runtest_makereport


@pytest.fixture(autouse=True)
def show_charon(lab):
    """pytest shows what a test printed only if it failed."""
    yield
    for path in lab.folder.glob("strongswan-*/charon.log"):
        print(path.parent.name, *path.read_text(errors="replace").splitlines()[-LOG_LINES_SHOWN:],
              sep="\n")
