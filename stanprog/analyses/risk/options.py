"""Options of `risk`."""

import dataclasses
from typing import Literal

from stanprog.core.errors import InputError
from stanprog.core.options import option
from stanprog.visits.options import FileOptions

MOST_HORIZONS = 4


@dataclasses.dataclass(frozen=True, kw_only=True)
class RiskOptions(FileOptions):
    event: str | None = option(None, "Column that says whether the eye has the event: 0/1, yes/no.")
    event_time: str | None = option(
        None,
        "Column with the time of each eye's event, on the scale of --time; empty for none. With "
        "--event, an eye without the event may have the end of its follow-up there.",
    )
    outcome: str | None = option(None, "Column of a measurement whose loss counts, such as acuity.")
    loss: float | None = option(None, "The least loss of --outcome that counts, such as 5.", low=0)
    worse: Literal["lower", "higher"] | None = option(
        None, "The direction in which --outcome worsens (default: lower)."
    )
    horizon: tuple[float, ...] = option(
        (),
        "Years ahead to predict (default: 1). Each visit is paired with the one that much later. "
        "Several, such as 1 2, grow a tree each.",
        low=0.01,
        high=100,
    )
    tolerance: float | None = option(
        None,
        "Years by which a pair may miss the horizon (default: a quarter of it, up to 0.5).",
        low=0,
    )
    predictors: str = option(
        "", "Columns to predict from, such as 'age + C(site)'. Needed to grow a tree."
    )
    fellow: bool = option(True, "Also use the fellow eye's values at the same visit.")
    fellow_predictors: str | None = option(
        None, "The fellow eye's columns (default: the predictors that differ between eyes)."
    )
    unit: tuple[str, ...] = option((), "A column's unit for the rules, as va=letters. Repeatable.")
    quality: tuple[str, ...] = option(
        (), "A rule that a test must meet, such as 'signal>=7'. Repeatable."
    )
    folds: int = option(5, "Folds of patients for cross-validation.", low=3, high=20)
    max_depth: int = option(5, "Most splits from the root to a leaf.", low=1, high=8)
    min_leaf: tuple[int, ...] = option(
        (),
        "Least visit pairs in a leaf, to tune over (default: 0.5%, 2% and 8% of the pairs).",
        low=1,
    )
    tune_by: Literal["brier", "auc"] = option(
        "brier", "What tuning optimises: the held-out Brier score, or the held-out AUC."
    )
    truncation: Literal["corrected", "paper", "none"] = option(
        "corrected",
        "How --min-count applies: as its help says, with the arms swapped as in the paper, or not.",
    )
    min_count: int = option(
        5, "Least events in a split's riskier arm, and non-events in its other arm.", low=0
    )
    min_events: int = option(20, "Refuse fewer pairs with, or without, the outcome.", low=5)
    bands: tuple[float, ...] = option(
        (),
        "The risks between low, average, above average and high (default: 0.15 0.25 0.45).",
        low=0,
        high=1,
    )
    operating_point: Literal["union", "errors"] = option(
        "union", "Flag the leaves that give the least Index of Union, or the fewest errors."
    )
    bootstrap: int = option(1000, "Resamples of patients for intervals.", low=0, high=20_000)
    stability: int = option(50, "Trees regrown on resampled patients.", low=0, high=5000)
    tree_file: str | None = option(
        None, "A saved model.json, or its folder: score these eyes with it and grow no tree."
    )
    rename: tuple[str, ...] = option(
        (), "With --tree-file, a column of the tree and its name here, as foci=hrf. Repeatable."
    )
    validate: bool | None = option(
        None,
        "With --tree-file, check the tree against the outcomes (default: if there are enough).",
    )
    leaves: str | None = option(
        None, "Leaves that a trial would enrol, such as C,D (default: the flagged ones)."
    )
    reduction: float = option(0.3, "Share of the risk that treatment removes.", low=0.01, high=1)
    power: float = option(0.8, "Power of the trial.", low=0.5, high=0.999)
    alpha: float = option(0.05, "Two-sided significance level of the trial.", low=1e-6, high=0.5)
    dropout: float = option(0.0, "Share of enrolled patients who are lost.", low=0, high=0.9)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bands and (len(self.bands) != 3 or list(self.bands) != sorted(set(self.bands))):
            raise InputError(f"--bands must be three rising risks, not {self.bands}.")
        if len(self.min_leaf) > 20:
            raise InputError(f"--min-leaf takes up to 20 sizes, not {len(self.min_leaf)}.")
        if odd := [entry for entry in self.unit if "=" not in entry]:
            raise InputError(f"--unit must look like va=letters, not '{odd[0]}'.")
        object.__setattr__(self, "horizon", tuple(sorted(set(self.horizon))))
        if len(self.horizon) > MOST_HORIZONS:
            raise InputError(
                f"--horizon takes up to {MOST_HORIZONS} times, not {len(self.horizon)}."
            )
        if len(self.horizon) > 1 and (self.tree_file or self.leaves):
            raise InputError(
                "--tree-file and --leaves refer to one tree. Give one --horizon with them."
            )
        if odd := [entry for entry in self.rename if not all(map(str.strip, entry.partition("=")))]:
            raise InputError(f"--rename must look like foci=hrf, not '{odd[0]}'.")
        if self.fellow_predictors and not self.fellow:
            raise InputError("--fellow-predictors and --no-fellow disagree. Remove one of them.")
        if self.field_points and not self.outcome:
            raise InputError("--field-points derives a measurement. Name it with --outcome.")
        if not self.tree_file:
            self._check_growing()
        elif self.predictors or self.fellow_predictors or not self.fellow:
            raise InputError(
                "A saved tree names its own predictors. With --tree-file, remove --predictors, "
                "--fellow-predictors and --no-fellow."
            )

    def unit_of(self, column: str | None) -> str:
        from stanprog.visits.header import normal

        units = {normal(name): unit for name, _, unit in (u.partition("=") for u in self.unit)}
        return units.get(normal(column), "").strip() if column else ""

    def _check_growing(self) -> None:
        if not (self.event or self.event_time or self.outcome):
            raise InputError(
                "Say what to predict: --event COL (or --event-time COL), --outcome COL --loss N, "
                "or both."
            )
        if bool(self.outcome) != bool(self.loss):
            raise InputError("--outcome needs a --loss above 0, and --loss needs --outcome.")
        if not (self.predictors + (self.fellow_predictors or "")).strip(" +"):
            raise InputError("--predictors is needed: column names joined by +, as in 'age + va'.")
        if self.rename:
            raise InputError("--rename needs --tree-file. A new tree takes the file's own names.")
        if self.validate:
            raise InputError("--validate needs --tree-file. A new tree is always cross-validated.")
