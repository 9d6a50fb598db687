"""The kernel's part of `thesis export`: saving figures and tables in the directory `THESIS_EXPORT`.

Figures are caught as pyplot creates them, so it does not matter how a cell displays them: as a
PNG, as a JPEG, or as the static form of an interactive figure.
"""

import os
from pathlib import Path
from typing import Any

import matplotlib as mpl
import pandas as pd
from IPython import get_ipython
from matplotlib.figure import Figure

from thesis_lib.reporting.csv_tables import write_csv_table
from thesis_lib.utils.output_keys import EXPORT_VARIABLE, FIGURE_FORMATS

DPI = 300  # of a PNG, and of the bitmaps within an SVG or a PDF
# With no dates and a fixed salt for SVG ids, an unchanged figure gives identical bytes.
METADATA_BY_FORMAT: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
SAVE_SETTINGS: dict[Any, Any] = {
    # Otherwise savefig gives this layout to a diagram that has none, and the next save warns.
    "figure.constrained_layout.use": False,
    "pdf.fonttype": 42,  # TrueType, as publishers reject the default Type 3
    "svg.hashsalt": "thesis",
}

_last_figure: dict[int, Figure] = {}  # at most one, by the execution count of its cell


def track_figures() -> None:
    mpl.rcParams["figure.hooks"] = [f"{__name__}:{_record_figure.__name__}"]


def save_figure(label: str) -> None:
    """Save the cell's last figure, if it has one. `show_figure` draws the current run's last."""
    figure = _last_figure.get(get_ipython().execution_count)
    if figure is None:
        return
    with mpl.rc_context(SAVE_SETTINGS):
        for extension in FIGURE_FORMATS:
            path = Path(os.environ[EXPORT_VARIABLE], f"{label}.{extension}")
            figure.savefig(path, dpi=DPI, metadata=METADATA_BY_FORMAT.get(extension))


def save_table(glue_key: str, table: pd.DataFrame) -> None:
    """Save `GLUE_KEY.csv` if `thesis export` started this kernel."""
    if directory := os.getenv(EXPORT_VARIABLE):
        write_csv_table(table, Path(directory), glue_key)


def _record_figure(figure: Figure) -> None:
    _last_figure.clear()
    _last_figure[get_ipython().execution_count] = figure
