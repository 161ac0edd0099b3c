"""Density plots: Beta curves, and a three-category Dirichlet on the simplex."""

from collections.abc import Sequence

import numpy as np
lazy from matplotlib import colormaps
lazy from matplotlib.axes import Axes
lazy from matplotlib.colors import LogNorm
lazy from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from tallybayes.display.axes import (
    add_legend,
    format_figure_label,
    format_percent_axis,
    get_line_style,
    set_title,
)
from tallybayes.display.figures import GREY, NEAR_BLACK, FigureSize
from tallybayes.display.formatting import format_number, format_parameter_value
from tallybayes.errors import InputError
from tallybayes.numerics.quantiles.beta import compute_beta_interval
from tallybayes.numerics.special.dirichlet import (
    compute_beta_log_density,
    compute_dirichlet_log_density,
    sum_other_categories,
)
from tallybayes.typing import FloatArray

SIMPLEX_FIGURE_SIZE: FigureSize = (5.8, 4.6)
MAX_CURVES = 1000

_MAX_LABELED_CURVES = 20
_CURVE_TAIL_PROBABILITY = 1e-4
_SIMPLEX_VERTICES = np.array([[0, 0], [1, 0], [0.5, np.sqrt(0.75)]])
_MESH_DIVISIONS = 90


def compute_density_curves(
    a: FloatArray, b: FloatArray, support: tuple[float, float] = (0, 1)
) -> tuple[FloatArray, FloatArray, float]:
    """Return points of `support` and densities as [curve, point], and the y-axis limit."""
    lower, upper = compute_beta_interval(a, b, _CURVE_TAIL_PROBABILITY)
    margin = 0.05 * (upper - lower)
    x = np.linspace(np.maximum(lower - margin, 0), np.minimum(upper + margin, 1), 300, axis=1)
    y = np.exp(np.minimum(compute_beta_log_density(a[:, None], b[:, None], x), 200))
    # A density that is unbounded at 0 or 1 is clipped, so that it does not set the axis limit.
    heights = np.where((a < 1) | (b < 1), y[:, [4, -5]].max(axis=1), y.max(axis=1))
    span, height = support[1] - support[0], heights.max()
    return support[0] + span * x, np.minimum(y, 10 * height) / span, 1.08 * height / span


def configure_density_axes(ax: Axes, x: FloatArray, y_limit: float) -> None:
    """Set the limits, y-label and percent ticks for densities over the rates `x`."""
    ax.set(xlim=(x.min(), x.max()), ylim=(0, y_limit), ylabel="density")
    format_percent_axis(ax.xaxis)


def draw_beta_densities(
    ax: Axes,
    a: FloatArray,
    b: FloatArray,
    lower: FloatArray,
    upper: FloatArray,
    labels: Sequence[str] | None = None,
    support: tuple[float, float] = (0, 1),
) -> None:
    """Draw Beta densities on `support`, shaded from `lower` to `upper`. `labels` is user text."""
    if not 0 < len(a) <= MAX_CURVES:
        raise InputError(
            f"Cannot plot {len(a):,} densities: the count must be from 1 to {MAX_CURVES:,}."
        )
    x, y, y_limit = compute_density_curves(a, b, support)
    if labels is None:
        labels = [
            f"Beta({format_parameter_value(alpha)}, {format_parameter_value(beta)})"
            for alpha, beta in zip(a, b, strict=True)
        ]
    existing_line_count = len(ax.lines)  # A second call on the same axes continues the color cycle.
    for i, label in enumerate(labels):
        style = get_line_style(existing_line_count + i)
        ax.plot(x[i], y[i], label=format_figure_label(label), **style)
        if len(a) <= _MAX_LABELED_CURVES:
            shaded_x = np.unique(np.clip([lower[i], *x[i], upper[i]], lower[i], upper[i]))
            shaded_y = np.interp(shaded_x, x[i], y[i])
            ax.fill_between(shaded_x, shaded_y, color=style["color"], alpha=0.18, linewidth=0)
    if existing_line_count:
        x, y_limit = np.append(x, ax.get_xlim()).clip(*support), max(y_limit, ax.get_ylim()[1])
    configure_density_axes(ax, x, y_limit)
    ax.set_xlabel("rate")
    if existing_line_count + len(a) == 1:
        set_title(ax, format_figure_label(labels[0], 60))
    elif len(a) <= _MAX_LABELED_CURVES:
        set_title(ax, "")
        add_legend(ax)


def draw_prior_densities(ax: Axes, shapes: FloatArray, support: tuple[float, float]) -> None:
    """Add the Beta priors in `shapes`, of priors × 2, to a plot from `draw_beta_densities`."""
    x, y, y_limit = compute_density_curves(shapes[:, 0], shapes[:, 1], support)
    lines = ax.plot(x.T, y.T, color=GREY, linestyle="dotted", linewidth=1.5, zorder=1)
    lines[0].set_label("prior")
    x = np.append(x, ax.get_xlim())
    ax.set(xlim=(x.min(), x.max()), ylim=(0, max(y_limit, ax.get_ylim()[1])))
    if len(ax.lines) - len(lines) <= _MAX_LABELED_CURVES:
        add_legend(ax)


def _build_simplex_mesh(alpha: FloatArray) -> FloatArray:
    """Return proportions[category, point] on a sub-triangle that omits at most 3e-7 of the mass."""
    lower_bounds = compute_beta_interval(alpha, sum_other_categories(alpha), 1e-7)[0]
    i, j = np.triu_indices(_MESH_DIVISIONS + 1)
    lattice = np.array([i, j - i, _MESH_DIVISIONS - j]) / _MESH_DIVISIONS
    return lower_bounds[:, None] + (1 - lower_bounds.sum()) * lattice


def _draw_simplex_frame(ax: Axes, labels: Sequence[str]) -> None:
    """Draw the grid lines, the outline and the vertex labels."""
    for proportion in np.arange(0.2, 0.9, 0.2):
        for shift in range(3):
            vertices = np.roll(_SIMPLEX_VERTICES, shift, axis=0)
            endpoints = proportion * vertices[0] + (1 - proportion) * vertices[1:]
            ax.plot(*endpoints.T, color=GREY, alpha=0.3, linewidth=0.5)
    ax.fill(*_SIMPLEX_VERTICES.T, fill=False, edgecolor=NEAR_BLACK, linewidth=0.8)
    for (x, y), label in zip(_SIMPLEX_VERTICES, labels, strict=True):
        text = f"100% of {format_figure_label(label, 16)}"
        ax.text(x, y + (0.04 if y else -0.05), text, ha="center", va="center", fontsize=9)
    ax.set(aspect="equal", xlim=(-0.14, 1.14), ylim=(-0.1, 0.95))
    ax.set_axis_off()


def draw_simplex_density(ax: Axes, alpha: FloatArray, labels: Sequence[str]) -> None:
    """Draw a ternary contour plot of Dirichlet(alpha). Each vertex is one category at 100%."""
    proportions = _build_simplex_mesh(alpha)
    x, y = _SIMPLEX_VERTICES.T @ proportions
    is_unbounded = bool((alpha < 1).any())
    if is_unbounded:  # The density is infinite on the boundary, so evaluate it half a cell inside.
        proportions = proportions + 0.5 * np.ptp(proportions) / _MESH_DIVISIONS
    density = np.exp(compute_dirichlet_log_density(alpha, proportions / proportions.sum(axis=0)))
    colormap = colormaps["Blues"]
    if is_unbounded:
        levels = np.geomspace(max(density.min(), 1e-4 * density.max()), density.max(), 13)
        density = density.clip(levels[0], levels[-1]) * (1 + 1e-12)
        contours = ax.tricontourf(
            x, y, density, levels, norm=LogNorm(), cmap=colormap, extend="max"
        )
    else:
        # A uniform density maps to the middle of the colormap.
        max_level = density.max() * (2 if (alpha == 1).all() else 1.05)
        levels = np.asarray(MaxNLocator(10).tick_values(0, max_level))
        contours = ax.tricontourf(x, y, density.round(9), levels, cmap=colormap)
    background_color = colormap(contours.norm(levels[:2].mean(keepdims=True)))[0]
    ax.fill(*_SIMPLEX_VERTICES.T, color=background_color, zorder=0)
    colorbar_axes = ax.inset_axes((1.04, 0.15, 0.04, 0.7))
    colorbar = ax.figure.colorbar(contours, cax=colorbar_axes, label="density")
    colorbar.set_ticks(levels[::2].tolist())
    colorbar.ax.yaxis.set_major_formatter(
        FuncFormatter(lambda value, _: format_number(float(f"{value:.2g}")))
    )
    colorbar.ax.yaxis.set_minor_formatter(NullFormatter())
    _draw_simplex_frame(ax, labels)
    set_title(ax, f"Dirichlet({', '.join(map(format_parameter_value, alpha))})")
