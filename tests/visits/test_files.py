"""A file as people save it gives the clean file's visits, or a message that names the cause."""

import functools
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from stanprog.core.errors import InputError
from stanprog.visits.options import FileOptions
from stanprog.visits.reading import read_visits
from stanprog.visits.sheet import Sheet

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
    """Unscreened, since -1200.5 is there for its thousands separator."""
    return read_visits(source, FileOptions.given(options | {"screen": False}), ["md"])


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
        csv().replace("n\n", "n,,,\n").replace("town,,,", "town"),
        CLEAN.to_string(index=False),
        CLEAN.to_csv(sep=" ", index_label=False, quoting=2),
        csv(CLEAN[:3]) + csv(CLEAN[3:]),
        csv().replace("\n", "\n-------,---,-----,--,----\n", 1),
        csv().replace("town", '"town\n(of birth)"').replace("md", "\u200bmd"),
        csv(CLEAN.assign(patient='="' + CLEAN["patient"] + '"')),
        csv(CLEAN.assign(md=CLEAN["md"].astype(str) + " dB")),
        csv().replace("-1.25", "－１．２５").replace("-2.5", "–2.5"),
        csv() + "7,OS,2019-01-01,#DIV/0!,Köln\n",
        csv().replace("\n", "\n\n,,,,\n"),
        "Fields by patient, 2020\nPatient,all\n\n" + csv(),
        "sep=;\n" + csv(sep=";"),
        csv(CLEAN.rename(columns=lambda name: f" {name.upper()} ")),
        csv(CLEAN[::-1]),
        *(
            csv(CLEAN.replace({"OD": r, "OS": s}))
            for r, s in [("R", "l"), ("RE", "LE"), ("Right", "left"), ("OD (right)", "Left/OS")]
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
                "%Y-%m-%d 09:30:00+01",
                "%d%b%Y:09:30:00",
                "%Y%m%d093000",
                "%Y%m%d.0",
                "%A, %d %B %Y",
                "%Y年%m月%d日",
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


def test_a_sas_data_set_with_dates_accents_and_a_special_missing_value(data):
    """CLEAN and one more row, whose `md` is .A, as ReadStat's C library writes them."""
    path = data / "visits_simulated.sas7bdat"
    assert_clean(path)
    assert read(path).values("town").tolist() == CLEAN["town"].tolist()
    assert read(path).excluded["row"].tolist() == [9]


def test_value_labels_make_categories_only_of_a_column_that_is_labelled_throughout(tmp_path):
    path = str(tmp_path / "visits.sav")
    coded = pd.concat([CLEAN, CLEAN[:1].assign(md=999)]).assign(age=60.5, town=1)
    coded["eye"] = (coded["eye"] == "OS") + 1
    labels = {"eye": {1: "Right", 2: "Left"}, "town": {1: "Köln"}}
    labels |= {"md": {999: "Not done"}, "age": {999: "Unknown"}}
    pyreadstat.write_sav(coded, path, variable_value_labels=labels)
    assert_clean(path, missing=999)
    visits = read(path, missing="not done")
    assert (visits.values("age")[0], visits.values("town")[0]) == (60.5, "Köln")
    with pytest.raises(InputError, match="'Not done'"):
        read(path)


def test_single_precision_numbers_are_the_decimals_that_were_typed(tmp_path):
    single = CLEAN.drop(columns="town").assign(md=np.float32([99.9, *[0.1] * 6]))
    single.to_stata(tmp_path / "visits.dta")
    assert read(tmp_path / "visits.dta", missing=99.9).numbers("md").tolist() == [0.1] * 6


def test_a_merged_cell_serves_for_each_of_its_rows(tmp_path):
    CLEAN.set_index(["patient", "eye", "years"]).to_excel(tmp_path / "visits.xlsx")
    assert openpyxl.load_workbook(tmp_path / "visits.xlsx").active.merged_cells.ranges
    assert_clean(tmp_path / "visits.xlsx")


@pytest.mark.parametrize("name", ["MD_{}", "{} md", "md{}", "md [{}]", "md_{}_eye"])
def test_a_wide_layout_is_made_long(name):
    wide = CLEAN.pivot(index=["patient", "years"], columns="eye", values="md")
    wide = wide.rename(columns=name.format).reset_index()
    assert_clean(wide)
    assert len(read_visits(wide, FileOptions(), ["md"], keep_empty=True).eyes) == 3


@pytest.mark.parametrize(
    ("spelling", "declared"),
    [("%y-%m-%d", "%y-%m-%d"), ("%d.%m.%Y 09:30", "DD/MM/YYYY"), ("%-d%m%Y", "%d%m%Y")],
)
def test_a_declared_date_format(tmp_path, spelling, declared):
    assert_clean(saved(tmp_path, csv(date_format=spelling)), date_format=declared)


def test_a_month_and_year_is_a_date_and_not_a_fraction():
    visits = read(CLEAN.assign(years=CLEAN["years"].dt.strftime("%m/%Y")))
    assert (visits.table["years"] * 12).round().tolist() == [0, 13, 26, 0, 16, 0, 24]


def test_a_missing_code_can_be_kept_to_one_column():
    days = CLEAN.assign(years=[0, 400, 999, 0, 487, 0, 731], md=[999, *CLEAN["md"][1:]])
    assert len(read(days, time_unit="days", missing="MD=999").table) == 6
    with pytest.raises(InputError, match="COLUMN=CODE"):
        read(days, time_unit="days", missing="999")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"missing": "999,888"}, "one code"),
        ({"encoding": "latn"}, "unknown"),
        ({"eye_codes": "OD=1,OS=1"}, "must look like"),
    ],
)
def test_a_mistaken_declaration_is_refused_and_not_ignored(options, message):
    with pytest.raises(InputError, match=message):
        read(CLEAN, **options)


def test_declared_codes_for_eyes_and_missing_values():
    coded = pd.concat([CLEAN, CLEAN[:2].assign(md=[999, "N/A"])]).replace({"OD": "2.0", "OS": 1})
    assert_clean(coded, eye_codes="OD=2,OS=1", missing=999)
    assert read(coded, eye_codes="2=R;1=L", missing="999").excluded["row"].tolist() == [9, 10]


def sheet_of(**columns):
    return Sheet(pd.DataFrame(columns), FileOptions())


def test_special_spellings_are_numbers_only_in_their_own_columns():
    sheet = sheet_of(
        fl=["5%", "3/12 xx", "0.5"], L7=["<0", "1e2", " +.5 "], vfi=["5%", "0", "100%"]
    )
    assert sheet.numbers("fl").tolist() == [0.05, 0.25, 0.5]
    assert sheet.numbers("L7").tolist() == [-1, 100, 0.5]
    assert sheet.numbers("vfi").tolist() == [0.05, 0, 1]


@pytest.mark.parametrize(
    ("name", "words", "message"),
    [
        ("bp", ["120/80", "135/85", "120/80"], "'120/80'.* blood pressure"),
        ("acuity", ["20/40", "20/20", "20/200"], "'20/40'.* logMAR"),
        ("fl", ["120/80", "1/14", "0/9"], "'120/80'"),
        ("md", ["<0", "1", "2"], "'<0'"),
        ("md", ["1,5", "2.125", "2.5"], "'2.125'.* one decimal mark"),
        ("md", ["1,5", "2.125", "3"], "2.125 could have .* --decimal"),
        ("vfi", ["98%", "97", "96%"], "'97'.* % always or never"),
    ],
)
def test_a_spelling_that_would_be_misread_is_refused_by_name(name, words, message):
    with pytest.raises(InputError, match=message):
        sheet_of(**{name: words}).values(name)


def test_a_workbooks_true_numbers_ignore_the_marks_in_its_text():
    assert sheet_of(md=["1,5", 2.125, 3]).numbers("md").tolist() == [1.5, 2.125, 3]


def test_labels_that_print_alike_are_one_category():
    sites = ["North clinic", "North\xa0clinic", "North  clinic", "Nor\u200bth clinic", "South"]
    assert sheet_of(site=sites).values("site").tolist() == ["North clinic"] * 4 + ["South"]


def test_accents_may_be_decomposed_in_a_path_a_column_or_an_option(tmp_path):
    apart = functools.partial(unicodedata.normalize, "NFD")
    CLEAN.rename(columns={"town": "Städte"}).to_csv(tmp_path / "Köln.csv", index=False)
    visits = read(tmp_path / apart("Köln.csv"), subgroup=apart("Städte=Köln"))
    assert visits.table["patient"].tolist() == ["7", "7"]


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
        (csv(CLEAN.assign(years=[0, 21, 42, 0, 21, 0, 42])), "--time-unit"),
        (csv(date_format="%y-%m-%d"), "Day and year"),
        (csv(CLEAN.assign(md="1,250")), "--decimal"),
        (csv().replace("Besançon", '"Besançon', 2), "Row 2 .* opens a quote"),
        (csv().replace("007", "1.23457E+11"), "rounded the identifiers"),
        ("PK\x03\x04\x00\x00", "not a text table"),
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


@pytest.mark.parametrize("times", [[1, 2, 3, 1, 2, 1, 2], [0, 3, 6, 0, 12, 0, 3]])
def test_whole_numbers_need_a_unit_unless_the_name_says_years(times):
    table = CLEAN.assign(time=times, years=times, age=np.add(times, 60), date=np.add(times, 2001))
    with pytest.raises(InputError, match=r"only whole numbers.*--time-unit"):
        read(table, time="time")
    years = read(table).table["years"]
    for options in ({"time": "time", "time_unit": "years"}, {"time": "age"}, {"time": "date"}):
        assert read(table, **options).table["years"].equals(years)


@pytest.mark.parametrize(
    ("suffix", "shown", "stored", "date"),
    [
        ("dta", "%tdnn/dd/CCYY", 21915, "2020-01-01"),
        ("dta", "%-d", 21915, "2020-01-01"),
        ("dta", "%tcDDmonCCYY_HH:MM", 21915.5 * 86_400_000, "2020-01-01"),
        ("dta", "%tw", 60 * 52 + 2, "2020-01-15"),
        ("dta", "%tm", 60 * 12 + 2, "2020-03-01"),
        ("dta", "%tq", 60 * 4 + 2, "2020-07-01"),
        ("dta", "%th", 60 * 2 + 1, "2020-07-01"),
        ("dta", "%ty", 2020, "2020-01-01"),
        *(
            ("xpt", f, 21915, "2020-01-01")
            for f in ("MONYY7.", "YYQ6.", "DDMMYYP10.", "WORDDATE18.")
        ),
        *(("xpt", f, 21915 * 86_400, "2020-01-01") for f in ("DTDATE9.", "E8601DT19.")),
        *(("sav", f, 13_797_216_000, "2020-01-01") for f in ("QYR8", "MOYR8", "WKYR10", "EDATE10")),
    ],
)
def test_a_date_is_read_by_its_declared_format(tmp_path, suffix, shown, stored, date):
    """Each number is that date by the program's own definition of the format."""
    write = getattr(pyreadstat, "write_" + suffix.replace("xpt", "xport"))
    table = pd.DataFrame({"patient": "a", "years": [stored, np.nan], "md": [1, np.nan]})
    write(table, str(path := tmp_path / f"visits.{suffix}"), variable_format={"years": shown})
    visits = read(path)
    assert visits.dated and visits.table["time"].equals(
        read(table.assign(years=date)).table["time"]
    )


@pytest.mark.parametrize("suffix", ["rds", "rda"])
def test_r_data_files(data, suffix):
    """R itself wrote them, by visits_simulated.R."""
    path = data / f"visits_simulated.{suffix}"
    for time in ("years", "midnight", "since", "stored_as_integer"):
        assert_clean(path, time=time)
    sheet = read(path).sheet
    assert sheet.text("town").tolist() == CLEAN["town"].tolist()
    assert sheet.text("site")[4:].tolist() == ["North", "South", ""]
    assert sheet.text("record")[4:].tolist() == ["1234567890123456789", "1234567890123456788", ""]


def test_one_r_file_can_hold_both_tables(data):
    path = data / "visits_simulated.rda"
    assert read(path, baseline_file=path).numbers("age").tolist() == [60] * 5 + [70] * 2


@pytest.mark.parametrize("suffix", ["xlsx", "csv"])
@pytest.mark.parametrize("key_row", [0, 1])
def test_a_header_in_two_rows_names_columns_from_both(tmp_path, suffix, key_row):
    rows = [[None, None, "VF", None, None, None], [None, None, 0, 1, 2, None]]
    rows[key_row][:2], rows[key_row][5] = ["patient", "years"], "md"
    table, path = (
        pd.DataFrame([*rows, ["a", 0.5, 21, 22, 23, -1]], dtype=object),
        tmp_path / f"visits.{suffix}",
    )
    (table.to_excel if suffix == "xlsx" else table.to_csv)(path, index=False, header=False)
    visits = read(path)
    assert list(visits.sheet.grid) == ["patient", "years", "VF 0", "VF 1", "VF 2", "md"]
    assert (visits.numbers("vf_1")[0], visits.table["row"][0]) == (22, 3)


def test_parquet_keeps_long_identifiers_and_passes_over_lists(tmp_path):
    long = [1234567890123456789, 1234567890123456788, None]
    columns = {
        "patient": long,
        "years": [0.5] * 3,
        "md": [1, 2, None],
        "scans": [[1], [2, 3], None],
    }
    pq.write_table(pa.table(columns), path := tmp_path / "visits.parquet")
    assert read(path).table["patient"].tolist() == sorted(map(str, long[:2]))
    with pytest.raises(InputError, match="rounded the identifiers"):
        read(pd.DataFrame(columns))
    exact = pa.array([1234567, 7, None], pa.decimal128(38, 10))
    pq.write_table(pa.table(columns | {"patient": exact}), path)
    assert read(path).table["patient"].tolist() == ["1234567", "7"]


def test_a_folder_of_parquet_parts(tmp_path):
    CLEAN.to_parquet(tmp_path / "visits", partition_cols=["patient", "eye"])
    (tmp_path / "visits" / "_SUCCESS").touch()
    assert_clean(tmp_path / "visits")


def test_a_header_of_12000_columns(tmp_path):
    genes = "".join(f",gene_{number:05}_variant" for number in range(12_000))
    assert len(read(saved(tmp_path, f"patient,years,md{genes}\na,0,1{',1' * 12_000}\n")).table) == 1


@pytest.mark.parametrize(
    ("columns", "rows", "limit"),
    [(100_000, 1, "20,000 columns"), (3, 10_000_001, "10,000,000 rows"), (5000, 4002, "000 cells")],
)
def test_a_text_file_past_a_limit_is_refused_unparsed(tmp_path, columns, rows, limit):
    with pytest.raises(InputError, match=f"{limit}, the limit"):
        read(saved(tmp_path, "patient" + ",x" * (columns - 1) + "\na" * rows + "\n"))


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(600_000_001)
    with pytest.raises(InputError, match="600 MB, the limit"):
        read(tmp_path / "huge.csv")


def test_a_stray_cell_is_refused_before_its_sheet_is_loaded_but_a_formatted_one_is_not(tmp_path):
    """Loading this sheet would ask for 500 GB."""
    CLEAN.to_excel(path := tmp_path / "visits.xlsx", index=False)
    book = openpyxl.load_workbook(path)
    book.active["XFD1048576"].number_format = "0.0"
    book.save(path)
    assert_clean(path)
    book.active["XFD1048576"] = "x"
    book.save(path)
    with pytest.raises(InputError, match=r"row 1,048,576 and column 16,384.* stray cell"):
        read(path)
