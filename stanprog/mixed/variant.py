"""Which of the rates models is meant."""

import dataclasses
from collections.abc import Sequence


@dataclasses.dataclass(frozen=True)
class Variant:
    """`direction` is -1 when higher is worse. The names are the design's columns."""

    family: str
    nested: bool
    varying: bool
    min_tail_df: float = 4.0
    direction: int = 1
    eye_columns: Sequence[str] = ()
    visit_columns: Sequence[str] = ()
