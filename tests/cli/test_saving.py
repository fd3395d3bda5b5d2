"""Tables of every type, written straight to their files."""

import numpy as np
import pandas as pd
import pytest

import stanprog
from stanprog.core.output import csv_bytes
from stanprog.core.result import Result

TABLE = pd.DataFrame(
    {
        "=text": ["=1+1", "-4.5", None],
        "category": pd.Categorical(["@a", "µ", "@a"]),
        "mixed": np.array(["b", None, "c"], object),
        "flag": [True, False, True],
        "count": pd.array([1, None, 3], "Int64"),
        "number": [0.1, np.nan, -2.5],
    }
)


def test_a_csv_file_has_no_formula_and_quotes_only_when_it_must():
    assert csv_bytes(TABLE).decode().splitlines() == [
        "'=text,category,mixed,flag,count,number",
        "'=1+1,'@a,b,True,1,0.1",
        "-4.5,µ,,False,,",
        ",'@a,c,True,3,-2.5",
    ]
    assert csv_bytes(pd.DataFrame({"a": ['x,"y"', "z"]})) == b'a\n"x,""y"""\n"z"\n'
    assert csv_bytes(TABLE[:0]).count(b"\n") == 1


def test_what_is_saved_is_what_files_gives_and_opens_again(tmp_path):
    table, array = TABLE.drop(columns="mixed"), np.arange(12.0).reshape(3, 4).T
    result = Result({"command": "rates"}, {"eyes": table}, details={"array": array})
    result.save(tmp_path, report=False)
    for name, content in result.files(report=False).items():
        assert (tmp_path / name).read_bytes() == content
    opened = stanprog.load(tmp_path)
    pd.testing.assert_frame_equal(opened.eyes, table)
    assert np.array_equal(opened.details["array"], array)

    packed = (tmp_path / "fit.zip").read_bytes()
    (tmp_path / "fit.zip").write_bytes(packed.replace(np.float64(11).tobytes(), bytes(8)))
    with pytest.raises(stanprog.InputError, match="damaged"):
        stanprog.load(tmp_path)
