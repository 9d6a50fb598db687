"""Schematic diagrams. Each function draws one figure of the text's width, measured in inches."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations, pairwise, product
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Circle, FancyArrowPatch, FancyBboxPatch, Patch, Rectangle

from thesis_lib.reporting.style import BLUE, GRAY, GREEN, ORANGE, RED, WIDTH

Point = tuple[float, float]
ARROW_STYLE: dict[str, Any] = {
    "arrowstyle": "-|>",
    "mutation_scale": 10,
    "shrinkA": 1,
    "shrinkB": 1,
}


def draw_flowchart(rows: Mapping[str, Sequence[str]] | Sequence[Sequence[str]]) -> None:
    """Rows of labeled boxes joined by arrows. The keys of a mapping are the rows' titles.

    For example, `rows={"Before": ["input", "convolution\\n5 × 5", "output"]}`. Labels may contain
    $mathtext$. They do not wrap, so insert newlines in long ones.
    """
    titled_rows = list(rows.items()) if isinstance(rows, Mapping) else [("", row) for row in rows]
    if not titled_rows or any(isinstance(labels, str) or not labels for _, labels in titled_rows):
        raise ValueError('rows must be non-empty lists of labels, such as [["input", "output"]].')
    pitch = WIDTH / max(len(labels) for _, labels in titled_rows)
    box_height = 0.25 + 0.17 * max(label.count("\n") + 1 for _, row in titled_rows for label in row)
    row_height = box_height + 0.2
    if any(title for title, _ in titled_rows):
        row_height += 0.25
    axes = _make_canvas(row_height * len(titled_rows))
    for index, (title, labels) in enumerate(reversed(titled_rows)):
        y = index * row_height + 0.1 + box_height / 2
        axes.text(0.11, y + box_height / 2 + 0.08, title)
        boxes = [
            _draw_box(axes, ((k + 0.5) * pitch, y), label, (pitch - 0.22, box_height))
            for k, label in enumerate(labels)
        ]
        for start, end in pairwise(boxes):
            _draw_edge(axes, start, end)


def draw_complex_cell() -> None:
    """Three simple cells that prefer one edge at three positions, feeding one complex cell."""
    axes = _make_canvas(2.9)
    target = _draw_box(axes, (6.8, 1.6), "complex cell:\nthe edge, anywhere", (1.7, 0.6), GREEN)
    for k in range(3):
        x, y = 0.9 + 0.45 * k, 2.4 - 0.8 * k
        for left, sign, color in (x - 0.4, "+", RED), (x, "−", BLUE):
            field = axes.add_patch(
                Rectangle((left, y - 0.33), 0.4, 0.66, **_make_patch_style(color))
            )
            _draw_label(axes, (left + 0.2, y), sign, fontsize=13)
        cell = _draw_box(axes, (4.2, y), f"simple cell:\nthe edge at position {k + 1}", (1.7, 0.55))
        _draw_edge(axes, field, cell)
        _draw_edge(axes, cell, target)
    _draw_label(axes, (1.35, 0.2), "receptive fields on the retina")


def draw_layer_shapes(layers: Mapping[str, Sequence[int]]) -> None:
    """A stack of squares for each layer's shape: (channels, height, width), or (units,)."""
    axes = _make_canvas(2.1)
    pitch = WIDTH / len(layers)
    max_width = max(shape[-1] for shape in layers.values() if len(shape) > 1)
    for index, (name, shape) in enumerate(layers.items()):
        x = (index + 0.5) * pitch
        square_count = min(shape[0], 12)
        square_size = max(0.07, 0.62 * pitch * (shape[-1] if len(shape) > 1 else 1) / max_width)
        color = {"S": ORANGE, "C": BLUE}.get(name[0], GRAY)
        for k in range(square_count):
            depth = (square_count - 1) / 2 - k
            corner = x + 0.012 * depth - square_size / 2, 1.3 + 0.085 * depth - square_size / 2
            axes.add_patch(Rectangle(corner, square_size, square_size, **_make_patch_style(color)))
        shape_text = "{} @ {}×{}".format(*shape) if len(shape) > 1 else shape[0]
        _draw_label(axes, (x, 0.25), f"{name}\n{shape_text}", fontsize=8.5)
        if index:
            _draw_label(axes, (index * pitch, 1.3), "→", color=GRAY)


def draw_shared_weights() -> None:
    """Two cells of one plane, whose fields are at different positions and share weights."""
    axes = _make_canvas(2.6)
    cell_size = 0.3
    for left, bottom, grid_size, name in (
        (1, 0.4, 7, "preceding layer"),
        (5.3, 0.7, 5, "one cell-plane"),
    ):
        for i, j in product(range(grid_size), repeat=2):
            corner = left + i * cell_size, bottom + j * cell_size
            axes.add_patch(Rectangle(corner, cell_size, cell_size, fc="white", ec="#cccccc"))
        _draw_label(axes, (left + grid_size * cell_size / 2, 0.18), name)
    for column, row, color in (1, 4, BLUE), (3, 0, ORANGE):
        x, y = 1 + column * cell_size, 0.4 + row * cell_size
        field = axes.add_patch(
            Rectangle((x, y), 3 * cell_size, 3 * cell_size, **_make_patch_style(color))
        )
        for k in range(9):
            _draw_label(
                axes,
                (x + (k % 3 + 0.5) * cell_size, y + (2.5 - k // 3) * cell_size),
                f"$w_{k + 1}$",
            )
        corner = 5.3 + column * cell_size, 0.7 + row * cell_size
        _draw_edge(
            axes,
            field,
            axes.add_patch(Rectangle(corner, cell_size, cell_size, **_make_patch_style(color))),
        )


def draw_module_graph() -> None:
    """y = g(f(a), b) as a graph of modules."""
    axes = _make_canvas(1.4)
    a, z, y = (_draw_unit(axes, (x, 1), f"${name}$") for x, name in ((1, "a"), (4, "z"), (7, "y")))
    b = _draw_unit(axes, (4, 0.3), "$b$")
    f = _draw_box(axes, (2.5, 1), "$f(a)$", (1, 0.5))
    g = _draw_box(axes, (5.5, 1), "$g(z, b)$", (1, 0.5))
    for start, end in [*pairwise([a, f, z, g, y]), (b, g)]:
        _draw_edge(axes, start, end)


def draw_module_stack() -> None:
    """The forward pass through a stack of modules, above the backward pass."""
    module_count = 3
    axes = _make_canvas(2.6)
    pitch = WIDTH / (module_count + 0.75)
    for i in range(module_count + 1):
        x = (i + 0.375) * pitch
        for y, sign, color, text in (1.55, 1, BLUE, "y_{}"), (1.05, -1, RED, r"\delta_{}"):
            ends = (x - sign * 0.2 * pitch, y), (x + sign * 0.2 * pitch, y)
            axes.add_patch(FancyArrowPatch(*ends, **ARROW_STYLE, color=color))
            _draw_label(axes, (x, y + sign * 0.16), f"${text.format(i)}$", color=color)
        if i:
            x -= pitch / 2
            box = _draw_box(axes, (x, 1.3), f"$f_{i}(w_{i}, y_{i - 1})$", (0.58 * pitch, 0.9), GRAY)
            gradient = _draw_box(
                axes, (x, 0.25), rf"$\partial E / \partial w_{i}$", (0.8, 0.35), RED
            )
            _draw_edge(axes, _draw_box(axes, (x, 2.35), f"$w_{i}$", (0.8, 0.35)), box)
            _draw_edge(axes, box, gradient)


def draw_boltzmann_machine(unit_count: int) -> None:
    """Units on a ring, every pair linked."""
    axes = _make_canvas(2.5)
    angles = [2 * math.pi * k / unit_count for k in range(unit_count)]
    ring = [
        _draw_unit(axes, (WIDTH / 2 + 1.3 * math.sin(angle), 1.2 + math.cos(angle)), f"$s_{{{k}}}$")
        for k, angle in enumerate(angles, start=1)
    ]
    for start, end in combinations(ring, 2):
        _draw_edge(axes, start, end, directed=False)


def draw_layered_units(layers: Mapping[str, int], notes: Sequence[str]) -> None:
    """An RBM or a belief network, from the bottom up, with a note between each two layers.

    The top two layers have undirected links, and each lower one is generated from above.
    """
    axes = _make_canvas(0.95 * len(layers) - 0.35)
    rows = []
    for level, (name, count) in enumerate(layers.items()):
        y = 0.3 + 0.95 * level
        color = BLUE if level else GRAY
        x_positions = [WIDTH / 2 + 0.75 * (k - (count - 1) / 2) for k in range(count)]
        rows.append([_draw_unit(axes, (x, y), "", color) for x in x_positions])
        axes.text(1.75, y, name, ha="right", va="center")
    for level, ((lower, upper), note) in enumerate(zip(pairwise(rows), notes, strict=True)):
        axes.text(6.1, 0.775 + 0.95 * level, note, va="center")
        for start, end in product(upper, lower):
            _draw_edge(axes, start, end, directed=upper is not rows[-1])


def _make_canvas(height: float) -> Axes:
    axes = plt.figure(figsize=(WIDTH, height), layout="none").add_axes((0, 0, 1, 1))
    axes.set(xlim=(0, WIDTH), ylim=(0, height))
    axes.set_axis_off()
    return axes


def _make_patch_style(color: str) -> dict[str, Any]:
    tint = tuple(0.82 + 0.18 * channel for channel in to_rgba(color))
    return {"facecolor": tint, "edgecolor": color}


def _draw_label(axes: Axes, center: Point, text: str, **style: Any) -> None:
    axes.text(*center, text, ha="center", va="center", **style)


def _draw_box(axes: Axes, center: Point, text: str, size: Point, color: str = BLUE) -> Patch:
    _draw_label(axes, center, text, fontsize=9)
    corner = center[0] - size[0] / 2, center[1] - size[1] / 2
    return axes.add_patch(
        FancyBboxPatch(corner, *size, "round,pad=0,rounding_size=0.06", **_make_patch_style(color))
    )


def _draw_unit(axes: Axes, center: Point, text: str, color: str = GRAY) -> Patch:
    _draw_label(axes, center, text)
    return axes.add_patch(Circle(center, 0.19, **_make_patch_style(color)))


def _draw_edge(axes: Axes, start: Patch, end: Patch, directed: bool = True) -> None:
    """Join two shapes along the line between their centers, from outline to outline."""
    boxes = [patch.get_path().get_extents(patch.get_patch_transform()) for patch in (start, end)]
    centers = [((box.x0 + box.x1) / 2, (box.y0 + box.y1) / 2) for box in boxes]
    arrow = FancyArrowPatch(centers[0], centers[1], patchA=start, patchB=end, **ARROW_STYLE)
    arrow.set(arrowstyle="-|>" if directed else "-", color=GRAY, linewidth=0.8)
    axes.add_artist(arrow)
