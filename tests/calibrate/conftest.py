from tests.boards.conftest import _shared_set_up  # noqa: F401
