import re

import numpy as np
import pandas as pd
import pydicom
import pytest
from fields.series import BLIND, HEALTHY, POINTS, PRINTED, X, Y, eye, fit

from stanprog import InputError
from stanprog.report import fields_maps
from stanprog.report.page import Page
from stanprog.visits.field_dicom import STATIC_PERIMETRY
from stanprog.visits.field_grids import standard_grids
from stanprog.visits.options import FileOptions
from stanprog.visits.reading import read_visits

NASAL = X <= -15
MIRRORED = pd.concat(
    [eye(tests=4), eye(-3.0 * (NASAL & (Y > 0)), 4, seed=1, eye="OS")], ignore_index=True
)


def printed(series=MIRRORED):
    series, left = series.copy(), series["eye"] == "OS"
    series.loc[left, POINTS] = series.loc[left, POINTS].to_numpy()[:, PRINTED]
    return series


def long(series=MIRRORED, flip=True):
    rows = series.melt(["patient", "eye", "years", "age"], POINTS, "location", "db")
    number = rows["location"].str[1:].astype(int)
    sign = np.where((rows["eye"] == "OS") & flip, -1, 1)
    return rows.assign(location=number, x=sign * X[number - 1], y=Y[number - 1])


def without_blind_spot(series, left_order):
    values = [
        row[~BLIND[left_order if side == "OS" else np.arange(54)]]
        for row, side in zip(series[POINTS].to_numpy(), series["eye"], strict=True)
    ]
    return series.drop(columns=POINTS).join(pd.DataFrame(values, columns=POINTS[:52]))


@pytest.fixture(scope="module")
def expected():
    return fit(MIRRORED)


@pytest.mark.parametrize(
    ("series", "options", "orientation"),
    [
        (printed(), {}, "printed"),
        (without_blind_spot(printed(), PRINTED), {"orientation": "printed"}, "printed"),
        (without_blind_spot(MIRRORED, np.arange(54)), {"field_points": "l,mirrored"}, "mirrored"),
        (long().drop(columns="location"), {"field_points": "db"}, "printed"),
        (long()[~BLIND[long()["location"] - 1]], {"field_points": "db"}, "printed"),
        (long(flip=False), {"field_points": "db"}, "mirrored"),
        (long(printed()).drop(columns=["x", "y"]), {"field_points": "db"}, "printed"),
    ],
)
def test_every_layout_gives_the_same_result(expected, series, options, orientation):
    found = fit(series, **options)
    pd.testing.assert_frame_equal(found.locations, expected.locations)
    assert found.model["columns"]["orientation"] == orientation


def test_nasal_loss_is_not_taken_for_a_blind_spot():
    series = eye(level=np.where(NASAL, -9, HEALTHY), eye="OS")
    assert fit(series).summary["orientation"] == "mirrored"
    with pytest.raises(InputError, match="unclear which way round"):
        fit(series.assign(l26=25, l35=20))


def other_grid(count, **names):
    values = np.random.default_rng(1).normal(28, 2, (4, count)).round()
    points = pd.DataFrame(values, columns=[f"l{i + 1}" for i in range(count)])
    return eye(tests=4, **names).drop(columns=POINTS).join(points)


@pytest.mark.parametrize(
    ("count", "name", "locations", "deviations"),
    [(76, "30-2", 74, True), (74, "30-2", 74, True), (68, "10-2", 68, False)],
)
def test_standard_grids(count, name, locations, deviations):
    found = fit(other_grid(count))
    assert (found.summary["grid"], len(found.locations)) == (name, locations)
    assert found.tests["agis_score"].notna().all() == deviations
    assert name == "10-2" or not {36, 46} & set(found.locations["location"])
    assert "report.html" in found.files()


def test_any_grid_from_coordinates(tmp_path):
    grid = pd.DataFrame({"x": [-4, 4, -4, 4, 0], "y": [4, 4, -4, -4, 10], "sector": list("aabbc")})
    grid.to_csv(tmp_path / "grid.csv", index=False)
    found = fit(other_grid(5), grid=tmp_path / "grid.csv")
    assert found.locations[["x", "y", "sector"]].to_dict("list") == grid.to_dict("list")
    assert found.summary["settings"]["grid"] == "grid.csv"
    rows = found.points.merge(found.locations[["location", "x", "y"]])
    again = fit(rows, field_points="sensitivity").locations.merge(found.locations, on=["x", "y"])
    assert again["ols_slope_x"].to_numpy() == pytest.approx(again["ols_slope_y"])


MIXED = pd.concat([eye(tests=4), other_grid(68).assign(years=[3, 4, 5, 6])])


def test_a_chosen_grid_leaves_the_others_out_with_a_record():
    found = fit(MIXED, grid="24-2")
    assert list(found.excluded["reason"]) == ["not on the 24-2 grid"] * 4
    pd.testing.assert_frame_equal(found.locations, fit(eye(tests=4)).locations)


@pytest.mark.parametrize(
    ("series", "options", "message"),
    [
        (other_grid(53), {}, "matches 53 columns"),
        (MIXED, {}, "mix grids"),
        (eye(), {"grid": "10-2"}, "is 24-2, not 10-2"),
        (eye(), {"grid": "24"}, "--grid takes"),
        (eye().assign(l3=999), {}, "one is 999"),
        (eye(level=0).assign(l3=-4), {}, "not the deviations"),
        (eye().assign(age=999), {}, "ages in years"),
        (eye(), {"field_points": None}, "--field-points is needed"),
        (eye(), {"population": "fit"}, "at least two patients"),
        (eye(), {"page": "z"}, "no fields here"),
        (without_blind_spot(MIRRORED, np.arange(54)), {}, "unclear which way round"),
        (pd.concat([MIRRORED, printed().assign(patient="b")]), {}, "both ways"),
        (
            pd.concat(MIRRORED.assign(patient=name) for name in "abc"),
            {"orientation": "printed"},
            "3 left eyes show mirrored",
        ),
    ],
)
def test_bad_input_gets_one_message(series, options, message):
    with pytest.raises(InputError, match=message):
        fit(series, **options)


def write_dicom(path, row, points):
    test = pydicom.Dataset()
    test.SOPClassUID, test.SOPInstanceUID = STATIC_PERIMETRY, pydicom.uid.generate_uid()
    test.PatientID, test.PatientName, test.PatientBirthDate = (
        row.patient,
        "Secretname^A",
        "19490317",
    )
    test.StudyDate = f"{2010 + round(2 * row.years)}0101"
    test.MeasurementLaterality = {"OD": "R", "OS": "L"}[row.eye]
    test.FixationSequence = [pydicom.Dataset()]
    test.FixationSequence[0].FixationCheckedQuantity = 10
    test.FixationSequence[0].PatientNotProperlyFixatedQuantity = 5 * (row.years == 0.5)
    test.VisualFieldTestPointSequence = [pydicom.Dataset() for _ in points]
    for item, (x, y, value) in zip(test.VisualFieldTestPointSequence, points, strict=True):
        item.VisualFieldTestPointXCoordinate, item.VisualFieldTestPointYCoordinate = x, y
        item.StimulusResults, item.SensitivityValue = "SEEN" if value else "NOT SEEN", value
    test.save_as(path, implicit_vr=True, little_endian=True, enforce_file_format=True)


def test_a_dicom_folder_gives_the_tables_result_and_no_name(tmp_path, cli):
    folder = tmp_path / "exports" / "Secretname"
    folder.mkdir(parents=True)
    (folder / "notes.txt").write_text("Not DICOM.")
    for row in MIRRORED.itertuples():
        x = X * (-1.0 if row.eye == "OS" else 1.0)
        points = list(zip(x, 1.0 * Y, MIRRORED.loc[row.Index, POINTS], strict=True))
        write_dicom(folder / f"Secretname_19490317_{row.Index}", row, points[::-1])
    out = tmp_path / "out"
    assert cli("fields", folder.parent, "--out", out, "--quality", "fl<0.2")[0] == 0
    dates = pd.to_datetime((2010 + 2 * MIRRORED["years"]).astype(int).astype(str))
    table = fit(MIRRORED.assign(years=dates, age=60)[MIRRORED["years"] != 0.5])
    for name, column in (("locations", "slope"), ("tests", "mean_deviation")):
        found = pd.read_csv(out / f"{name}.csv")[column]
        assert found.to_numpy() == pytest.approx(table.tables[name][column], abs=1e-6)
    assert list(pd.read_csv(out / "excluded.csv")["row"]) == [2, 6]
    for path in filter(lambda path: path.is_file(), out.rglob("*")):
        assert not re.search(rb"Secretname|1949-?03-?17", path.read_bytes() + path.name.encode())

    central = standard_grids()["10-2"]
    write_dicom(folder / "central", row._replace(years=9), np.c_[central.x, central.y, [30] * 68])
    assert "mix grids" in cli("fields", folder, "--out", out)[2]
    (folder / "central").write_bytes((folder / "central").read_bytes()[:420])
    assert "cannot be read" in cli("fields", folder, "--out", out)[2]


def outcome(series, summary, **options):
    chosen = FileOptions(field_points="l", field_summary=summary, **options)
    return read_visits(series, chosen, ["y"]).numbers("y")


def test_other_commands_get_the_mean_a_sector_or_mean_deviation(expected):
    values = MIRRORED[POINTS].to_numpy()
    assert outcome(printed(), "mean") == pytest.approx(values[:, ~BLIND].mean(axis=1))
    assert outcome(printed(), "Nasal") == pytest.approx(values[:, [17, 26, 35, 43]].mean(axis=1))
    assert outcome(printed(), "md") == pytest.approx(expected.tests["mean_deviation"])
    with pytest.raises(InputError, match="or a sector of the 24-2 grid"):
        outcome(MIRRORED, "upper")


def test_deviations_from_a_users_normal_values(tmp_path):
    path, sd = tmp_path / "normals.csv", np.where(Y > 0, 2.0, 1.0)
    normals = {"location": np.arange(54) + 1, "intercept": 36, "age_slope": -0.1, "sd": sd}
    pd.DataFrame(normals).to_csv(path, index=False)
    found = fit(eye(tests=1, level=np.where(Y > 0, 20, 28), noise=0), normals_file=path)
    assert set(found.points["total_deviation"]) == {-10, -2}
    assert set(found.points["pattern_deviation"]) == {-8, 0}
    assert set(found.points["p_level"]) == {0.005, 0.05}
    assert found.tests["mean_deviation"][0] == pytest.approx((-10 / 4 - 2) / (1 / 4 + 1))


def test_normal_values_are_fitted_to_healthy_eyes(tmp_path):
    ages = np.linspace(30, 80, 60)
    healthy = [
        eye(tests=1, level=HEALTHY - 0.1 * age, seed=i, patient=i).assign(age=age)
        for i, age in enumerate(ages)
    ]
    pd.concat(healthy).to_csv(tmp_path / "healthy.csv", index=False)
    found = fit(eye(tests=1, level=HEALTHY - 9, noise=0), normals_file=tmp_path / "healthy.csv")
    assert found.tests["mean_deviation"][0] == pytest.approx(-3, abs=0.2)
    assert np.mean(found.model["normals"]["age_slope"]) == pytest.approx(-0.1, abs=0.01)


def test_the_shipped_normal_values_centre_the_healthy_eyes(real):
    found = fit(real / "fields" / "suny_healthy.csv", time="date")
    assert abs(found.tests["mean_deviation"].mean()) < 0.3
    assert (found.points["p_level"] <= 0.05).mean() == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize("left", [False, True])
def test_nasal_loss_is_drawn_towards_the_nose(left):
    page, locations = Page("", {}), standard_grids()["24-2"].locations
    one = fields_maps.Map("", np.where(locations["x"] == -27, 0, 30), fields_maps.SENSITIVITY)
    fields_maps.add_maps(
        page, [fields_maps.Row([one], 1, False)], locations, "", left_eye=left, name="a"
    )
    svg = page.figures["figures/a.svg"].decode()
    black = [float(x) for x in re.findall(r'<rect x="([\d.]+)"[^>]*fill="#000000"', svg)]
    assert len(black) == 2 and (black[0] > 420) == left
    assert (float(re.search(r'cx="([\d.]+)"', svg)[1]) < 420) == left


def test_a_patients_identifier_stays_text_and_stays_in_its_folder():
    files = fit(pd.concat([eye(patient="../<b>x"), eye(patient="other")]), page="../<b>x").files()
    assert [name for name in files if name.startswith("patients")] == ["patients/001__b_x.html"]
    assert b"<b>x" not in files["patients/001__b_x.html"] + files["report.html"]
    assert b"other" not in files["patients/001__b_x.html"]
