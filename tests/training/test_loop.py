"""The batched training loop, against known solutions and a reference model in `torch.nn`."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import Lasso

from benchmarks.plain import ReferenceRADIN, train_reference_model
from thesis_lib.acquisition.recurrent.layers import MAX_SMALL_BATCH_SIZE, RecurrentLayers
from thesis_lib.acquisition.recurrent.radin import GATE_FUNCTIONS, RadinNetwork
from thesis_lib.training.batches import sample_batch_indices
from thesis_lib.training.loop import partition_models, train_models

COST_PENALTIES = (0.0, 0.02, 0.3)
LEARNING_RATES = (0.003, 0.1, 0.03)
requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=requires_gpu)]


class RadinTrainingCase:
    """Three RADIN models and their data, in float64 so that rounding cannot hide a difference."""

    def __init__(self, cell="gru", recurrence="semi", gate="hard_logistic", batch_size=16):
        generator = torch.Generator().manual_seed(0)
        X = torch.randn(200, 5, generator=generator).double()
        y = (X[:, 0] > 0).long() + (X[:, 1] > X[:, 2]).long()
        self.train = (X[:120], y[:120])
        self.val = (X[120:], y[120:])
        self.costs = torch.tensor([0.5, 1, 2, 0, 1.5]).double()
        self.layers = RecurrentLayers(
            n_features=5,
            n_inputs=5,
            n_classes=3,
            steps=3,
            latent=6,
            cell=cell,
            recurrence=recurrence,
        )
        self.network = RadinNetwork(self.layers, feature_indices=None, gate_name=gate)
        self.initial_weights = []
        for _ in COST_PENALTIES:
            weights = self.layers.initialise_weights(generator, GATE_FUNCTIONS[gate].initial_bias)
            self.initial_weights.append({name: weight.double() for name, weight in weights.items()})
        self.batches = sample_batch_indices(n_rows=120, n_updates=40, batch_size=batch_size, seed=0)

    def train_batched(self, learning_rates=LEARNING_RATES, device="cpu"):
        X, y, X_val, y_val, costs = (
            tensor.to(device) for tensor in (*self.train, *self.val, self.costs)
        )
        cost_penalties = X.new_tensor(COST_PENALTIES)
        targets = torch.eye(3).to(X)[y]

        def compute_loss(weights, row_indices):
            return self.network.compute_loss(
                weights, X[row_indices].T, targets[row_indices].T, costs, lam=cost_penalties
            )

        def compute_score(weights):
            errors, mean_costs, _ = self.network.compute_metrics(weights, X_val.T, y_val, costs)
            return errors + cost_penalties * mean_costs

        return train_models(
            self.initial_weights,
            learning_rates,
            compute_loss,
            self.batches,
            score=compute_score,
            n_checks=8,
            device=torch.device(device),
        )


@pytest.mark.parametrize("cell", ["tanh", "gru", "lstm"])
@pytest.mark.parametrize(
    ("recurrence", "gate"), [("semi", "hard_logistic"), ("full", "relu"), ("none", "hard_logistic")]
)
@pytest.mark.parametrize("batch_size", [1, MAX_SMALL_BATCH_SIZE, MAX_SMALL_BATCH_SIZE + 1])
def test_batched_training_matches_reference_model(cell, recurrence, gate, batch_size):
    case = RadinTrainingCase(cell, recurrence, gate, batch_size)
    result = case.train_batched()
    X_val, _ = case.val
    outputs, _ = case.network.forward(result.weights, X_val.T)
    for model_index, initial_weights in enumerate(case.initial_weights):
        reference = ReferenceRADIN(case.layers, gate, initial_weights)
        expected_scores = train_reference_model(
            reference,
            case.train,
            case.val,
            costs=case.costs,
            cost_penalty=COST_PENALTIES[model_index],
            learning_rate=LEARNING_RATES[model_index],
            batches=case.batches,
            check_interval=5,
        )
        expected_outputs, _ = reference(X_val)
        np.testing.assert_allclose(result.scores[:, model_index], expected_scores, atol=1e-9)
        torch.testing.assert_close(outputs[model_index].T, expected_outputs, atol=1e-7, rtol=0)
        assert not torch.equal(result.weights["W"][model_index], initial_weights["W"])


@pytest.mark.parametrize("device", DEVICES)
def test_diverged_model_does_not_affect_other_models(device):
    case = RadinTrainingCase(gate="relu")
    stable_result = case.train_batched(device=device)
    diverged_result = case.train_batched([LEARNING_RATES[0], 1e300, LEARNING_RATES[2]], device)
    assert np.isnan(diverged_result.scores[:, 1]).all()
    for name, weight in diverged_result.weights.items():
        assert torch.equal(weight[[0, 2]], stable_result.weights[name][[0, 2]])
        assert torch.equal(weight[1], case.initial_weights[1][name])


def test_train_models_returns_best_checkpoint():
    """The weight increases by its learning rate per update; the score is its distance from 1."""
    result = train_models(
        models=[{"w": torch.zeros(1)}] * 2,
        learning_rates=[0.1, 0.25],
        loss=lambda weights, row_indices: -weights["w"][:, 0],
        batches=torch.zeros(20, 1, dtype=torch.long),
        score=lambda weights: (weights["w"][:, 0] - 1).abs(),
        n_checks=20,
        device=torch.device("cpu"),
    )
    assert result.weights["w"].flatten().tolist() == pytest.approx([1, 1], abs=1e-5)
    assert result.checkpoint_updates[result.best_checkpoint_indices].tolist() == [10, 4]


def test_each_epoch_contains_every_row_once():
    epochs = sample_batch_indices(n_rows=12, n_updates=6, batch_size=4, seed=1).view(2, 12)
    assert epochs.sort().values.tolist() == [list(range(12))] * 2
    assert not torch.equal(epochs[0], epochs[1])


@requires_gpu
@pytest.mark.parametrize("cell", ["tanh", "gru", "lstm"])
@pytest.mark.parametrize("batch_size", [1, 10, 30])
def test_cuda_training_matches_cpu(cell, batch_size):
    case = RadinTrainingCase(cell, batch_size=batch_size)
    cpu_result = case.train_batched()
    cuda_result = case.train_batched(device="cuda")
    # On a GPU, Adam's step count and the gate's slope are rounded to float32.
    np.testing.assert_allclose(cuda_result.scores, cpu_result.scores, atol=1e-6)
    torch.testing.assert_close(cuda_result.weights, cpu_result.weights, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("free_bytes", "expected_sizes"), [(10**9, [7]), (48, [2, 2, 3]), (0, [1] * 7)]
)
def test_partitions_fit_quarter_of_free_gpu_memory(free_bytes, expected_sizes, monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free_bytes, 10**10))
    partitions = partition_models(model_count=7, floats_per_model=1, device=torch.device("cuda"))
    assert [len(range(7)[partition]) for partition in partitions] == expected_sizes


@pytest.mark.parametrize("device", DEVICES)
def test_l1_step_matches_lasso_solution_and_sparsity(device):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 6)) * [1, 1, 3, 0.5, 1, 2]
    y = X @ [1, -0.5, 0.3, 0, 0, 0.02] + 0.1 * rng.normal(size=60)
    inputs = torch.tensor(X, device=device)
    targets = torch.tensor(y, device=device)
    l1_coefficients = [0.05, 0.7]

    def compute_loss(weights, row_indices):
        return (weights["w"] @ inputs.T - targets).square().mean(dim=1) / 2

    result = train_models(
        models=[{"w": torch.ones(6).double()}] * 2,
        learning_rates=[0.03, 0.03],
        loss=compute_loss,
        batches=torch.zeros(800, 1, dtype=torch.long),
        l1={"w": l1_coefficients},
        l1_ramp=100,
        device=torch.device(device),
    )
    for actual, coefficient in zip(result.weights["w"].numpy(), l1_coefficients, strict=True):
        expected = Lasso(alpha=coefficient, fit_intercept=False, tol=1e-10).fit(X, y).coef_
        np.testing.assert_allclose(actual, expected, atol=1e-3)
        np.testing.assert_array_equal(actual == 0, expected == 0)
        assert (actual == 0).any()
