"""Users' text, made fit for a line of any output."""


def printable(text: object) -> str:
    """XML and UTF-8 cannot hold every character that a name or a source line can."""
    return "".join(c if c.isprintable() or c in "\n\t" else "?" for c in str(text))


def one_line(text: object, limit: int = 1000) -> str:
    line = printable(" ".join(str(text).split()))
    return line if len(line) <= limit else line[: limit - 3] + "..."
