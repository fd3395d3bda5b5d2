import json

import pandas as pd
import pytest

import stanprog
from stanprog.analyses.growth.simulate import simulate_atrophy


@pytest.fixture(scope="session")
def atrophy(data):
    return pd.read_csv(data / "atrophy_simulated.csv")


@pytest.fixture(scope="session")
def lme4(data):
    return json.loads((data / "growth_lme4.json").read_text())


@pytest.fixture(scope="session")
def risks():
    return "hypercholesterolemia + hypertension"


@pytest.fixture(scope="session")
def quick():
    """The paper's model by maximum likelihood, with no bootstrap or cross-check unless asked."""

    def fit(visits, **options):
        light = {
            "model": "paper",
            "method": "ml",
            "bootstrap": 0,
            "checks": False,
            "progress": False,
        }
        light["lambda_grid"] = (0.4, 0.5)  # It widens as needed. Far powers are slow to fit.
        return stanprog.fit_growth(visits, **(light | options))

    return fit


@pytest.fixture(scope="session")
def bayes(atrophy, risks):
    return stanprog.fit_growth(
        atrophy, model="paper", age="age", covariates=risks, bootstrap=100, mass_points=4
    )


@pytest.fixture(scope="session")
def small():
    return simulate_atrophy(60, 2, slope_spread=0.4)


@pytest.fixture(scope="session")
def small_fit(small):
    """The default model, with the constant noise that a dense normal density can check."""
    return stanprog.fit_growth(small, covariates="hypertension", noise="constant", checks=False)
