"""Published results in the main text, and the current run in dropdowns."""

import subprocess
import sys

import pytest
from bs4 import BeautifulSoup

from thesis_lib import cli
from thesis_lib.publishing import build
from thesis_lib.utils.paths import LIBRARY_DIRECTORY

CELLS = """
```{code-cell} ipython3
:tags: [remove-output]
import random
import matplotlib.pyplot as plt
import pandas as pd
from thesis_lib.reporting.this_run import show_figure
from thesis_lib.tables import quote, show_table
quote(is_default_run=seed == 0)
published = float(open("published.txt").read())
rows = pd.DataFrame({"source": ["reference", "this run"], "value": [published, random.random()]})
show_table("values", rows.assign(note="~~~ <b>"))
```

`````{dropdown} The numbers
````{table} Values.
:name: table-values

```{glue:md} values
:format: myst
```
````
`````

```{code-cell} ipython3
---
mystnb:
  image: {alt: A bar chart.}
  figure: {name: figure-values, caption: Bars.}
---
show_figure(lambda table: plt.bar(table["source"], table["value"]), rows)
```

```{code-cell} ipython3
---
mystnb:
  image: {alt: A figure that is not drawn.}
  figure: {name: figure-optional, caption: Optional.}
---
if seed == 2:
    plt.plot([0, 1])
```
"""


@pytest.fixture(autouse=True)
def chapter(book, tmp_path):
    (tmp_path / "published.txt").write_text("12.5")
    with (book / "notebooks/01_tiny.md").open("a") as source:
        source.write(CELLS.replace("published.txt", (tmp_path / "published.txt").as_posix()))


@pytest.mark.parametrize(("seed", "is_open"), [(0, False), (1, True)])
def test_the_current_run_is_in_dropdowns_that_open_with_other_parameters(tmp_path, seed, is_open):
    cli.main(["build", "-p", "seed", str(seed)])
    page = (tmp_path / "_build/html/notebooks/01_tiny.html").read_text("utf-8")
    article = BeautifulSoup(page, "html.parser").article
    table, figure = (dropdown.extract() for dropdown in article.select("details.this-run"))
    assert table.has_attr("open") == figure.has_attr("open") == is_open
    assert [row.td.text for row in table.select("tbody tr")] == ["reference", "this run"]
    assert not table.select("b")
    assert len(figure.select("img")) == 1
    cells = [cell.text for cell in article.select("#table-values td")]
    assert cells == ["reference", "12.50", "~~~ <b>"]
    assert [image["alt"] for image in article.select("img")] == ["A bar chart."]
    assert not article.select("#figure-optional")


def test_nbval_compares_the_published_table_and_not_the_current_run(book, tmp_path):
    def run_nbval():
        command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "notebooks"]
        return subprocess.run(command, cwd=book, capture_output=True, text=True)

    conftest = (LIBRARY_DIRECTORY.parent / "notebooks/conftest.py").read_text()
    (book / "notebooks/conftest.py").write_text(conftest)
    build.store_outputs(["01_tiny"])
    assert (book / "notebooks/01_tiny.ipynb").read_text().count('"image/png": "') == 1
    assert run_nbval().returncode == 0
    (tmp_path / "published.txt").write_text("12.51")
    assert "1 failed" in run_nbval().stdout
