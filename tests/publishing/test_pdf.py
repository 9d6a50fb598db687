"""The PDF build."""

import re
import shutil
import subprocess

import nbformat
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from PIL import Image

from thesis_lib import cli
from thesis_lib.publishing import build, notebooks, pdf
from thesis_lib.reporting import interactive, tables
from thesis_lib.utils.output_keys import INTERACTIVE_KEY

MARKUP = r"<b>a|b</b> *c* $d$ \input{e} 5% #f_g^h & [i](j) {ref}`k`"
EXERCISES = "".join(
    f"**Exercise 1.{number}** {question}\n\n:::{{dropdown}} Solution\n{solution}\n:::\n\n"
    for number, question, solution in ((1, "Add.", "Two."), (2, "Halve.", "One."))
)
APPENDIX = """\
# Appendix B: the tables

```{only} html
Only on the screen.
```

```{only} latex
Only on paper.
```

:::{dropdown} A proof
It is printed open, -1 and not `-2`, 3 × 3.
:::

::::{dropdown} The numbers
:::{table} Equations.
| Where |
|---|
| {eq}`sum` |
:::
::::

$$ 1 + 1 $$ (sum)

"""


def make_interactive_output():
    """Return an output whose static form is an image of 37 x 23 pixels."""
    png = interactive.encode_data_url(Image.new("RGB", (37, 23))).partition(",")[2]
    metadata = {INTERACTIVE_KEY: '<div id="live">On screen</div>'}
    return nbformat.v4.new_output("display_data", {"image/png": png}, metadata=metadata)


def has_latex():
    try:
        pdf.require_latex()
    except ValueError:
        return False
    return bool(shutil.which("pdftotext"))


def test_missing_latex_is_reported_before_any_chapter_runs(book, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SystemExit, match=r"(?s)cannot find xelatex.*apt-get install.*texlive-xe"):
        cli.main(["build", "--pdf", "-p", "seed", "13"])
    assert not (tmp_path / "_build").exists()


@pytest.mark.skipif(not has_latex(), reason="LaTeX or pdftotext is not installed")
def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setattr(pdf, "REQUIRED_FILES", (*pdf.REQUIRED_FILES, "no-such-package.sty"))
    with pytest.raises(ValueError, match=r"cannot find no-such-package\.sty\. On Debian"):
        pdf.require_latex()


@pytest.mark.skipif(not has_latex(), reason="LaTeX or pdftotext is not installed")
def test_pdf_contains_all_visible_content_in_order(book, tmp_path, capsys):
    notebook = notebooks.read_source("01_tiny")
    notebook.cells += [
        nbformat.v4.new_code_cell("folded = 1", metadata={"tags": ["hide-input"]}),
        nbformat.v4.new_code_cell("figures.plot_omitted(result)"),
        nbformat.v4.new_markdown_cell(EXERCISES),
        nbformat.v4.new_code_cell("slider", outputs=[make_interactive_output()]),
        nbformat.v4.new_code_cell(f"wrapped = '{'x' * 150}'"),
    ]
    nbformat.write(notebook, book / "notebooks/01_tiny.ipynb")
    wide_table = pd.DataFrame({f"column_{i}": range(1000 * i, 1000 * i + 70) for i in range(1, 15)})
    names_table = pd.DataFrame({"name": [MARKUP, "кот ✓ ≈", "bell\a", "long" * 60, "猫"]})
    (book / "book/tables.md").write_text(
        f"{APPENDIX}{tables.format_markdown_table(wide_table, {})}\n\n"
        f":::{{table}} Names, after {{cite}}`a`.\n"
        f"{tables.format_markdown_table(names_table, {})}\n:::\n",
        "utf-8",
    )
    (book / "book/bibliography.md").write_text("# Bibliography\n\n```{bibliography}\n```\n")
    (book / "book/references.bib").write_text("@misc{a, author={Ann Other}, title={Work}}")
    (book / "_toc.yml").write_text(
        "format: jb-book\nroot: book/index\nparts:\n"
        "- {caption: Chapters, numbered: 2, chapters: [file: notebooks/01_tiny.ipynb]}\n"
        "- {caption: Appendices, chapters: [file: book/tables, file: book/bibliography]}\n"
    )
    output_directory = tmp_path / "50% d'été #1"
    build.build_book({}, output_directory, pdf=True)

    warnings = capsys.readouterr().err
    assert "fonts lack 猫;" in warnings
    assert "too wide" not in warnings
    text = subprocess.check_output(
        ["pdftotext", "-layout", output_directory / "book.pdf", "-"], text=True
    )
    normalized_text = " ".join(text.split())
    order_pattern = (
        "Contents.*Chapter 1 Tiny.*Appendix B The tables.*Table B.2. Names.*Bibliography.*Other"
    )
    assert re.search(order_pattern, normalized_text, re.IGNORECASE)
    for expected in (
        "Only on paper",
        "printed open",
        "continued from",
        "14,069",
        "кот ✓ ≈",
        MARKUP,
    ):
        assert expected in normalized_text
    assert "A proof It is printed open, \N{MINUS SIGN}1 and not -2, 3 × 3." in normalized_text
    assert re.search(r"(?s)Add\..*Halve\..*\f.*Solution 1\.1\s+Two\..*Solution 1\.2\s+One\.", text)
    assert "Equations. Where (B.1)" in normalized_text
    for omitted in ("screen", "folded", "The numbers", "plot_omitted"):
        assert omitted not in normalized_text
    page = BeautifulSoup(
        (output_directory / "html/book/tables.html").read_text("utf-8"), "html.parser"
    )
    assert "3\xa0×\xa03" in page.text
    assert MARKUP in [cell.text for cell in page.select("td")]
    images = subprocess.check_output(["pdfimages", "-list", output_directory / "book.pdf"])
    assert re.search(rb"image +37 +23 ", images)
    assert '<div id="live">' in (output_directory / "html/notebooks/01_tiny.html").read_text(
        "utf-8"
    )
    pdf_link = output_directory / "html/book" / page.select_one("a.btn-pdf")["href"]
    assert pdf_link.read_bytes() == (output_directory / "book.pdf").read_bytes()
