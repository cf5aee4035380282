from tests.boards.conftest import _shared_clock_dividers, _shared_images, _short_sleeps  # noqa: F401
