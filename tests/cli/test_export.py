"""`thesis export`, on a book of two tiny chapters."""

import os
import subprocess
import sys
from xml.etree import ElementTree

import pandas as pd
import pytest
from PIL import Image

from thesis_lib import cli
from thesis_lib.publishing import notebooks
from thesis_lib.publishing.export import chapters
from thesis_lib.publishing.export.labels import find_figures

CELLS = r"""
```{code-cell} ipython3
import matplotlib.pyplot as plt
import pandas as pd
from thesis_lib.reporting import plots, style
from thesis_lib.reporting.this_run import show_figure
from thesis_lib.tables import quote, show_table
style.use_style()
rows = pd.DataFrame({"source": ["reference", "this run"], "value": [1 / 3, seed]})
show_table("values", rows.assign(data="=a_b $x$"))
show_table("layer_sizes", [{"units": 1200}])
quote(total=2.5)
def plot_bars(table):
    plt.bar(table["source"], table["value"])
```

`````{dropdown} The numbers
:::{table} Values out of {glue:text}`total:.2f`.
:name: table-tiny-values

```{glue:md} values
:format: myst
```
:::
`````

```{table} Costs.
:name: table-tiny-costs

| Form | Cost |
|---|---|
| *whole* | $k^2$ |
```

```{code-cell} ipython3
---
mystnb: {figure: {name: figure-tiny-bars, caption: Bars.}}
---
show_figure(plot_bars, rows)
```

```{code-cell} ipython3
---
mystnb: {figure: {name: figure-tiny-photo, caption: A photograph.}}
---
plt.imshow([[0, 1]])
plt.title("a title")
plots.show_as_jpeg()
```

```{code-cell} ipython3
---
mystnb: {figure: {name: figure-tiny-optional, caption: Optional.}}
---
if seed == 1:
    plt.plot([0, 1])
```
"""


@pytest.fixture(autouse=True)
def two_chapters(book):
    source = (book / "notebooks/01_tiny.md").read_text()
    (book / "notebooks/01_tiny.md").write_text(source + CELLS)
    static_table = "\n```{table} One.\n:name: table-other-one\n\n| a |\n|---|\n| 1 |\n```\n"
    (book / "notebooks/02_other.md").write_text(source + static_table)


@pytest.fixture
def exported_chapters(monkeypatch):
    """The arguments of each call to `export_chapter`, which does not run."""
    calls = []
    monkeypatch.setattr(os, "cpu_count", lambda: 1)  # a worker process would not see the mocks
    monkeypatch.setattr(chapters, "export_chapter", lambda *arguments: calls.append(arguments[:3]))
    return calls


def list_names(directory):
    return sorted(path.name for path in directory.iterdir() if not path.name.startswith("."))


def test_a_chapter_gives_each_figure_and_table_with_this_run(tmp_path, capsys):
    cli.main(["export", "tiny", "-p", "seed", "7", "--out", "paper"])
    directory = tmp_path / "paper"
    output, errors = capsys.readouterr()
    assert output == f"Wrote 12 files to {directory}\n"
    assert "figure-tiny-optional is not drawn with these parameters; skipping it." in errors

    bars = (directory / "figure-tiny-bars.svg").read_text("utf-8")
    assert "this run" in bars
    assert not ElementTree.fromstring(bars).findall(".//{*}image")
    pdf = (directory / "figure-tiny-bars.pdf").read_bytes()
    assert b"/FontFile2" in pdf  # TrueType
    assert b"/Subtype /Image" not in pdf
    assert Image.open(directory / "figure-tiny-bars.png").width == pytest.approx(2400, rel=0.03)
    photo = (directory / "figure-tiny-photo.svg").read_text("utf-8")
    assert "a title" in photo
    assert len(ElementTree.fromstring(photo).findall(".//{*}image")) == 1

    assert (directory / "table-tiny-values.csv").read_text().splitlines() == [
        "source,value,data",
        "reference,0.3333333333333333,'=a_b $x$",
        "this run,7,'=a_b $x$",
    ]
    latex = (directory / "table-tiny-values.tex").read_text("utf-8")
    assert latex.startswith("% Values out of 2.50.\n\\begin{tabular}{lrl}\n\\toprule")
    assert r"this run & 7.00 & =a\_b \$x\$ \\" in latex
    assert (directory / "table-tiny-costs.csv").read_text() == "Form,Cost\nwhole,$k^2$\n"
    assert r"\emph{whole} & $k^2$ \\" in (directory / "table-tiny-costs.tex").read_text()
    assert (directory / "table-tiny-layer-sizes.csv").read_text() == "units\n1200\n"


def test_a_named_figure_is_exported_without_running_the_later_cells(book, tmp_path):
    with (book / "notebooks/01_tiny.md").open("a") as source:
        source.write("\n```{code-cell} ipython3\nraise ValueError\n```\n")
    cli.main(["export", "figure-tiny-optional", "-p", "seed", "1"])
    expected = [f"figure-tiny-optional.{each}" for each in ("pdf", "png", "svg")]
    assert list_names(tmp_path / "_build/export") == expected


@pytest.mark.parametrize(
    ("target", "outputs", "message"),
    [
        ("figure-tiny-optional", [], r"optional is not drawn .* `if seed == 1:`"),
        ("1", [{"data": {"image/png": ""}}], "bars displays a figure that pyplot did not create"),
    ],
)
def test_a_named_or_displayed_figure_is_not_skipped(monkeypatch, target, outputs, message):
    def set_outputs(notebook, chapter, **environment):
        for cell in find_figures(notebook).values():
            cell.outputs = outputs
        return notebook

    monkeypatch.setattr(notebooks, "run_notebook", set_outputs)
    with pytest.raises(SystemExit, match=message):
        cli.main(["export", target])


def test_a_label_runs_only_its_chapter_and_writes_only_its_files(tmp_path, monkeypatch):
    executed_chapters = []

    def record_chapter(notebook, chapter, **environment):
        executed_chapters.append(chapter)
        return notebook

    monkeypatch.setattr(notebooks, "run_notebook", record_chapter)
    cli.main(["export", "table-other-one"])
    assert executed_chapters == ["02_other"]
    assert list_names(tmp_path / "_build/export") == ["table-other-one.csv", "table-other-one.tex"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["table-tiny-costs"], ("01_tiny", {"profile": "reference"}, ["table-tiny-costs"])),
        (["table-tiny-costs", "1", "-p", "seed", "3"], ("01_tiny", {"seed": 3}, None)),
        (["other", "--profile", "cpu"], ("02_other", {"profile": "cpu"}, None)),
    ],
)
def test_the_profile_is_reference_unless_a_run_is_described(exported_chapters, arguments, expected):
    cli.main(["export", *arguments])
    assert exported_chapters == [expected]


def test_no_target_exports_every_chapter_and_the_scoreboard(exported_chapters, tmp_path):
    cli.main(["export", "--out", "paper"])
    assert [chapter for chapter, _, _ in exported_chapters] == ["01_tiny", "02_other"]
    claims = pd.read_csv(tmp_path / "paper/scoreboard.csv", dtype={"section": str})
    assert {"reproduced", "out of scope"} <= set(claims["verdict"])
    assert claims["primary"].sum() == 12
    lenet = claims.query("label == 'table-models-lenet'").iloc[0]
    assert lenet[["section", "reported", "unit"]].tolist() == ["2.1.3", "99.1%", "%"]
    assert 90 < lenet["low"] < lenet["estimate"] < lenet["high"] <= 100
    assert claims.dropna(subset="improvement")["improvement_estimate"].notna().any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["1", "figure-tiny-bar"], "no chapter or label .* Did you mean 'figure-tiny-bars'"),
        (["1.2"], "no chapter or label '1.2'"),
        (["tny"], "Did you mean '01_tiny'"),
        (["scorebord"], "Did you mean 'scoreboard'"),
        (["1", "-p", "sed", "1"], "Did you mean 'seed'"),
        (["scoreboard", "--profile", "cpu"], "judges the reference records"),
    ],
)
def test_invalid_arguments_fail_before_anything_is_written(tmp_path, arguments, message):
    with pytest.raises(SystemExit, match=message):
        cli.main(["export", *arguments])
    assert not (tmp_path / "_build").exists()


def test_a_users_file_is_reported_before_the_chapter_runs(exported_chapters, tmp_path):
    (tmp_path / "figure-tiny-bars.pdf").write_text("mine")
    with pytest.raises(SystemExit, match=r"figure-tiny-bars\.pdf was not written by this command"):
        cli.main(["export", "1", "--out", "."])
    assert not exported_chapters


def test_list_prints_the_selected_labels(capsys):
    cli.main(["export", "2", "figure-tiny-bars", "scoreboard", "--list"])
    assert capsys.readouterr().out.split() == ["figure-tiny-bars", "table-other-one", "scoreboard"]


def test_finding_labels_imports_no_heavy_library():
    script = "import sys, thesis_lib.publishing.export.labels; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "myst_nb", "matplotlib"} & set(loaded)
