"""A folder of DICOM static-perimetry files as a table with a row per point.

The attributes are those of PS3.3, C.8.26.3 and C.8.26.4. Of the patient, only the identifier and
the age in whole years are taken: never a name, a birth date or a file's name.
"""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pydicom
import pydicom.misc

from stanprog.core.errors import InputError
from stanprog.visits.cells import UNSEEN_DB

STATIC_PERIMETRY = "1.2.840.10008.5.1.4.1.1.80.1"
MAX_FILES = 200_000


def read_folder(folder: Path) -> tuple[pd.DataFrame, int]:
    """The table, and how many files hold no static perimetry. Its `file` numbers the tests."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    if len(paths) > MAX_FILES:
        raise InputError(f"'{folder}' holds over {MAX_FILES:,} files, the limit. Split it.")
    tests = [test for path in paths if (test := _read(path)) is not None]
    if not tests:
        raise InputError(f"'{folder}' holds no DICOM file of static perimetry. Check the path.")
    points = [test.pop("points") for test in tests]
    table = pd.DataFrame(tests).assign(file=np.arange(len(tests)) + 1)
    table = table.loc[table.index.repeat([len(part) for part in points])].reset_index(drop=True)
    table[["x", "y", "sensitivity"]] = np.concatenate(points)
    return table, len(paths) - len(tests)


def _read(path: Path) -> dict[str, Any] | None:
    if not pydicom.misc.is_dicom(path):
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They may quote a name or a date.
            test = pydicom.dcmread(path, stop_before_pixels=True)
            kind = test.get("SOPClassUID") or test.file_meta.MediaStorageSOPClassUID
            return _described(test) if kind == STATIC_PERIMETRY else None
    except Exception as error:  # pydicom has many errors for a damaged file, and may quote it.
        cause = error if isinstance(error, InputError) else "it is damaged or incomplete"
        raise InputError(
            f"'{path}' cannot be read: {cause}. Export it again or remove it."
        ) from None


def _described(test: pydicom.Dataset) -> dict[str, Any]:
    needed = {
        "patient identifier": test.get("PatientID"),
        "laterality": test.get("MeasurementLaterality") or test.get("Laterality"),
        "date": next(filter(None, map(test.get, ("StudyDate", "SeriesDate", "ContentDate"))), None),
        "test points": test.get("VisualFieldTestPointSequence"),
    }
    for name, value in needed.items():
        if not value:
            raise InputError(f"it has no {name}")
    patient, side, day, points = needed.values()
    points = np.array([_point(point) for point in points], float)
    if np.isnan(points[:, 2]).any() and not (points[:, 2] >= 0).any():
        raise InputError("it is a screening test, with no sensitivities")
    date = pd.to_datetime(str(day), format="%Y%m%d")
    return {
        "patient": str(patient),
        "eye": {"R": "OD", "L": "OS"}.get(side, ""),
        "date": date,
        "age": _age(test, date),
        **_reliability(test),
        "points": points,
    }


def _point(point: pydicom.Dataset) -> tuple[float, float, float | None]:
    unseen = point.get("StimulusResults") == "NOT SEEN"
    value = UNSEEN_DB if unseen else point.get("SensitivityValue")
    return point.VisualFieldTestPointXCoordinate, point.VisualFieldTestPointYCoordinate, value


def _age(test: pydicom.Dataset, date: pd.Timestamp) -> float:
    """Whole years, since an exact age and the test's date would give the birth date away."""
    born = pd.to_datetime(str(test.get("PatientBirthDate")), format="%Y%m%d", errors="coerce")
    if pd.notna(born):
        return date.year - born.year - ((date.month, date.day) < (born.month, born.day))
    stated = str(test.get("PatientAge") or "")
    return int(stated[:-1]) if stated.endswith("Y") else np.nan


def _reliability(test: pydicom.Dataset) -> dict[str, float]:
    """The shares of false positives, false negatives and fixation losses."""
    catch, fixation = (
        (test.get(name) or [pydicom.Dataset()])[0]
        for name in ("VisualFieldCatchTrialSequence", "FixationSequence")
    )

    def share(item: pydicom.Dataset, count: str, trials: str, estimate: str = "") -> float:
        if estimate and item.get(estimate) is not None:
            return item.get(estimate) / 100
        return item.get(count, np.nan) / item.get(trials) if item.get(trials) else np.nan

    return {
        "fpr": share(
            catch, "FalsePositivesQuantity", "PositiveCatchTrialsQuantity", "FalsePositivesEstimate"
        ),
        "fnr": share(
            catch, "FalseNegativesQuantity", "NegativeCatchTrialsQuantity", "FalseNegativesEstimate"
        ),
        "fl": share(fixation, "PatientNotProperlyFixatedQuantity", "FixationCheckedQuantity"),
    }
