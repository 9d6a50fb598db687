"""Transforming the doctree for the LaTeX builder. `thesis-book.sty` defines the styles."""

import re
from importlib.resources import files
from pathlib import Path

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.builders.latex.nodes import thebibliography
from sphinx.config import Config
from sphinx.util.images import get_image_size

from thesis_lib.publishing.sphinx_extension import this_run
from thesis_lib.publishing.sphinx_extension.table_layout import (
    MAX_UNBROKEN_LINES,
    fit_table,
    make_latex_node,
    replace_text,
)

TEXT_WIDTH_PIXELS = 800  # the width of a figure that fills the line
DEJAVU_FONTS = ("Sans", "SansMono", "SansMono-Bold", "SansMono-Oblique", "SansMono-BoldOblique")
HIDDEN_CLASS_BY_TAG = {
    "tag_hide-cell": "cell",
    "tag_hide-input": "cell_input",
    "tag_hide-output": "cell_output",
}
FIGURE_CALL_PATTERN = r"(show_figure|figures\.\w+)\(.*\)"  # a single line
NON_LATIN_PATTERN = r"[^\x00-\u017f\u2010-\u2026]"  # beyond Latin letters and punctuation


def add_latex_files(_app: Sphinx, config: Config) -> None:
    """Add the style file, and matplotlib's DejaVu fonts, which cover most symbols."""
    fonts = [f"{files('matplotlib')}/mpl-data/fonts/ttf/DejaVu{font}.ttf" for font in DEJAVU_FONTS]
    style = str(Path(__file__).with_name("thesis-book.sty"))
    config.latex_additional_files = [*config.latex_additional_files, style, *fonts]


def apply_print_layout(app: Sphinx, doctree: nodes.document, _docname: str) -> None:
    if app.builder.name != "latex":
        return
    _drop_hidden_cells(doctree)
    _drop_figure_calls(doctree)
    _collect_solutions(doctree)
    _inline_dropdowns(doctree)
    _make_chapters(app, doctree)
    for table in list(doctree.findall(nodes.table)):
        fit_table(table)
    for code in list(doctree.findall(nodes.literal_block)):
        line_count = len(code.astext().splitlines())
        if line_count <= MAX_UNBROKEN_LINES:
            code.parent.insert(
                code.parent.index(code), make_latex_node(rf"\keepcode{{{line_count}}}")
            )
    for image in doctree.findall(nodes.image):
        size = get_image_size(str(app.srcdir / image["uri"]))
        pixels = image.get("width", str(size[0]) if size else "")
        if pixels.isdigit():
            image["width"] = f"{min(100, round(100 * int(pixels) / TEXT_WIDTH_PIXELS))}%"
    replace_text(doctree, NON_LATIN_PATTERN, _wrap_in_fallback_font)


def _drop_hidden_cells(doctree: nodes.document) -> None:
    """Remove the cells, inputs and outputs that the HTML pages collapse."""
    for cell in list(doctree.findall(nodes.container)):
        hidden_classes = {
            HIDDEN_CLASS_BY_TAG[tag] for tag in cell["classes"] if tag in HIDDEN_CLASS_BY_TAG
        }
        if not hidden_classes:
            continue
        for node in list(cell.findall(nodes.container)):
            if hidden_classes & set(node["classes"]):
                node.parent.remove(node)


def _drop_figure_calls(doctree: nodes.document) -> None:
    """Remove each cell input that only draws a figure, since the figure floats away from it."""
    for node in list(doctree.findall(nodes.container)):
        if "cell_input" in node["classes"] and re.fullmatch(FIGURE_CALL_PATTERN, node.astext()):
            node.parent.remove(node)


def _collect_solutions(doctree: nodes.document) -> None:
    """Move the solutions to a new page after their exercises, as paper cannot fold them."""
    for section in doctree.findall(nodes.section):
        number, solutions = None, []
        for node in section.children[:]:
            if match := re.match(r"Exercise (\d+\.\d+)", node.astext()):
                number = match[1]
            elif number and node.get("design_component") and node[0].astext() == "Solution":
                node[0][:] = [nodes.Text(f"Solution {number}")]
                section.remove(node)
                solutions.append(node)
        if solutions:
            section += [make_latex_node(r"\clearpage"), *solutions]


def _inline_dropdowns(doctree: nodes.document) -> None:
    """Inline each dropdown. Its title is dropped if a table follows, as the caption repeats it.

    The current run is printed only if the pages show it open.
    """
    for container in reversed(list(doctree.findall(nodes.container))):  # innermost first
        if container.get("design_component") == "dropdown":
            is_this_run = this_run.CSS_CLASS in container["container_classes"]
            if is_this_run and not container["opened"]:
                container.parent.remove(container)
                continue
            has_caption = (
                container["has_title"]
                and not is_this_run
                and any(isinstance(node, nodes.table) for node in container[1:2])
            )
            index = container.parent.index(container)
            container.parent[index : index + 1] = container[1:] if has_caption else container[:]


def _make_chapters(app: Sphinx, doctree: nodes.document) -> None:
    """Make each page a chapter: numbered as in HTML, lettered as an appendix, or unnumbered."""
    tocs = [toc for toc in doctree.findall(nodes.compound) if "toctree-wrapper" in toc["classes"]]
    pages = [page for toc in tocs for page in toc.findall(addnodes.start_of_file)]
    for node in [*tocs, *pages]:
        node.parent.remove(node)
    references = [node for node in doctree.children if isinstance(node, thebibliography)]
    for node in references:
        doctree.remove(node)
    front_page = addnodes.start_of_file("", *doctree.children, docname=app.config.root_doc)
    front_page.next_node(nodes.title)[:] = [
        nodes.Text("Overview")
    ]  # its title is on the title page

    root_section = nodes.section("", nodes.title(text=app.config.html_title))
    for page in [front_page, *pages]:
        title = page.next_node(nodes.title)
        number = app.env.toc_secnumbers.get(page["docname"], {}).get("")
        appendix = re.match(r"Appendix ([A-Z]): (.)(.*)", title[0].astext())
        if number:
            environment = "numberedpage"
            argument = f"{{{number[0]}}}"
        elif appendix:
            title[0] = nodes.Text(appendix[2].upper() + appendix[3])
            environment = "letteredpage"
            argument = f"{{{ord(appendix[1]) - ord('A') + 1}}}"
        else:
            environment = "plainpage"
            argument = ""
        if page["docname"].endswith("bibliography"):
            page += references
            references = []
        root_section += make_latex_node(rf"\begin{{{environment}}}{argument}")
        root_section += page
        root_section += make_latex_node(rf"\end{{{environment}}}")
    doctree[:] = [root_section, *references]


def _wrap_in_fallback_font(character: str) -> list[nodes.Node]:
    """Use a fallback font if the main font lacks `character`, for which XeTeX prints nothing."""
    return [make_latex_node(rf"\anyglyph{{{character}}}", inline=True)]
