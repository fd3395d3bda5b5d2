"""Tables 1 to 4 of Lad and others (2022), from their counts."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency

from stanprog.analyses.risk.contingency import band, leaf_statistics

# Pairs, events, percentage, then the odds ratio, its limits and p (0 stands for "<0.01").
# A leaf without events has only the percentage that the rule of 3 gives.
TABLES = {
    "1, one year": [
        (372, 4, 1, 0.08, 0.03, 0.23, 0),
        (272, 16, 6, 0.78, 0.43, 1.41, 0.41),
        (9, 0, 33),
        (19, 6, 32, 6.80, 2.48, 18.62, 0),
        (24, 0, 12.5),
        (105, 18, 17, 3.58, 1.97, 6.52, 0),
        (28, 8, 29, 6.07, 2.55, 14.47, 0),
        (8, 6, 75, 44.83, 8.83, 227.60, 0),
    ],
    "1, two years": [
        (330, 7, 2, 0.14, 0.06, 0.32, 0),
        (165, 8, 5, 0.55, 0.25, 1.21, 0.14),
        (26, 0, 12),
        (19, 9, 47, 13.52, 5.19, 35.27, 0),
        (31, 3, 10, 1.35, 0.39, 4.61, 0.64),
        (28, 10, 36, 8.45, 3.64, 19.61, 0),
        (11, 0, 27),
        (18, 10, 56, 19.36, 7.21, 51.96, 0),
    ],
    "2, one year": [
        (322, 42, 13, 0.50, 0.35, 0.72, 0),
        (272, 45, 17, 0.73, 0.51, 1.05, 0.09),
        (512, 136, 27, 2.11, 1.56, 2.85, 0),
    ],
    "2, two years": [
        (363, 77, 21, 0.54, 0.39, 0.74, 0),
        (125, 16, 13, 0.33, 0.19, 0.57, 0),
        (24, 10, 42, 1.87, 0.82, 4.28, 0.14),
        (59, 10, 17, 0.50, 0.25, 1.01, 0.05),
        (126, 48, 38, 1.73, 1.16, 2.58, 0.01),
        (32, 21, 66, 5.29, 2.51, 11.16, 0),
        (99, 50, 51, 3.07, 2.00, 4.71, 0),
    ],
    "3, one year": [
        (641, 26, 4, 0.31, 0.19, 0.50, 0),
        (289, 20, 7, 0.91, 0.54, 1.53, 0.71),
        (95, 13, 14, 2.16, 1.15, 4.08, 0.02),
        (12, 5, 42, 9.43, 2.93, 30.42, 0),
        (20, 1, 5, 0.65, 0.09, 4.94, 0.68),
        (19, 8, 42, 9.96, 3.89, 25.51, 0),
        (8, 0, 38),
        (22, 9, 41, 9.59, 3.97, 23.17, 0),
    ],
    "3, two years": [
        (541, 36, 7, 0.29, 0.18, 0.45, 0),
        (92, 12, 13, 1.21, 0.63, 2.32, 0.56),
        (10, 0, 30),
        (12, 8, 67, 17.20, 5.07, 58.32, 0),
        (47, 3, 6, 0.52, 0.16, 1.72, 0.29),
        (114, 27, 24, 3.05, 1.85, 5.03, 0),
        (12, 7, 58, 11.88, 3.69, 38.26, 0),
    ],
    "4": [
        (156, 0, 2),
        (47, 0, 6),
        (89, 6, 7, 1.57, 0.61, 4.02, 0.35),
        (251, 20, 8, 4.13, 1.63, 10.45, 0),
    ],
}
TOTALS = [(837, 58), (628, 47), (1106, 223), (828, 232), (1106, 82), (828, 93), (543, 26)]


def both(name):
    columns = ["pairs", "events", "percent", "odds_ratio", "lower", "upper", "p"]
    printed = pd.DataFrame([dict(zip(columns, row, strict=False)) for row in TABLES[name]])
    return printed, leaf_statistics(printed["pairs"].to_numpy(), printed["events"].to_numpy())


def agrees(p, printed):
    return np.where(printed == 0, p < 0.01, p.round(2) == printed) | printed.isna()


@pytest.mark.parametrize(("name", "totals"), list(zip(TABLES, TOTALS, strict=True)))
def test_every_cell_is_reproduced_to_its_printed_digits(name, totals):
    printed, ours = both(name)
    assert tuple(printed[["pairs", "events"]].sum()) == totals
    risk = ours["rule_of_three"].fillna(printed["events"] / printed["pairs"])
    assert (abs(100 * risk - printed["percent"]) <= 0.5).all()
    columns, given = ["odds_ratio", "lower", "upper"], printed["events"] > 0
    assert ours.loc[given, columns].round(2).equals(printed.loc[given, columns])
    assert agrees(ours["p_wald"], printed["p"]).all()


def test_five_printed_p_values_are_not_the_chi_square_that_the_paper_names():
    differing = []
    for name in TABLES:
        printed, ours = both(name)
        differing += [(name, "ABCDEFGH"[i]) for i in np.flatnonzero(~agrees(ours["p"], printed.p))]
    assert differing == [
        ("1, two years", "B"),
        ("1, two years", "E"),
        ("2, two years", "C"),
        ("3, one year", "C"),
        ("3, two years", "E"),
    ]


def test_the_text_s_odds_ratio_for_a_leaf_without_events_adds_a_half():
    leaf = both("4")[1].iloc[0].round(2)
    assert list(leaf[["odds_ratio", "lower", "upper", "p_wald"]]) == [0.04, 0, 0.72, 0.03]


def test_p_is_pearsons_chi_square():
    printed, ours = both("1, one year")
    cells = np.column_stack([printed["events"], printed["pairs"] - printed["events"]])
    theirs = [chi2_contingency([row, cells.sum(0) - row], correction=False)[1] for row in cells]
    np.testing.assert_allclose(ours["p"], theirs, rtol=1e-9)


def test_bands_meet_at_the_papers_limits():
    bands = band(np.array([0.149, 0.15, 0.25, 0.251, 0.45, 0.451]))
    assert list(bands) == ["low", *["average"] * 2, *["above average"] * 2, "high"]
