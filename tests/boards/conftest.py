import pytest

from leakbench.capture.boards.image import Image
from leakbench.capture.boards.rehearsal import Rehearsal
from leakbench.capture.boards.scope import library

_known = {}


def share(monkeypatch, owner, name, key):
    """Calls whose arguments have the same `key` get the result of the first, in any test."""
    make = getattr(owner, name)

    def made_once(*arguments, **named):
        if (whole := (owner, *key(*arguments, **named))) not in _known:
            _known[whole] = make(*arguments, **named)
        return _known[whole]

    monkeypatch.setattr(owner, name, made_once)


@pytest.fixture(autouse=True)
def _shared_set_up(monkeypatch, short_sleeps):
    """Many tests run one campaign several times, and none edits its sources in between. And the
    library tries all 65,000 dividers of the clock twice whenever a scope is set up."""

    def of_image(campaign, chip, stopping=False):
        return campaign.path, repr(campaign.tables), chip, stopping

    def of_rehearsal(image, settings, first=None):
        return id(image), settings.clock_hz, settings.masks, first and (first.seed, *first.inputs)

    clock = library().capture.scopes._OpenADCInterface.ClockSettings
    share(monkeypatch, Image, "of", of_image)
    share(monkeypatch, Rehearsal, "of", of_rehearsal)
    share(monkeypatch, clock, "_calculateClkGenMulDiv", lambda _, *frequencies: frequencies)
