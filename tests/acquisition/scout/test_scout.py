"""Test the Scout estimator: look-ahead against the optimal policy, cost limits and parameters."""

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_limits

from tests.factories import COSTS, MODELS, make_classification_table
from thesis_lib import Scout
from thesis_lib.acquisition.episodes import run_policy
from thesis_lib.acquisition.scout.ensemble import fit_ensemble
from thesis_lib.acquisition.trials.tabular import MaxCostTrial

# For each task, the label as a function of binary features, and the optimal policy's cost.
INTERACTION_TASKS = {
    "parity of 3": (lambda x: x[1] ^ x[4] ^ x[6], 3),
    "switch": (lambda x: np.where(x[0], x[2], x[5]), 2),
    "switch, then parity": (lambda x: np.where(x[0], x[1] ^ x[2], x[3] ^ x[4]), 3),
}


@pytest.fixture(scope="module", params=["network", "mixture"])
def scout(request):
    model = MODELS["Scout"](costs=COSTS, planner=request.param, random_state=0)
    return model.fit(*make_classification_table(800, 0))


def evaluate_interaction_task(task_name, **params):
    """Return the test accuracy and mean cost, under a budget 0.5 above the optimal cost."""
    compute_labels, optimal_cost = INTERACTION_TASKS[task_name]
    X = np.random.default_rng(0).integers(2, size=(2400, 10))
    y = compute_labels(X.T)
    model = Scout(random_state=0, **params).fit(X[:1400], y[:1400])
    result = model.acquire(X[1400:], budget=optimal_cost + 0.5)
    return np.mean(result.prediction == y[1400:]), result.cost.mean()


@pytest.mark.parametrize("task_name", INTERACTION_TASKS)
def test_lookahead_finds_jointly_informative_features(task_name):
    accuracy, cost = evaluate_interaction_task(task_name)
    _, optimal_cost = INTERACTION_TASKS[task_name]
    assert accuracy >= 0.98
    assert cost <= optimal_cost + 0.5


def test_greedy_policy_misses_jointly_informative_features():
    accuracy, _ = evaluate_interaction_task("switch, then parity", without=["look-ahead"])
    assert accuracy < 0.95


def test_shared_trace_matches_separate_policy_runs(scout):
    codes = scout.columns_.encode(make_classification_table(150, 1)[0])
    outcomes = scout._run_policies(scout.policies_, codes, scout.cost_model_)
    for policy, actual in zip(scout.policies_, outcomes, strict=True):
        expected = run_policy(policy, codes, scout.cost_model_)
        np.testing.assert_array_equal(actual.step, expected.step)
        np.testing.assert_allclose(actual.scores, expected.scores, atol=1e-4)


def test_limit_below_best_feature_cost_selects_lower_cost_feature():
    X = np.random.default_rng(0).normal(size=(900, 2))
    y = X @ [1, 0.5] > 0
    # With the look-ahead, both features have the pair's gain rate, so their order is arbitrary.
    model = MODELS["Scout"](costs=[2, 1], without=["look-ahead"], random_state=0)
    model.fit(X[:600], y[:600])
    assert (model.acquire(X[600:]).step[:, 0] == 1).all()
    for limit in ({"budget": 1}, {"max_cost": 1}):
        result = model.acquire(X[600:], **limit)
        assert not result.mask[:, 0].any()
        assert np.mean(result.prediction == y[600:]) > 0.57


def test_free_features_select_the_rows_that_acquire_a_single_costly_feature():
    X = np.random.default_rng(0).normal(size=(3000, 2))
    is_ambiguous = abs(X[:, 0]) < 0.3  # a quarter of the rows
    y = np.where(is_ambiguous, X[:, 1], X[:, 0]) > 0
    model = Scout(costs=[0, 10], hidden=32, n_updates=300, random_state=0).fit(X[:2000], y[:2000])
    result = model.acquire(X[2000:], budget=4)
    assert result.cost.mean() <= 4
    assert result.mask[is_ambiguous[2000:], 1].mean() > 0.9
    assert np.mean(result.prediction == y[2000:]) > 0.97  # a random 40% of the rows gives 0.93


def test_network_planner_trains_on_one_thread_and_restores_the_count(monkeypatch):
    thread_counts = []

    def record_thread_count(*args, **kwargs):
        thread_counts.append(torch.get_num_threads())
        return fit_ensemble(*args, **kwargs)

    monkeypatch.setattr("thesis_lib.acquisition.scout.estimator.fit_ensemble", record_thread_count)
    with threadpool_limits(limits=2):
        Scout(hidden=8, n_updates=3).fit(*make_classification_table(60, 0))
        thread_counts.append(torch.get_num_threads())
    assert thread_counts == [1, 2]


def test_informative_features_of_wide_table_are_acquired():
    X = np.random.default_rng(0).integers(2, size=(700, 600))
    y = X[:, 77] & X[:, 555]
    model = Scout(hidden=16, n_updates=60, random_state=0).fit(X[:500], y[:500])
    result = model.acquire(X[500:], max_cost=2)
    assert np.mean(result.prediction == y[500:]) > 0.95


@pytest.mark.parametrize("component", ["marks", "copies", "teacher"])
def test_without_changes_predictor_loss(component):
    X, y = make_classification_table(200, 0)
    full_model = Scout(hidden=8, n_updates=20, random_state=0).fit(X, y)
    ablated_model = Scout(hidden=8, n_updates=20, without=[component], random_state=0).fit(X, y)
    assert ablated_model.loss_[0] != full_model.loss_[0]


def test_without_mixture_gives_mixture_zero_stacking_weight():
    model = Scout(planner="mixture", hidden=8, n_updates=20, without=["mixture"], random_state=0)
    weights = model.fit(*make_classification_table(200, 0)).policies_[-1].ensemble.stacking_weights
    assert weights[0] > 0
    assert not weights[1::2].any()


@pytest.mark.parametrize(
    ("name", "value"),
    [("planner", "tree"), ("without", "teacher"), ("without", ["x"]), ("hidden", 0)],
)
def test_invalid_parameter_raises_value_error(name, value):
    with pytest.raises(ValueError, match=name):
        Scout(**{name: value}).fit(*make_classification_table(60, 0))


def test_max_cost_trial_records_each_limit():
    record = MaxCostTrial("breast-cancer", 0, MODELS["Scout"](), max_costs=(1, 3)).run()
    limited_rows = record.dropna(subset="max_cost")
    assert limited_rows["max_cost"].tolist() == [1, 3]
    assert (limited_rows["test_accuracy"] > 0.85).all()
    total_cost = 9  # recorded costs are fractions of it
    assert (total_cost * limited_rows["test_cost"] <= limited_rows["max_cost"] + 1e-9).all()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_training_matches_cpu():
    X, y = make_classification_table(400, 0)
    cpu_model = Scout(hidden=32, n_updates=20, random_state=0, device="cpu").fit(X, y)
    cuda_model = Scout(hidden=32, n_updates=20, random_state=0, device="cuda").fit(X, y)
    np.testing.assert_allclose(cuda_model.loss_, cpu_model.loss_, rtol=1e-2)
    trained_model = MODELS["Scout"](random_state=0, device="cuda").fit(X, y)
    assert trained_model.score(*make_classification_table(400, 1)) > 0.85
