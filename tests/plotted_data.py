"""Extract the plotted data from Matplotlib axes, so that tests can assert on its values."""

import numpy as np
from matplotlib.collections import FillBetweenPolyCollection, LineCollection, PathCollection
from matplotlib.figure import Figure


def plot_on_new_axes(plottable, *args, **kwargs):
    """Call `plottable.plot` on a figure that pyplot does not track, and return the axes."""
    return plottable.plot(*args, ax=Figure().subplots(), **kwargs)


def get_collections(ax, collection_type):
    return [item for item in ax.collections if isinstance(item, collection_type)]


def get_line(ax, label):
    """Return the only line whose label is `label`."""
    (line,) = (line for line in ax.lines if line.get_label() == label)
    return line


def get_scatter_points(ax):
    """Return an array of shape (points, 2) for each scatter plot, in drawing order."""
    return [np.asarray(item.get_offsets()) for item in get_collections(ax, PathCollection)]


def get_horizontal_segments(ax):
    """Return an array of (y, x_min, x_max) rows for each `hlines` call, in drawing order."""
    return [
        np.array([(start[1], start[0], end[0]) for start, end in item.get_segments()])
        for item in get_collections(ax, LineCollection)
    ]


def get_intervals(ax):
    """Return the (center, lower, upper) rows of an interval plot, from top to bottom."""
    points, (segments,) = get_scatter_points(ax)[0], get_horizontal_segments(ax)
    assert ax.yaxis_inverted()
    assert points[:, 1].tolist() == segments[:, 0].tolist() == list(range(len(points)))
    return np.column_stack([points[:, 0], segments[:, 1:]])


def get_y_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def get_band_vertices(ax):
    """Return the polygon vertices of each `fill_between` call, in drawing order."""
    bands = get_collections(ax, FillBetweenPolyCollection)
    return [band.get_paths()[0].vertices for band in bands]


def get_bands(ax):
    """Return an array of (x, lower, upper) rows for each `fill_between` call."""
    return [
        np.array([(value, y[x == value].min(), y[x == value].max()) for value in np.unique(x)])
        for x, y in (vertices.T for vertices in get_band_vertices(ax))
    ]


def get_span_limits(ax, label):
    """Return (x_min, x_max) of the only `axvspan` whose label is `label`."""
    (span,) = (patch for patch in ax.patches if patch.get_label() == label)
    return span.get_x(), span.get_x() + span.get_width()


def assert_simplex_density(ax, distribution):
    """Assert that the contours of a simplex plot are level sets of the SciPy `distribution`."""
    (contours,) = ax.collections
    checked_count = 0
    for index, path in enumerate(contours.get_paths()[1:], start=1):
        if len(path.vertices) == 0:
            continue
        x, y = path.vertices.T
        third = y / np.sqrt(0.75)
        second = x - third / 2
        density = distribution.pdf([1 - second - third, second, third])
        # Each vertex lies on the lower or the upper level, up to linear interpolation on the mesh.
        error = np.abs(density[:, None] - contours.levels[index : index + 2]).min(axis=1)
        assert error.max() < 0.01 * contours.levels[-1]
        checked_count += 1
    assert checked_count >= 5
