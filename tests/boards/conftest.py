import time

import pytest

from leakbench.capture.boards.image import Image
from leakbench.capture.boards.scope import library
from leakbench.capture.boards.software.board import POLL_SECONDS

_images, _dividers = {}, {}


@pytest.fixture(autouse=True)
def _short_sleeps(monkeypatch):
    """The waits are for hardware to settle, which the software board does at once. Its own wait
    stays, or the library would spin until its timeout."""
    sleep = time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: seconds == POLL_SECONDS and sleep(seconds))


@pytest.fixture(autouse=True)
def _shared_images(monkeypatch):
    """Many tests run one campaign several times, and none edits its sources in between."""
    build = Image.of

    def built_once(campaign, chip, stopping=False):
        key = campaign.path, repr(campaign.tables), chip, stopping
        if key not in _images:
            _images[key] = build(campaign, chip, stopping)
        return _images[key]

    monkeypatch.setattr(Image, "of", built_once)


@pytest.fixture(autouse=True)
def _shared_clock_dividers(monkeypatch):
    """Twice in each set-up, the library tries all 65,000 of them."""
    settings = library().capture.scopes._OpenADCInterface.ClockSettings
    search = settings._calculateClkGenMulDiv

    def searched_once(clock, *frequencies):
        if frequencies not in _dividers:
            _dividers[frequencies] = search(clock, *frequencies)
        return _dividers[frequencies]

    monkeypatch.setattr(settings, "_calculateClkGenMulDiv", searched_once)
