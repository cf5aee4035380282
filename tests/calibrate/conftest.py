from tests.boards.conftest import _shared_set_up, _short_sleeps  # noqa: F401
