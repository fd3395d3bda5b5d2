"""What a folder tells the command line, study files and releases about itself.

A folder that has a `declaration.py` with a `DECLARATION` is found without being listed. Every
declaration is imported at start-up, so it imports nothing heavy and names code by a
"module:name" path inside stanprog.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

Facts: TypeAlias = Mapping[str, Any]
# Nothing in a release rests on fewer.
LEAST_PATIENTS = 5


@dataclass(frozen=True, kw_only=True)
class Table:
    """A table that may be released. `Table()` says that every row rests on the whole cohort.

    Otherwise the column `size` counts the `unit`s behind each row, and small rows are withheld.
    Rows that agree in the columns `within` add up to a known total (with `()`, all rows do), so
    further rows go until subtraction reveals nothing. `nested` says that those rows, or else all,
    count ever fewer of the same eyes. `counts` are columns that count some of the cohort's or the
    row's eyes or patients; a row loses them all if one is small.
    """

    size: str | None = None
    share: str | None = None  # In place of `size`, a column of shares of the cohort.
    unit: Literal["eyes", "patients"] = "eyes"
    within: tuple[str, ...] | None = None
    nested: bool = False
    counts: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()  # Columns that never go.
    about: str | None = None  # A column of input columns' names. Only those named by the study go.
    edit: str | None = None  # The path of a rule of its own, (table, result) -> table, run first.
    repeats: tuple[str, ...] = ()  # It goes only if none of these tables lost a cell.


@dataclass(frozen=True)
class Histogram:
    """A column with a value per eye, released as a figure whose bins are wide enough."""

    table: str
    column: str
    label: str


@dataclass(frozen=True, kw_only=True)
class Release:
    """What of a result may be published. Whatever is not declared here is withheld."""

    tables: Mapping[str, Table] = field(default_factory=dict)
    # A figure of the report, and the tables that it draws. It goes if none of them lost a cell.
    figures: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    histograms: Mapping[str, Histogram] = field(default_factory=dict)
    summary: tuple[str, ...] = ()  # Keys of summary.json that rest on the whole cohort.
    counts: tuple[str, ...] = ()  # Keys that count some of its eyes.
    # The tables that model.json repeats: it goes if none of them lost a cell. None withholds it.
    model: tuple[str, ...] | None = None
    # Options whose terms get coefficients, by eye or by visit. None may rest on too few patients.
    eye_terms: tuple[str, ...] = ("covariates",)
    visit_terms: tuple[str, ...] = ("visit_covariates", "rate_covariates")


@dataclass(frozen=True, kw_only=True)
class Command:
    """`inputs` names the function's positional arguments. The report is `report/<name>.py`."""

    help: str
    function: str
    options: str
    inputs: tuple[str, ...] = ("data",)
    optional: tuple[str, ...] = ()  # Inputs that may be left out, and are then None.
    report_by_default: bool = True
    alias_of: str | None = None  # The command whose results this one writes.
    gives_model: bool = False  # Whether a later analysis of a study may name it as its `model`.
    # The input or option in which a study may name an earlier analysis. An option takes a fit of
    # this same command.
    model_argument: str = "model"

    # The methods text, from summary.json and from its settings as text.
    methods: Callable[[Facts, Facts], str] | None = None
    references: Mapping[str, str] = field(default_factory=dict)  # By the text's "Author 2020".
    release: Release = Release()

    # Options beyond those of `visits.declaration`, by the part that they play in a release.
    columns: tuple[str, ...] = ()  # They name input columns that are analysed.
    layout: tuple[str, ...] = ()  # They describe the user's own file, and not its stand-in.
    personal: tuple[str, ...] = ()  # They name a patient, and change no released number.

    # By format version, the options that a study file of that version or older implies.
    implied: Mapping[int, Mapping[str, Any]] = field(default_factory=dict)
    # Options that older study files may hold, and that no longer have an effect.
    retired: tuple[str, ...] = ()


@dataclass(frozen=True)
class Simulator:
    """`function` takes (eyes, seed), and returns a DataFrame with a `simulated` column."""

    function: str
    suits: str  # The command to try it with.


@dataclass(frozen=True, kw_only=True)
class Declaration:
    commands: Mapping[str, Command] = field(default_factory=dict)
    simulators: Mapping[str, Simulator] = field(default_factory=dict)
    public: tuple[str, ...] = ()  # Paths of `stanprog.NAME`, besides the commands' functions.
    hooks: Mapping[str, str] = field(default_factory=dict)  # What a lower layer calls by name.
    # Like a command's `implied`, for every command that takes those options.
    implied: Mapping[int, Mapping[str, Any]] = field(default_factory=dict)
    rank: int = 50  # Its place in the help.
