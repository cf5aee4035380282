import time
from dataclasses import replace

import pytest

from leakbench.capture.boards import image

_BUILT = {}


@pytest.fixture(autouse=True)
def _short_sleeps(monkeypatch):
    """The waits are for hardware to settle, which the software board does at once."""
    sleep = time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: sleep(min(seconds, 0.001)))


@pytest.fixture(autouse=True)
def _one_build_each(monkeypatch):
    """Building takes longer than most of these captures."""
    load = image.load_firmware

    def cached(campaign, chip, buffers, flags, board):
        tables = campaign.tables
        sources = [campaign.resolve(source) for source in tables.firmware.sources]
        texts = [(path, path.is_file() and path.read_text()) for path in sources]
        window = tables.test.window, tables.test.public
        key = repr((texts, tables.firmware, tables.call, tables.data, tables.randomness, window))
        if key not in _BUILT:
            _BUILT[key] = load(campaign, chip, buffers, flags, board)
        return replace(_BUILT[key], campaign=campaign)

    monkeypatch.setattr(image, "load_firmware", cached)
