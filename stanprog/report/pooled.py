"""A histogram for a release. Unlike the report's, it shows nothing of a single eye."""

import itertools

import numpy as np

from stanprog.core.arrays import Floats, Ints
from stanprog.report.chart import round_values
from stanprog.report.page import Page


def pooled_bins(values: Floats, patient: Ints, least: int) -> tuple[Floats, Ints]:
    """Round edges between bins of `least` patients or more, and the eyes in each bin.

    The outer bins are open. Counts are rounded to a multiple of `least`, so that they cannot be
    subtracted from those of a table.
    """
    middle, reach = values.mean(), 2.5 * values.std() or 1
    edges: list[float] = []
    for edge in round_values(middle - reach, middle + reach, 12):
        inside = (values >= (edges[-1] if edges else -np.inf)) & (values < edge)
        if min(len(set(patient[inside])), len(set(patient[values >= edge]))) >= least:
            edges.append(round(edge, 12))
    counts = np.bincount(np.searchsorted(edges, values, "right"), minlength=len(edges) + 1)
    return np.array(edges), least * np.round(counts / least).astype(int)


def pooled_histogram(values: Floats, patient: Ints, least: int, label: str) -> bytes | None:
    """An SVG, or None when there is only one bin."""
    edges, counts = pooled_bins(values, patient, least)
    if not len(edges):
        return None
    ends = [f"{edge + 0:g}" for edge in edges]
    between = [f"{low} to\n{high}" for low, high in itertools.pairwise(ends)]
    page = Page("", {})
    with page.chart("pooled", "", height=3.4) as (panel,):
        for place, count in enumerate(counts):
            panel.band([place - 0.45, place + 0.45], 0, count, opacity=1)
        panel.xticks = dict(enumerate([f"under\n{ends[0]}", *between, f"from\n{ends[-1]}"]))
        panel.set(xlabel=label, ylabel=f"Eyes, to the nearest {least}", ylim=(0, None))
    return page.figures["figures/pooled.svg"]
