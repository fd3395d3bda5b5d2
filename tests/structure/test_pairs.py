from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import stanprog
from stanprog import InputError
from stanprog.analyses.structure.pairs import match

COHORT = stanprog.simulate("paired", 30, 1)
FIELDS, IMAGES = COHORT.drop(columns="rim_area"), COHORT[["patient", "eye", "years", "rim_area"]]
DAY = 1 / 365.25


def fit(*sources, **options):
    usual = {"outcome": "ms", "structure": "rim_area", "scale": 6.06, "longest_series": 3}
    return stanprog.fit_structure(*sources, **(usual | {"prior": "paper"} | options))


def assert_same_eyes(ours, theirs):
    pd.testing.assert_frame_equal(ours.eyes, theirs.eyes, rtol=1e-6, atol=1e-7)


def lost(result):
    return result.excluded[["row", "test", "reason"]].to_numpy().tolist()


@pytest.mark.parametrize("seed", range(20))
def test_matching_is_greedy_by_closeness(seed):
    rng = np.random.default_rng(seed)
    eye, days, is_image = rng.integers(3, size=40), rng.uniform(0, 400, 40), rng.random(40) < 0.5
    order, expected = np.lexsort([days, eye]), np.zeros(40, bool)
    for i, j in sorted(pairwise(order), key=lambda pair: days[pair[1]] - days[pair[0]]):
        free = eye[i] == eye[j] and not expected[[i, j]].any()
        if free and is_image[i] != is_image[j] and days[j] - days[i] < 30.5:
            expected[[i, j]] = True
    assert (match(eye, days * DAY, is_image, 30) == expected).all()


def test_every_arrangement_of_the_same_tests_gives_the_same_slopes(tmp_path):
    together, later = fit(COHORT), IMAGES.assign(years=IMAGES["years"] + 9 * DAY)
    IMAGES.rename(columns={"years": "scanned"})[::-1].to_csv(tmp_path / "images.csv", index=False)
    with pd.ExcelWriter(tmp_path / "both.xlsx") as book:
        FIELDS.to_excel(book, sheet_name="fields", index=False)
        IMAGES.to_excel(book, sheet_name="scans", index=False)
    own_times = pd.concat([FIELDS, later.rename(columns={"years": "scanned"})])
    for other in (
        fit(FIELDS, structure_file=tmp_path / "images.csv", structure_time="scanned"),
        fit(tmp_path / "both.xlsx", sheet="fields", structure_sheet="scans"),
        fit(FIELDS, later, window=9),
        fit(pd.concat([FIELDS, later]), window=9),
        fit(own_times, structure_time="scanned", window=9),
    ):
        assert_same_eyes(other, together)
        assert other.excluded.empty


def test_unpaired_tests_are_recorded_from_both_files():
    images = IMAGES.copy()
    images.loc[1, "years"] += 10 * DAY
    expected = [[3, "field", "no image to pair with"], [3, "image", "no field to pair with"]]
    result = fit(FIELDS, images, window=9)
    assert lost(result) == expected
    assert_same_eyes(result, fit(COHORT.drop(index=1)))


def test_dates_pair_on_the_same_day_only_unless_a_window_is_given():
    dates = pd.Timestamp("2010-01-01") + pd.to_timedelta((COHORT["years"] / DAY).round(), "D")
    fields, late = FIELDS.assign(years=dates), pd.to_timedelta(1 * (COHORT.index == 0), "D")
    images = IMAGES.assign(years=dates + late)
    assert [len(fit(fields, images, window=days).excluded) for days in (0, 1)] == [2, 0]


def test_the_papers_quality_rules_drop_both_halves_of_a_pair():
    cohort = COHORT.assign(fl="0/12", fn=29, fp=0.1, sd=50, signal=9)
    starts = np.flatnonzero(cohort["years"] == 0)[:5]
    faults = {"fl": "3/12", "fn": 30, "fp": 0.3, "sd": 51, "signal": 5}
    for row, (name, value) in zip(starts, faults.items(), strict=True):
        cohort.loc[row, name] = value
    rules = {"fixation_losses": "fl", "false_negatives": "fn", "false_positives": "fp"}
    result = fit(cohort, **rules, image_sd="sd", structure_quality="signal>=7")
    reasons = ["fl < 25%", "fn < 30", "fp < 30%", "sd <= 50", "signal >= 7"]
    assert lost(result) == [
        [row + 2, "both", f"fails {reason}"] for row, reason in zip(starts, reasons, strict=True)
    ]
    assert_same_eyes(result, fit(cohort.drop(index=starts)))
    assert result.summary["image_sd_where_prior_wins"] == 50


def test_an_eye_with_two_pairs_is_left_out_with_its_reason():
    short = pd.DataFrame({"patient": "A", "eye": "OD", "years": [0, 1, 2, 3], "ms": 30.0})
    short.loc[3, "ms"] = np.nan
    result = fit(pd.concat([short.assign(rim_area=[1, 1, np.nan, np.nan]), COHORT]))
    assert lost(result) == [
        [2, "both", "fewer than 3 pairs"],
        [3, "both", "fewer than 3 pairs"],
        [4, "field", "no image to pair with"],
        [5, "field", "no 'ms' value"],
    ]
    assert result.summary["visits"] + result.summary["rows_excluded"] == len(COHORT) + 4


def test_structure_can_be_converted_to_decibels():
    converted = COHORT.assign(rim_area=10 * np.log10(COHORT["rim_area"]))
    assert_same_eyes(fit(COHORT, structure_to_db=True), fit(converted))


def test_sectors_run_together_as_they_would_alone():
    points = {f"L{n}": COHORT["ms"] - 3 * (n > 27) * COHORT["years"] for n in range(1, 55)}
    cohort = COHORT.assign(upper=COHORT["rim_area"] + 1, lower_ms=points["L54"], **points)
    alone = fit(cohort, structure="upper", outcome="lower_ms").eyes
    by_column = fit(cohort, structure=["rim_area", "upper=lower_ms"])
    by_points = fit(
        cohort, structure={"rim_area": "1-27", "upper": "28-54"}, outcome="all", field_points="L"
    )
    for result in (by_column, by_points):
        assert [sector["structure"] for sector in result.summary["sectors"]] == [
            "rim_area",
            "upper",
        ]
        assert result.eyes["slope"].to_numpy() == pytest.approx(
            np.append(fit(COHORT).eyes["slope"], alone["slope"]), abs=1e-6
        )


@pytest.mark.parametrize(
    ("sources", "options", "message"),
    [
        ([FIELDS], {}, "no column 'rim_area'"),
        ([FIELDS, IMAGES.assign(years=IMAGES["years"] + 50)], {}, "widen --window"),
        ([FIELDS, IMAGES.assign(years="2020-01-31")], {}, "both be dates"),
        ([FIELDS, IMAGES.drop(columns="eye")], {}, "which eye"),
        ([COHORT.groupby("patient").head(2)], {}, "No eye has 3 usable pairs"),
        ([COHORT.assign(rim_area=np.nan)], {}, "no 'rim_area' value"),
        ([COHORT[:0]], {}, "No eye has 3 usable pairs"),
        ([COHORT], {"structure": "ms"}, "its own prior"),
        ([COHORT], {"structure": "rim_area + rim_area"}, "twice"),
        ([COHORT], {"structure": "rim_area=1-27"}, "Add --field-points"),
        ([COHORT], {"scale": 0}, "must not be 0"),
        ([COHORT], {"show_patient": "nobody"}, "No eye 'nobody'"),
    ],
)
def test_bad_input_names_its_cause(sources, options, message):
    with pytest.raises(InputError, match=message):
        fit(*sources, **options)
