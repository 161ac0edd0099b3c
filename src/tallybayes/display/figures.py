"""Figure creation, styling and saving. Matplotlib is imported lazily.

The style is applied to each Axes, never to Matplotlib's global rcParams.
"""

import os
import threading
from collections.abc import Callable, Collection
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO

lazy import matplotlib.pyplot as plt
lazy from matplotlib import rc_context
lazy from matplotlib.axes import Axes
lazy from matplotlib.backends.backend_agg import FigureCanvasAgg
lazy from matplotlib.figure import Figure
lazy from matplotlib.font_manager import fontManager
lazy from matplotlib.layout_engine import ConstrainedLayoutEngine
lazy from matplotlib.text import Text

from tallybayes.output import write_atomically
from tallybayes.validation import validate_choice

type FigureSize = tuple[float, float]  # Width and height in inches.

DEFAULT_FIGURE_SIZE: FigureSize = (7.0, 4.2)
IMAGE_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "webp")

# The Okabe-Ito palette, distinguishable under the common color vision deficiencies.
BLUE, ORANGE, GREEN, RED, PINK, SKY_BLUE = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
)
GREY, NEAR_BLACK = "#8A8A8A", "#222222"
SERIES_COLORS = (BLUE, ORANGE, GREEN, RED, PINK, SKY_BLUE, NEAR_BLACK)

_VECTOR_FORMATS = ("svg", "pdf")
_RENDER_SETTINGS: dict[Any, Any] = {
    "svg.hashsalt": "tallybayes",
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}
_RENDER_LOCK = threading.Lock()  # Matplotlib is not thread-safe.


@cache
def load_font_families() -> list[str]:
    """Register the Japanese fallback font and return the font families in priority order."""
    # Importing the font's package would change the global font, so it is only located.
    spec = find_spec("matplotlib_fontja")
    assert spec is not None
    fontManager.addfont(Path(str(spec.origin)).parent / "fonts" / "ipaexg.ttf")
    return ["DejaVu Sans", "IPAexGothic"]


def draw_figure(
    draw_axes: Callable[[Axes], object], ax: Axes | None, size: FigureSize = DEFAULT_FIGURE_SIZE
) -> Axes:
    """Style `ax`, or the axes of a new pyplot figure if it is None, and call `draw_axes` on it."""
    if ax is None:
        ax = plt.figure(figsize=size, layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color=GREY, alpha=0.2, linewidth=0.6)
    ax.set_axisbelow(True)
    ax.tick_params(labelfontfamily=load_font_families(), labelsize=9)
    draw_axes(ax)
    for text in ax.findobj(Text):
        text.set_fontfamily(load_font_families())
    return ax


def render_figure(
    draw_axes: Callable[[Axes], object],
    size: FigureSize,
    file: Path | BinaryIO,
    image_format: str,
    dpi: int = 150,
) -> None:
    """Render a figure to `file` without a GUI backend. The output bytes are deterministic."""
    metadata_by_format: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
    with _RENDER_LOCK, rc_context(_RENDER_SETTINGS):
        figure = Figure(figsize=size, dpi=dpi, layout="constrained")
        draw_figure(draw_axes, figure.add_subplot())
        if image_format not in _VECTOR_FORMATS:  # Vector formats measure text differently.
            # With a layout engine attached, `savefig` would draw the whole figure twice.
            FigureCanvasAgg(figure)
            ConstrainedLayoutEngine().execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(
            file, format=image_format, dpi=dpi, metadata=metadata_by_format.get(image_format)
        )


def infer_image_format(path: str | os.PathLike[str]) -> str:
    """Return the image format given by the extension of `path`."""
    return validate_choice(f"The extension of {path}", Path(path).suffix[1:].lower(), IMAGE_FORMATS)


def save_figure(
    draw_axes: Callable[[Axes], object],
    size: FigureSize,
    path: str | os.PathLike[str],
    input_paths: Collection[Path] = (),
) -> None:
    """Save a figure atomically, in the format given by the extension of `path`."""
    image_format = infer_image_format(path)
    write_atomically(
        path,
        lambda temporary_path: render_figure(draw_axes, size, temporary_path, image_format),
        input_paths,
    )
