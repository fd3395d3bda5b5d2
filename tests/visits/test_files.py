"""A file as people save it gives the clean file's visits, or a message that names the cause."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from stanprog.errors import InputError
from stanprog.visits.options import FileOptions
from stanprog.visits.table import read_visits

DAYS = np.array([0, 400, 800, 13, 500, 0, 731])
CLEAN = pd.DataFrame(
    {
        "patient": ["007", "007", "007", "007", "007", "7", "7"],
        "eye": ["OD", "OD", "OD", "OS", "OS", "OS", "OS"],
        "years": pd.Timestamp("2015-03-01") + pd.to_timedelta(DAYS, "D"),
        "md": [-1.25, -2.5, -3.0, 0.5, 0.25, -10.75, -1200.5],
        "town": ["Besançon", "Besançon", "Besançon", "Besançon", "Besançon", "Köln", "Köln"],
    }
)


def read(source, **options):
    return read_visits(source, FileOptions.given(options), ["md"])


def assert_clean(source, **options):
    visits = read(source, **options)
    assert (
        visits.table[["patient", "eye"]].to_numpy().tolist()
        == CLEAN.iloc[:, :2].to_numpy().tolist()
    )
    np.testing.assert_allclose(visits.table["years"] * 365.25, [0, 400, 800, 0, 487, 0, 731])
    np.testing.assert_array_equal(visits.numbers("md"), CLEAN["md"])


def saved(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "visits.csv"
    path.write_bytes(text.encode(encoding))
    return path


def csv(table=CLEAN, **settings):
    return table.to_csv(index=False, **settings)


@pytest.mark.parametrize(
    "text",
    [
        csv(),
        csv(sep=";", decimal=","),
        csv(sep=";", decimal=",").replace("-1200,5", "-1.200,5"),
        csv(sep="\t", lineterminator="\r\n"),
        csv(sep="|", lineterminator="\r"),
        csv(decimal=",", quoting=1),
        csv().replace("-1200.5", '"-1,200.5"'),
        csv().replace(",-", ",−"),
        csv().replace(",", ", "),
        csv().replace("\n", ",\n"),
        csv().replace("\n", "\n\n,,,,\n"),
        "Fields by patient, 2020\nPatient,all\n\n" + csv(),
        "sep=;\n" + csv(sep=";"),
        csv(CLEAN.rename(columns=lambda name: f" {name.upper()} ")),
        csv(CLEAN[::-1]),
        *(
            csv(CLEAN.replace({"OD": r, "OS": s}))
            for r, s in [("R", "l"), ("RE", "LE"), ("Right", "left")]
        ),
        *(
            csv(date_format=spelling)
            for spelling in [
                "%d/%m/%Y",
                "%m/%d/%y",
                "%d.%m.%Y",
                "%Y%m%d",
                "%d-%b-%Y",
                "%B %d, %Y",
                "%Y-%m-%dT09:30:00Z",
            ]
        ),
        csv(CLEAN.assign(years=42064 + DAYS)),
    ],
)
def test_text_files(tmp_path, text):
    assert_clean(saved(tmp_path, text))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(tmp_path, encoding):
    path = saved(tmp_path, csv(), encoding)
    assert_clean(path)
    assert read(path).values("town").tolist() == CLEAN["town"].tolist()


def test_another_encoding_can_be_declared(tmp_path):
    path = saved(tmp_path, csv(CLEAN.assign(town="Київ")), "cp1251")
    assert set(read(path, encoding="cp1251").values("town")) == {"Київ"}


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        ("xlsx", lambda table, path: table.to_excel(path, index=False, startrow=2)),
        ("parquet", pd.DataFrame.to_parquet),
        ("sav", pyreadstat.write_sav),
        ("dta", pyreadstat.write_dta),
        ("xpt", pyreadstat.write_xport),
    ],
)
def test_binary_formats(tmp_path, suffix, write):
    write(CLEAN.drop(columns="town"), str(tmp_path / f"visits.{suffix}"))
    assert_clean(tmp_path / f"visits.{suffix}")


def test_a_wide_layout_is_made_long():
    wide = CLEAN.pivot(index=["patient", "years"], columns="eye", values="md").add_prefix("MD_")
    assert_clean(wide.reset_index())


def test_declared_codes_for_eyes_and_missing_values():
    coded = pd.concat([CLEAN, CLEAN[:2].assign(md=[999, "N/A"])]).replace({"OD": 2, "OS": 1})
    assert_clean(coded, eye_codes="OD=2,OS=1", missing=999)
    assert read(coded, eye_codes="2=R;1=L", missing="999").excluded["row"].tolist() == [9, 10]


def test_shares_and_unseen_points_are_numbers():
    visits = read(CLEAN.assign(md=["5%", "3/12", "<0", "1e2", "+.5", "0/0", " 7 "]))
    assert visits.numbers("md").tolist() == [0.05, 0.25, -1, 100, 0.5, 7]


def test_both_eyes_or_a_blank_is_recorded_and_never_assigned():
    visits = read(CLEAN.assign(eye=["OD", "OU", "", "OS", "OS", "OS", "OS"]))
    assert visits.excluded["row"].tolist() == [3, 4] and len(visits.table) == 5


def test_tests_on_one_date_are_averaged():
    later = CLEAN[:1].assign(md=-2.25, years=CLEAN["years"][0] + pd.Timedelta(hours=3))
    visits = read(pd.concat([CLEAN, later]))
    assert visits.numbers("md")[0] == -1.75 and visits.counts()["rows_averaged"] == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (csv().replace("patient", "patients"), "Did you mean 'patients'"),
        (csv().replace("-2.5", "-2.5 dB"), r"'-2.5 dB' \(row 3\)"),
        ("A title\n\n" + csv().replace("-2.5", "x"), r"\(row 5\)"),
        (csv().replace("-2.5", "inf"), "must hold numbers"),
        (csv().replace("-2.5", "-2,5"), "Row 3 .* more cells"),
        (csv().replace("OD", "1"), "unknown eye label '1'"),
        (csv().replace("eye", "laterality"), "--eye 'laterality'"),
        (csv().replace("town", "md"), "2 columns"),
        (csv().replace("2015-03-01", "", 1), r"1 visit has no 'years' value \(row 2\)"),
        (csv().replace("2015-03-14", "14/03/2015"), "one format"),
        (csv(CLEAN.assign(years=[f"0{n}/02/2020" for n in range(1, 8)])), "Day and month"),
        (csv(CLEAN.assign(years=DAYS)), "--time-unit"),
        (csv(CLEAN.assign(md="1,250")), "--decimal"),
    ],
)
def test_bad_or_ambiguous_files_name_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(saved(tmp_path, text))


def test_a_column_called_months_needs_its_unit():
    months = CLEAN.assign(months=DAYS / 365.25 * 12)
    with pytest.raises(InputError, match="--time-unit months"):
        read(months, time="months")
    assert_clean(months, time="months", time_unit="months")


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(1_000_000_001)
    with pytest.raises(InputError, match="the limit"):
        read(tmp_path / "huge.csv")
