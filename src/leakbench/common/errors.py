"""The errors that leakbench raises."""

from collections.abc import Iterable


class LeakbenchError(Exception):
    """The base of all errors whose message is meant for the user."""


class InputError(LeakbenchError):
    """A campaign, firmware or other input cannot be used. The command exits with status 2."""


class TargetError(LeakbenchError):
    """The firmware crashed, hung or computed a wrong result, so the run has no verdict."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, if any is near."""
    import difflib

    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    return f"; did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""
