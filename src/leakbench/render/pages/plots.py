"""The one plotter. A `Plot` is finished SVG; plots.js adds zoom, hover and saving to it."""

import base64
import json
import math
import struct
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

RED, GREY = "#d1343a", "#888888"
COLOURS = ("#2b7bd6", "#9a62d0", "#1d8a4b", "#b27300")
MAX_VALUES = 1 << 22
"""A longer curve keeps the lowest and the highest value of each group of samples."""


class Axis(Struct, frozen=True):
    label: str
    low: float
    high: float
    ticks: Mapping[float, str] | None = None
    """By default round numbers."""
    log: bool = False
    whole: bool = False
    """Whether only whole numbers get a tick."""

    def share(self, values: ArrayLike) -> NDArray[np.float64]:
        """From 0 at `low` to 1 at `high`. A value off the scale lies on its edge."""
        scale: Any = np.log if self.log else np.asarray
        low, high, inside = map(scale, (self.low, self.high, np.clip(values, self.low, self.high)))
        return np.asarray((inside - low) / (high - low), float)

    def labels(self) -> Mapping[float, str]:
        if self.ticks is not None:
            return self.ticks
        if self.log:
            powers = range(math.ceil(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
            return {10.0**power: f"{10.0**power:,.10g}" for power in powers}
        least = max((self.high - self.low) / 8, self.whole)
        step = next(s for n in (1, 2, 5, 10) if (s := n * 10 ** (math.log10(least) // 1)) >= least)
        numbers = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return {number * step: f"{number * step:,.10g}" for number in numbers}


class Plot:
    """Draw on it, and put it in a template as `{{ plot }}`. Later parts cover earlier ones."""

    def __init__(
        self, name: str, description: str, x: Axis, y: Axis, width: int = 1000, height: int = 240
    ) -> None:
        self._x, self._y, self._width, self._height = x, y, width, height
        self._zoom: dict[str, Any] = {"curves": [], "x": x.label, "y": y.label, "signed": y.low < 0}
        self._key_at = 0
        self._figure = Element("figure", id=f"plot-{name}", style=f"max-width: {width + 90}px")
        box = f"-70 -42 {width + 90} {height + 100}"
        self._svg = self._add("svg", self._figure, viewBox=box, role="img", aria_label=description)
        self._svg.attrib |= {"font-family": "sans-serif", "font-size": "12", "fill": "currentColor"}
        self._add("rect", class_="frame", width=width, height=height, fill="none", stroke=GREY)
        across = self._add("g", class_="x", text_anchor="middle")
        for value, label in x.labels().items():
            tick = self._add("g", across, transform=self._at(x=value))
            self._add("path", tick, d=f"M0 {height}v5", stroke=GREY)
            self._add("text", tick, label, y=height + 18)
        up = self._add("g", class_="y", text_anchor="end")
        for value, label in y.labels().items():
            tick = self._add("g", up, transform=self._at(y=value))
            self._add("path", tick, d=f"M-5 0H{width}", stroke=GREY, opacity=0.2)
            self._add("text", tick, label, x=-8, y=4)
        self._add("text", None, x.label, x=width / 2, y=height + 52, text_anchor="middle")
        turned = f"translate(-56 {height / 2}) rotate(-90)"
        self._add("text", None, y.label, transform=turned, text_anchor="middle")

    def __html__(self) -> str:
        if self._zoom["curves"]:
            self._figure.set("data-zoom", json.dumps(self._zoom))
        return tostring(self._figure, "unicode", method="html")

    def key(self, name: str, colour: str) -> None:
        """An entry of the legend. A click on it hides the lines of that colour."""
        entry = self._add("g", class_="key", transform=f"translate({self._key_at} -36)")
        self._add("rect", entry, width=12, height=12, fill=colour)
        self._add("text", entry, name, x=16, y=10)
        self._key_at += 34 + 6 * len(name)

    def line(self, x: ArrayLike, y: ArrayLike, name: str, colour: str, dots: bool = True) -> None:
        """Through a few points, each of which shows its values on hover."""
        self._add("polyline", points=self._points(x, y), fill="none", stroke=colour)
        for at, value in zip(np.ravel(x), np.ravel(y), strict=True) if dots else ():
            dot = self._add(
                "circle", r=3, fill=colour, stroke=colour, transform=self._at(at, value)
            )
            self._add("title", dot, f"{name}, {at:,.10g} {self._x.label}: {value:,.4g}")
        self.key(name, colour)

    def curve(self, values: NDArray[Any], name: str, step: float) -> None:
        """A value for each sample of the x axis. The zoom has them as 16-bit counts of `step`."""
        first, number = math.ceil(self._x.low), len(self._zoom["curves"])
        colour = COLOURS[number % len(COLOURS)]
        size = math.ceil(len(values) / self._width)
        points = self._points(
            first + np.arange(0, len(values), size).repeat(2), _extremes(values, size)
        )
        style = {"fill": "none", "stroke": colour, "opacity": 0.7 if number else 1}
        self._add("polyline", class_="curve", points=points, stroke_linejoin="round", **style)
        self.key(name, colour)
        group = 1 if len(values) <= MAX_VALUES else math.ceil(2 * len(values) / MAX_VALUES)
        counts = np.rint((_extremes(values, group) if group > 1 else values) / step)
        self._zoom["curves"].append(_packed(counts.clip(-32767, 32767).astype("<i2")))
        self._zoom |= {"first": first, "samples": len(values), "group": group, "step": step}

    def stretches(self, numbers: NDArray[Any], names: Sequence[str]) -> None:
        """Names each sample of the curves, such as by its function: bands, and a hover's text."""
        starts = np.flatnonzero(np.diff(numbers, prepend=-1))
        runs = np.concatenate([starts, numbers[starts]]).astype("<u4")
        self._zoom |= {"names": names, "runs": _packed(runs)}

    def levels(self, values: Iterable[float], name: str, colour: str, dashes: int = 0) -> None:
        style = {"d": f"M0 0H{self._width}", "stroke": colour, "stroke_dasharray": dashes}
        for value in values:
            self._add("path", data_y=value, transform=self._at(y=value), **style)
        self.key(name, colour)

    def mark(self, x: float, label: str, link: str | None = None) -> None:
        """A triangle above the plot."""
        parent = self._add("a", href=link) if link else None
        shape = {"d": "M0 -2l-5 -10h10z", "fill": RED, "transform": self._at(x)}
        self._add("title", self._add("path", parent, data_x=x, **shape), label)

    def ring(self, x: float, y: float, label: str) -> None:
        shape = {"r": 10, "fill": "transparent", "stroke": RED, "transform": self._at(x, y)}
        self._add("title", self._add("circle", **shape), label)

    def stairs(self, edges: NDArray[Any], tops: NDArray[Any], colour: str) -> None:
        """Fills each interval between two edges up to its top."""
        heights = np.concatenate([[self._y.low], tops.repeat(2), [self._y.low]])
        self._add("polygon", points=self._points(edges.repeat(2), heights), fill=colour)

    def cells(self, numbers: NDArray[Any], palette: Sequence[str]) -> None:
        """Covers the plot with a colour for each cell, row 0 lowest. -1 stays empty."""
        size = {"width": self._width, "height": self._height, "preserveAspectRatio": "none"}
        source = "data:image/png;base64," + base64.b64encode(_png(numbers[::-1], palette)).decode()
        self._add("image", href=source, style="image-rendering: pixelated", **size)

    def _add(
        self, tag: str, parent: Element | None = None, text: str | None = None, /, **values: Any
    ) -> Element:
        attributes = {key.rstrip("_").replace("_", "-"): str(v) for key, v in values.items()}
        element = SubElement(self._svg if parent is None else parent, tag, attributes)
        element.text = text
        return element

    def _points(self, x: ArrayLike, y: ArrayLike) -> str:
        across = np.ravel(self._width * self._x.share(x)).tolist()
        down = np.ravel(self._height * (1 - self._y.share(y))).tolist()
        return " ".join(map("{:.1f},{:.1f}".format, across, down))

    def _at(self, x: float = -math.inf, y: float = math.inf) -> str:
        return f"translate({self._points(x, y)})"


def _extremes(values: NDArray[Any], size: int) -> NDArray[Any]:
    """The lowest and the highest of each group in turn, so that no peak is lost."""
    starts = np.arange(0, len(values), size)
    return np.column_stack([each.reduceat(values, starts) for each in (np.fmin, np.fmax)]).ravel()


def _packed(array: NDArray[Any]) -> str:
    packer = zlib.compressobj(strategy=zlib.Z_RLE)  # noise has no longer matches to search for
    return base64.b64encode(packer.compress(array.tobytes()) + packer.flush()).decode()


def _png(numbers: NDArray[Any], palette: Sequence[str]) -> bytes:
    """With a palette whose entry 0 is transparent. Each row starts with its filter, 0."""
    chunks = (
        b"IHDR" + struct.pack(">II5B", *numbers.shape[::-1], 8, 3, 0, 0, 0),
        b"PLTE" + bytes.fromhex("000000" + "".join(palette).replace("#", "")),
        b"tRNS\0",
        b"IDAT" + zlib.compress(np.pad(numbers + 1, ((0, 0), (1, 0))).astype("u1").tobytes()),
        b"IEND",
    )
    framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
