"""One sector's fields and images as plain arrays."""

from __future__ import annotations

import dataclasses

import numpy as np

from stanprog.analyses.structure.lines import last_visits, plain_cohort
from stanprog.analyses.structure.options import StructureOptions
from stanprog.analyses.structure.pairs import eye_of, match
from stanprog.analyses.structure.reading import Tests
from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.visits.cohort import Cohort


@dataclasses.dataclass(frozen=True)
class Series:
    """Two cohorts of the same eyes. In both, `years` count from the eye's first field."""

    fields: Cohort
    images: Cohort

    @classmethod
    def of(cls, tests: Tests, options: StructureOptions) -> Series:
        fields = Cohort.of(tests.fields, tests.outcome, [], [])
        eye, time = eye_of(tests.images, tests.fields), tests.images.table["time"].to_numpy()
        years = (time - tests.fields.table["time"].to_numpy()[fields.starts][eye]).round(10)
        values = tests.structure(options)
        return cls(fields, plain_cohort(eye, years, values, fields.patient, time.round(10)))

    def only_eyes(self, which: Flags) -> Series:
        return Series(self.fields.only_eyes(which), self.images.only_eyes(which))

    def before(self, years: Floats) -> Series:
        """The tests that were made before each eye's time in `years`."""
        earlier = (c.only_visits(c.years < years[c.eye] - 1e-8) for c in (self.fields, self.images))
        return Series(*earlier)

    @property
    def concurrent(self) -> bool:
        """Whether any image was taken within a year of its eye's follow-up by fields."""
        follow_up, years = self.fields.years[last_visits(self.fields)], self.images.years
        return bool(((years >= -1) & (years <= follow_up[self.images.eye] + 1)).any())

    def pairs(self, window: float) -> tuple[Floats, Floats, Ints]:
        """The structure, outcome and patient of each image that has a field within `window`."""
        fields, images = self.fields, self.images
        eye, years = np.append(fields.eye, images.eye), np.append(fields.years, images.years)
        is_image = np.arange(len(eye)) >= len(fields.eye)
        field, image = np.split(match(eye, years, is_image, window), [len(fields.eye)])
        patient = np.unique(fields.patient[fields.eye[field]], return_inverse=True)[1]
        return images.outcome[image], fields.outcome[field], patient
