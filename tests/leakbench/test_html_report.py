"""report.html, as a parser and as a browser read it."""

import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import minijinja
import numpy as np
import pytest

from leakbench.common.templates import templates_in
from leakbench.render.pages.leakage import render_html

MARKUP = "<b id=injected>&amp;"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append({"tag": tag, **dict(attributes)})

    def handle_data(self, data):
        self.text += data

    def values(self, attribute):
        return [element[attribute] for element in self.elements if attribute in element]


@pytest.fixture
def page_with_markup(project):
    """The campaign's name, the file's name and the source line all look like HTML."""
    source = f"void f(int *y, int *x) {{ y[0] = x[0] ^ x[1]; /* {MARKUP} Größe */ }}"
    firmware = project.sources({f"{MARKUP}.c": source})
    project.run("f", file=f"{MARKUP}.toml", firmware=firmware, options={"out": project.folder})
    return project.folder / "report.html"


def check_markup_stays_text(page):
    assert "injected" not in page.values("id")
    for text in (f"LEAK {MARKUP}", f"{MARKUP}.c:1", f"/* {MARKUP} Größe */"):
        assert text in page.text


def test_users_text_stays_text(page_with_markup):
    check_markup_stays_text(Page(page_with_markup.read_text("utf-8")))


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_a_browser_reads_it_the_same_way(project, page_with_markup):
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    options += ["--host-resolver-rules=MAP * ~NOTFOUND"]
    options += [f"--user-data-dir={project.folder / 'profile'}", "--dump-dom"]
    done = subprocess.run(
        ["chromium", *options, page_with_markup.as_uri()],
        capture_output=True,
        encoding="utf-8",
        timeout=120,
        check=True,
    )
    check_markup_stays_text(page := Page(done.stdout))
    assert "plot-order1" in page.values("id")


def test_it_needs_no_other_file_and_each_mark_leads_to_its_finding(project):
    report = project.run("unmasks", test={"orders": [1, 2]})
    page = Page(render_html(report))
    assert {"plot-order1", "plot-order2"} <= set(page.values("id"))
    assert not page.values("src")
    rows = [name for name in page.values("id") if name.startswith("finding")]
    links = set(page.values("href"))
    assert {f"#{name}" for name in rows} <= links <= {f"#{name}" for name in page.values("id")}
    assert len(rows) == len(report.findings) > 1
    assert all(finding.advice in page.text for finding in report.findings)


def test_one_peak_in_a_million_samples_is_drawn_and_the_page_stays_small(project):
    curve = np.zeros(1_000_000)
    curve[750_001] = -1e9
    html = render_html(replace(project.run(), curves={"order1": curve}, plots={}))
    (points,) = Page(html).values("points")
    x, y = np.array([point.split(",") for point in points.split()], float).T
    assert (x[y.argmax()], y.max(), y.min()) == (750, 240, 120)
    assert len(html) < 100_000


def test_an_order_that_only_the_sum_has_gets_its_curve(project):
    page = Page(render_html(project.run("unmasks", test={"orders": [4], "traces": 2048})))
    assert "plot-order4" in page.values("id")


def test_a_page_escapes_what_macros_print_once_and_refuses_an_unknown_name(tmp_path):
    page = "{% macro b(x) %}<b>{{ x }}</b>{% endmacro %}{{ b(text) }}{{ 1 if false }}"
    (tmp_path / "page").write_text(page)
    templates = templates_in(tmp_path, html=True)
    assert templates.render_template("page", text="a/<i>&") == "<b>a/&lt;i&gt;&amp;</b>"
    with pytest.raises(minijinja.TemplateError, match="undefined"):
        templates.render_template("page")
