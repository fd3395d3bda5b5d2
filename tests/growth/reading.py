"""The paper's model set up for a table of visits, as `fit_growth` does it."""

from stanprog.analyses.growth.data import read_areas
from stanprog.analyses.growth.options import GrowthOptions
from stanprog.analyses.growth.paper.fit import programs_for, uncentred


def paper_programs(visits, **options):
    chosen = GrowthOptions.given({"model": "paper"} | options)
    data = uncentred(read_areas(visits, chosen))
    return data, programs_for(data, chosen)


def paper_program(visits, **options):
    return paper_programs(visits, **options)[1][0]
