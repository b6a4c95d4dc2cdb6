"""The forward pass of the recurrent network, and its inference policy.

RADIN and the REAMs share this network. They differ in `apply_gate`, which maps the logits
A_t z_{t-1} to the gates alpha_t, and in their training loss.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...training.optimiser import Weights
from ...utils.arrays import get_chunk_slices
from ..columns import Columns
from ..episodes import Steps
from ..storage import register_kind
from .layers import RecurrentLayers, RecurrentState

Expander = Callable[[Tensor], Tensor]  # encoded features (rows, features) -> (rows, inputs)

# The size of a chunk of validation rows: the floats in its largest tensor, and its minimum rows.
CPU_VALIDATION_CHUNK_FLOATS = 2**20
GPU_VALIDATION_CHUNK_FLOATS = 2**26
MIN_VALIDATION_CHUNK_ROWS = 32


def build_expander(columns: Columns, device: torch.device) -> Expander:
    """Return `columns.expand` for tensors on `device`, to expand one mini-batch at a time."""
    feature_indices = torch.tensor(columns.owner, device=device)
    block_sizes = [len(columns.numeric), len(columns.features_with_missing), columns.category_count]
    category_codes = torch.tensor(
        [code for categories in columns.categories.values() for code in range(len(categories))],
        dtype=torch.float32,
        device=device,
    )

    def expand_features(encoded_features: Tensor) -> Tensor:
        repeated = encoded_features.index_select(1, feature_indices)
        numeric, nullable, categorical = repeated.split(block_sizes, dim=1)
        return torch.cat(
            [numeric.nan_to_num(), nullable.isnan(), categorical == category_codes], dim=1
        )

    return expand_features


def compute_relaxed_cost(step_gates: list[Tensor], costs: Tensor) -> Tensor:
    """Return the cost term of Eqs. 4.4 and 5.6, (models,): the row mean of sum_t alpha_t . c.

    `step_gates` has one tensor (models, features, rows) per step. `costs` has shape (features,).
    """
    mean_gates = [gates.sum(dim=2) / gates.shape[2] for gates in step_gates]
    return torch.stack(mean_gates).sum(dim=0) @ costs


@dataclass(frozen=True)
class RecurrentNetwork(ABC):
    """The layers with a gate function. Each method receives the weights of a batch of models."""

    layers: RecurrentLayers
    feature_indices: Tensor | None  # (inputs,) the feature of each input; None for the identity

    @abstractmethod
    def apply_gate(self, logits: Tensor) -> Tensor:
        """Map `logits` to gates, both (models, features, rows). A positive gate acquires."""

    def compute_gates(self, weights: Weights, step: int, state: RecurrentState) -> Tensor:
        """Return alpha_t = h(A_t z_{t-1}), (models, features, rows) (Algorithm 2, line 5)."""
        return self.apply_gate(self.layers.compute_logits(weights, step, state))

    def observe_inputs(
        self, weights: Weights, step: int, state: RecurrentState, gates: Tensor, inputs: Tensor
    ) -> RecurrentState:
        """Return the state after the gated `inputs` (inputs, rows) (Algorithm 2, lines 7-8).

        `gates` has shape (models, features, rows). All inputs of a feature share its gate.
        """
        if self.feature_indices is not None:
            gates = gates.index_select(1, self.feature_indices)
        return self.layers.aggregate_inputs(weights, step, state, gates, inputs)

    def forward(self, weights: Weights, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Run Algorithm 2, lines 4-10, on `inputs` (inputs, rows).

        Return the scores (models, classes, rows) and each step's gates (models, features, rows).
        The first step's gates are the same for all rows, so their last axis has length 1.
        """
        state = self.layers.create_initial_state(weights)
        step_gates = []
        for step in range(self.layers.steps):
            gates = self.compute_gates(weights, step, state)
            state = self.observe_inputs(weights, step, state, gates, inputs)
            step_gates.append(gates)
        return self.layers.compute_scores(weights, state), step_gates

    def compute_metrics(
        self,
        weights: Weights,
        inputs: Tensor,
        targets: Tensor,
        costs: Tensor,
        expander: Expander | None = None,
    ) -> Tensor:
        """Return the mean error, acquisition cost and relaxed cost, stacked as (3, models).

        `targets` (rows,) holds class indices, for the error rate, or floats, for the squared
        error. `inputs` has shape (inputs, rows). With an `expander`, it holds encoded features
        (features, rows), which are expanded one chunk at a time. `costs` has shape (features,).
        """
        model_count = len(weights["W"])
        floats_per_row = model_count * max(self.layers.n_inputs, self.layers.projection_size)
        chunk_floats = CPU_VALIDATION_CHUNK_FLOATS if inputs.is_cpu else GPU_VALIDATION_CHUNK_FLOATS
        chunk_size = max(MIN_VALIDATION_CHUNK_ROWS, chunk_floats // floats_per_row)
        chunk_totals = []
        for chunk in get_chunk_slices(len(targets), chunk_size):
            chunk_inputs = inputs[:, chunk]
            chunk_targets = targets[chunk]
            if expander is not None:
                chunk_inputs = expander(chunk_inputs.T).T
            scores, step_gates = self.forward(weights, chunk_inputs.contiguous())
            acquired_mask = sum(step_gates[1:], step_gates[0]).sign()  # Algorithm 3, line 9
            if targets.is_floating_point():
                errors = (scores[:, 0] - chunk_targets).square()
            else:
                errors = scores.max(dim=1).indices != chunk_targets
            chunk_means = [
                errors.to(inputs.dtype).mean(dim=1),
                acquired_mask.mean(dim=2) @ costs,
                compute_relaxed_cost(step_gates, costs),
            ]
            chunk_totals.append(torch.stack(chunk_means) * len(chunk_targets))
        return torch.stack(chunk_totals).sum(dim=0) / len(targets)


@register_kind("recurrent policy")
@dataclass(frozen=True)
class RecurrentPolicy:
    """The inference policy of one trained model."""

    network: RecurrentNetwork
    weights: Weights  # with a leading axis of length 1
    columns: Columns

    @property
    def max_chunk_rows(self) -> int:
        return self.columns.chunk_row_count

    def steps(self, n_rows: int) -> Steps:
        """Run Algorithms 3 and 4. A row stopped by `max_cost` continues with what it acquired."""
        layers = self.network.layers
        state = layers.create_initial_state(self.weights)
        for step in range(layers.steps):
            gates = self.network.compute_gates(self.weights, step, state)  # (1, features, rows)
            view = yield np.broadcast_to((gates[0].numpy() > 0).T, (n_rows, layers.n_features))
            if view.stopped.any():
                # Close the gates of unacquired features, or they would count as missing values.
                gates = gates * torch.from_numpy(view.step.T > 0)
            inputs = torch.from_numpy(self.columns.expand(view.codes)).T  # (inputs, rows)
            state = self.network.observe_inputs(self.weights, step, state, gates, inputs)
        return layers.compute_scores(self.weights, state)[0].T.numpy()
