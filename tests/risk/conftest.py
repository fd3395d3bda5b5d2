import pytest

import stanprog


@pytest.fixture(scope="session")
def cohort():
    return stanprog.simulate("conversion", 600)


@pytest.fixture(scope="session")
def grow():
    """`fit_risk` for new atrophy, with few resamples."""

    def run(data, **options):
        usual = {"event": "ga", "predictors": "foci + drusen + choroid + sex + smoking"}
        quick = {"bootstrap": 200, "stability": 0, "jobs": 1, "progress": False}
        return stanprog.fit_risk(data, **(usual | quick | options))

    return run


@pytest.fixture(scope="session")
def fit(cohort, grow):
    return grow(cohort, stability=20, unit={"drusen": "mm³"})


@pytest.fixture(scope="session")
def tree_file(fit, tmp_path_factory):
    return fit.save(tmp_path_factory.mktemp("tree") / "out", report=False) / "model.json"
