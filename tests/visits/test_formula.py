"""Covariate expressions, against columns that are made by hand and against patsy's designs."""

import numpy as np
import pandas as pd
import patsy
import pytest

import stanprog
from stanprog.visits import covariates
from stanprog.visits.options import CohortOptions
from stanprog.visits.reading import read_visits
from stanprog.visits.terms import Term


@pytest.fixture(scope="module")
def table():
    table, rng = stanprog.simulate("rnfl", 60, 1), np.random.default_rng(0)
    eye = table.groupby(["patient", "eye"]).ngroup()
    iop = rng.normal(16, 3, len(table)).round()
    site = rng.choice(list("ABC"), 60)[eye]
    return table.assign(iop=iop, site=site, **{"IOP (mm/Hg)": iop, "a+b": eye % 7})


def design(table, text):
    visits = read_visits(table, CohortOptions(outcome="rnfl"), ["rnfl"])
    terms = covariates.parse_terms(text, visits.sheet)
    values = [covariates.per_eye(visits, term) for term in terms]
    terms = [term.learn(value) for term, value in zip(terms, values, strict=True)]
    terms = [Term(**entry) for entry in covariates.stored(terms)]
    matrix = covariates.design(terms, values, len(visits.eyes))
    return pd.DataFrame(matrix, columns=covariates.column_names(terms))


@pytest.mark.parametrize(
    ("text", "name", "by_hand"),
    [
        ("age/10", "age / 10", lambda g: g["age"].first() / 10),
        ("2 * age", "age * 2", lambda g: g["age"].first() * 2),
        ("log(age)", "log(age)", lambda g: np.log(g["age"].first())),
        ("mean(iop)", "iop", lambda g: g["iop"].mean()),
        ("max(iop) / 5", "max(iop) / 5", lambda g: g["iop"].max() / 5),
        ("min( iop )", "min(iop)", lambda g: g["iop"].min()),
        ("sd(iop)", "sd(iop)", lambda g: g["iop"].std()),
        ("log2(mean(iop))", "log2(mean(iop))", lambda g: np.log2(g["iop"].mean())),
        ("IOP (mm/Hg)", "IOP (mm/Hg)", lambda g: g["iop"].first()),
        ("max(IOP (mm/Hg))", "max(IOP (mm/Hg))", lambda g: g["iop"].max()),
        ("sqrt(`a+b`)", "sqrt(a+b)", lambda g: np.sqrt(g["a+b"].first())),
    ],
)
def test_a_number_is_what_one_would_compute(table, text, name, by_hand):
    expected = by_hand(table.groupby(["patient", "eye"]))
    np.testing.assert_allclose(design(table, text)[name], expected - expected.mean(), atol=1e-12)


def test_first_is_the_first_recorded(table):
    gaps = table.assign(iop=table["iop"].mask(table["years"] == 0))
    second = table.query("years > 0").groupby(["patient", "eye"])["iop"].first()
    np.testing.assert_allclose(design(gaps, "first(iop)")["first(iop)"], second - second.mean())


def test_references_bands_and_a_categoricals_order(table):
    assert list(design(table, 'C(site, ref="b")')) == ["site[A]", "site[C]"]
    ordered = table.assign(site=pd.Categorical(table["site"], ["C", "unused", "B", "A"]))
    assert list(design(ordered, "site")) == ["site[B]", "site[A]"]
    bands, first = design(table, "cut(iop, 15, 18)"), table.query("years == 0")["iop"]
    assert bands.sum().to_dict() == {
        "iop[15 to <18]": first.between(15, 17).sum(),
        "iop[18+]": (first >= 18).sum(),
    }


@pytest.mark.parametrize(
    "text",
    [
        "age * sex",
        "age:sex",
        "sex + age:sex",
        "site:sex",
        "(age + iop) * site",
        "age * iop * sex",
        "age:iop",
        "site + site:sex",
    ],
)
def test_interactions_span_what_an_r_formula_spans(table, text):
    ours = np.column_stack([np.ones(60), design(table, text)])
    theirs = np.asarray(patsy.dmatrix(text, table.query("years == 0")))
    ranks = {np.linalg.matrix_rank(m) for m in (ours, theirs, np.hstack([ours, theirs]))}
    assert ranks == {ours.shape[1]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("age *", r"'age \*' cannot be read"),
        ("log(age", "brackets do not pair"),
        ("age / sex", "needs a number"),
        ("age / 0", "other than 0"),
        ("exp(age)", r"no column 'exp\(age\)'"),
        ("cut(age, 70, 60)", "rising numbers"),
        ("cut(age, 60, 200)", r"band 200\+ of 'age' is empty"),
        ("C(site, ref='Z')", "no level 'Z'"),
        ("mean(max(iop))", "twice"),
        ("log(`a+b`)", "cannot be computed"),
        ("log(C(site))", "categories cannot"),
        ("baseline", "no column 'baseline'"),
        ("(" * 50 + "age" + ")" * 50, "deep"),
        ("*".join(f"age/{i}" for i in range(2, 30)), "over 200 terms"),
        ("__import__('os').system('true')", "no column"),
    ],
)
def test_a_bad_term_is_named(table, text, message):
    with pytest.raises(stanprog.InputError, match=message):
        design(table, text)
