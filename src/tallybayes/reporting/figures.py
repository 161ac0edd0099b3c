"""A result's figure as inline PNG images, one for wide screens and one for narrow ones."""

from base64 import b64encode
from io import BytesIO
lazy from html import escape

from PIL import Image
lazy from matplotlib.axes import Axes

from tallybayes.analyses.common.result import Result
from tallybayes.display.figures import DEFAULT_FIGURE_SIZE, load_font_families, render_figure

_DPI = 180
_NARROW_WIDTH_INCHES = 4.5  # On a 375-pixel screen, 9-point text is then about 10 pixels high.
_LEGEND_ROW_INCHES = 0.18
_LEGEND_ROW_CHARACTERS = 56


def _move_legend_below(ax: Axes) -> None:
    """Move the legend under the axes, and increase the figure's height by the legend's."""
    if (legend := ax.get_legend()) is None:
        return
    labels, figure = [text.get_text() for text in legend.get_texts()], ax.get_figure(root=True)
    assert figure is not None
    legend.remove()
    column_count = max(_LEGEND_ROW_CHARACTERS // (max(map(len, labels), default=0) + 8), 1)
    figure.legend(
        [handle for handle in legend.legend_handles if handle is not None],
        labels,
        loc="outside lower center",
        ncols=column_count,
        frameon=False,
        prop={"family": load_font_families(), "size": 9},
    )
    row_count = -(-len(labels) // column_count)
    figure.set_figheight(figure.get_figheight() + _LEGEND_ROW_INCHES * row_count)


def _render_data_url(result: Result, is_narrow: bool) -> tuple[str, str]:
    """Return the default figure as a data URL, and its title, which is removed from the image."""
    kind, titles = result.kinds[0], []
    width, height = result.get_figure_size(kind)

    def draw_untitled(ax: Axes) -> None:
        result.draw_plot(ax, kind)
        titles.append(ax.get_title(loc="left").replace(r"\$", "$"))
        ax.set_title("", loc="left")
        if is_narrow:
            ax.xaxis.label.set_wrap(True)
            _move_legend_below(ax)

    narrow_height = height * (0.75 if (width, height) == DEFAULT_FIGURE_SIZE else 1)
    size = (_NARROW_WIDTH_INCHES, narrow_height) if is_narrow else (width, height - 0.3)
    render_figure(draw_untitled, size, rgba_buffer := BytesIO(), "raw", _DPI)
    pixels, pixel_width = rgba_buffer.getvalue(), int(size[0] * _DPI)
    image = Image.frombytes("RGBA", (pixel_width, len(pixels) // (4 * pixel_width)), pixels)
    # A palette reduces the PNG to a third of its size.
    image.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(png := BytesIO(), "png")
    return f"data:image/png;base64,{b64encode(png.getvalue()).decode()}", titles[0]


def render_figure_html(result: Result) -> str:
    """Return the HTML of the default figure, with its title as the caption."""
    wide_url, title = _render_data_url(result, is_narrow=False)
    narrow_url, _ = _render_data_url(result, is_narrow=True)
    alt_text = f"Chart: {title}. The table after it has the numbers."
    return (
        f"<figure><figcaption>{escape(title)}</figcaption><picture>"
        f'<source media="screen and (max-width: 32rem)" srcset="{narrow_url}">'
        f'<img alt="{escape(alt_text)}" src="{wide_url}">'
        "</picture></figure>"
    )
