import numpy as np
import pandas as pd
import pytest

from stanprog import InputError
from stanprog.visits.fields import with_mean_sensitivity
from stanprog.visits.options import FileOptions
from stanprog.visits.sheet import Sheet

# The 24-2 grid of a right eye, in degrees, with the blind spot 15° to the right.
ROWS = {21: (-9, 9), 15: (-15, 15), 9: (-21, 21), 3: (-27, 21)}
RIGHT = [(x, y) for y in range(21, -22, -6) for x in range(ROWS[abs(y)][0], ROWS[abs(y)][1] + 1, 6)]
BLIND = {(15, 3), (15, -3)}
TRUTH = {point: 20.0 + number % 13 for number, point in enumerate(RIGHT)} | dict.fromkeys(BLIND, 0)
LEFT = sorted(RIGHT, key=lambda point: (-point[1], -point[0]))


def expected(points=RIGHT):
    return 10 * np.log10(np.mean([10 ** (TRUTH[p] / 10) for p in points if p not in BLIND]))


def table(left=LEFT, blind_spot=True):
    rows = [[TRUTH[p] for p in order if blind_spot or p not in BLIND] for order in (RIGHT, left)]
    names = [f"L{number + 1}" for number in range(len(rows[0]))]
    return pd.DataFrame(rows, columns=names).assign(eye=["OD", "OS"])


def derive(grid, points="L", eye="eye", only=()):
    sheet = with_mean_sensitivity(Sheet(grid, FileOptions()), points, "ms", eye, only)
    return sheet.numbers("ms")


@pytest.mark.parametrize("left", [LEFT, RIGHT], ids=["printed", "mirrored"])
@pytest.mark.parametrize("blind_spot", [True, False])
@pytest.mark.parametrize("points", ["L", "l", "range"])
def test_either_eyes_blind_spot_is_left_out(left, blind_spot, points):
    points = f"L1:L{52 + 2 * blind_spot}" if points == "range" else points
    assert derive(table(left, blind_spot), points) == pytest.approx([expected()] * 2)


@pytest.mark.parametrize(("left", "layout"), [(LEFT, "printed"), (RIGHT, "mirrored")])
@pytest.mark.parametrize("blind_spot", [True, False])
def test_a_sector_is_the_same_part_of_both_eyes(left, layout, blind_spot):
    nasal = [number + 1 for number, (x, _) in enumerate(RIGHT) if x < -10]
    found = derive(table(left, blind_spot), f"L,{layout}", only=nasal)
    assert found == pytest.approx([expected([p for p in RIGHT if p[0] < -10])] * 2)


def test_numbered_columns_may_come_in_any_order():
    assert derive(table().sort_index(axis=1)) == pytest.approx([expected()] * 2)


def test_unseen_points_count_and_a_missing_point_leaves_no_mean():
    grid = table().astype(str)
    grid.iloc[0, :54] = "<0"
    grid.loc[1, "L7"] = ""
    assert derive(grid) == pytest.approx([-1, np.nan], nan_ok=True)


def test_an_empty_blind_spot_is_no_gap():
    assert derive(table().replace(0, np.nan)) == pytest.approx([expected()] * 2)


def test_unlabelled_fields_of_one_side_show_their_own_blind_spot():
    assert derive(table()[1:], eye=None) == pytest.approx([expected()])


@pytest.mark.parametrize(
    ("grid", "arguments", "message"),
    [
        (table().drop(columns="L9"), {}, "matches 53 columns"),
        (table().assign(L3=999), {}, "one is 999"),
        (table().assign(ms=1), {}, "already a column"),
        (table(), {"eye": None}, "both sides"),
        (table(), {"only": [26]}, "outside the blind spot"),
        (table(blind_spot=False), {"only": [1]}, "which way round"),
    ],
)
def test_bad_points_are_refused(grid, arguments, message):
    with pytest.raises(InputError, match=message):
        derive(grid, **arguments)
