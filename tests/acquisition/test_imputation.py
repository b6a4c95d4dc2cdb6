"""A gap in a costly feature is no evidence, unless the user says that it is a result."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from thesis_lib import DecisionTree, GreedyMiser, Scout
from thesis_lib.acquisition.imputation import impute_table

COSTS = {"temperature": 0, "scan": 100}


def make_patients(row_count, scan_effect, seed):
    rng = np.random.default_rng(seed)
    y = rng.random(row_count) < 0.3
    X = pd.DataFrame(rng.normal(size=(row_count, 2)), columns=list(COSTS))
    return X + np.outer(y, [1, scan_effect]), y


def order_scan_for_ill_patients(X, y):
    is_ordered = np.random.default_rng(0).random(len(y)) < np.where(y, 0.95, 0.05)
    return X.assign(scan=X["scan"].where(is_ordered))


def make_small_scout(**parameters):
    return Scout(hidden=32, n_updates=200, **parameters)


@pytest.mark.parametrize("make_model", [make_small_scout, DecisionTree, GreedyMiser])
def test_order_of_useless_test_is_not_evidence(make_model):
    X, y = make_patients(1500, scan_effect=0, seed=0)
    model = make_model(costs=COSTS, random_state=0).fit(order_scan_for_ill_patients(X, y), y)
    accuracy_in_use = model.score(*make_patients(3000, scan_effect=0, seed=1))
    assert accuracy_in_use > 0.71  # the optimum is 0.747, and using the order gives about 0.3
    assert model.front_["accuracy"].max() == pytest.approx(accuracy_in_use, abs=0.07)


@pytest.mark.parametrize(("has_gaps", "max_scanned_fraction"), [(False, 0.01), (True, 0.2)])
def test_scout_seldom_acquires_useless_test(has_gaps, max_scanned_fraction):
    """With gaps, about 7 healthy validation rows have a scan, and can differ by chance."""
    scanned_fractions = []
    for seed in range(8):
        X, y = make_patients(800, scan_effect=0, seed=seed)
        model = make_small_scout(costs=COSTS, random_state=seed)
        model.fit(order_scan_for_ill_patients(X, y) if has_gaps else X, y)
        scanned_fractions.append(model.acquire(X).mask[:, 1].mean())
    assert np.mean(scanned_fractions) <= max_scanned_fraction


@pytest.mark.parametrize(
    ("scan_cost", "informative_missing"), [(100, ["scan"]), (100, True), (0, ())]
)
def test_gap_is_evidence_in_named_or_free_column(scan_cost, informative_missing):
    X, y = make_patients(600, scan_effect=0, seed=0)
    X = order_scan_for_ill_patients(X, y)
    model = DecisionTree(costs=[0, scan_cost], depths=1)
    assert model.fit(X, y, informative_missing=informative_missing).score(X, y) > 0.9


def test_seldom_measured_test_is_learned():
    X, y = make_patients(1000, scan_effect=5, seed=0)
    X["scan"] = X["scan"].where(np.arange(1000) % 10 == 0)
    model = make_small_scout(costs=COSTS, random_state=0).fit(X, y)
    assert model.score(*make_patients(2000, scan_effect=5, seed=1)) > 0.95


def test_imputation_recovers_joint_distribution_under_selection():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=20_000)
    severity = rng.normal(size=len(y)) + y
    X = pd.DataFrame({"severity": severity, "scan": 0.8 * severity + y + rng.normal(size=len(y))})
    is_measured = rng.random(len(y)) < 1 / (1 + np.exp(2 - severity - y))
    recorded = X.assign(scan=X["scan"].where(is_measured))
    completed = impute_table(recorded, y, ["scan"], rng)
    assert recorded["scan"].mean() > X["scan"].mean() + 0.8
    np.testing.assert_allclose(completed.groupby(y).mean(), X.groupby(y).mean(), atol=0.1)
    np.testing.assert_allclose(completed.cov(), X.cov(), atol=0.15)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 999), st.integers(3, 60), st.floats(0, 0.95), st.booleans())
def test_imputation_copies_only_measured_values(seed, row_count, gap_fraction, bootstraps):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "number": rng.normal(size=row_count),
            "category": pd.Categorical(rng.choice(list("abc"), row_count)),
            "flag": pd.array(rng.random(row_count) < 0.5, dtype="boolean"),
            "free": rng.normal(size=row_count),
        }
    )
    X = X.mask((rng.random(X.shape) < gap_fraction) & (X.index > 0)[:, None])
    names = ["number", "category", "flag"]
    targets = rng.integers(3, size=row_count)
    completed = impute_table(X, targets, names, rng, bootstraps=bootstraps)
    pd.testing.assert_frame_equal(completed.mask(X.isna()), X)
    assert completed["free"].equals(X["free"])
    assert all(completed[name].isin(X[name].dropna()).all() for name in names)


@pytest.mark.parametrize(
    ("value", "message"), [(["scna"], "Did you mean 'scan'"), ("scan", "must be a list")]
)
def test_invalid_informative_missing_raises(value, message):
    with pytest.raises(ValueError, match=message):
        DecisionTree().fit(*make_patients(50, 0, seed=0), informative_missing=value)
