"""The acquisition, aggregation and decision layers of section 4.2.3.

Vectors are columns, as in the thesis, so the hidden state z has shape (models, latent, rows). An
axis of length 1 is broadcast, which avoids most of the computation of the first step. There is one
input per feature, plus the one-hot inputs of categories and the indicators of missing values.

The keys of the weights are the thesis's symbols, followed by the index of the layer:

- `z0`: the initial hidden state.
- `A0`, `a0`, ...: the matrix and bias of an acquisition layer.
- `V0`, `U0`, `u0`, ...: the input matrix, recurrent matrix and bias of an aggregation layer.
- `W`, `w`: the matrix and bias of the decision layer.

Departure: every layer has a bias, which the equations omit. Without it, a layer could represent a
threshold only at a feature's mean.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ...training.functional import sample_uniform_weights
from ...training.optimiser import Weights
from ..storage import register_kind

CELL_PROJECTION_COUNTS = {"tanh": 1, "gru": 3, "lstm": 4}  # latent-sized projections of the input
RECURRENCE_MODES = ("full", "semi", "none")
TRAINING_WEIGHT_COPY_COUNT = 6  # the weights, the gradient, Adam's three buffers, the best weights
MAX_SMALL_BATCH_SIZE = 16  # up to this many rows, the transposed matrix product is faster


class RecurrentState(NamedTuple):
    """The state of one forward pass."""

    hidden: Tensor  # z, (models, latent, rows)
    cell_state: Tensor  # same shape; only the LSTM updates it
    # Each U of a GRU, split once per pass into the rows of its gates and of its candidate.
    gru_matrices: list[tuple[Tensor, ...]]


@register_kind("recurrent layers")
@dataclass(frozen=True)
class RecurrentLayers:
    """The architecture. Each method receives the weights, which have a leading axis of models."""

    n_features: int
    n_inputs: int
    n_classes: int
    steps: int
    latent: int
    cell: str
    recurrence: str  # "full": one A, U and V. "semi": one A per step. "none": all three per step.

    @property
    def acquisition_layer_count(self) -> int:
        return 1 if self.recurrence == "full" else self.steps

    @property
    def aggregation_layer_count(self) -> int:
        return self.steps if self.recurrence == "none" else 1

    @property
    def recurrent_matrix_names(self) -> tuple[str, ...]:
        return tuple(f"U{index}" for index in range(self.aggregation_layer_count))

    @property
    def projection_size(self) -> int:
        """The number of outputs of U and V."""
        return CELL_PROJECTION_COUNTS[self.cell] * self.latent

    def initialise_weights(
        self, generator: torch.Generator, gate_bias: float, state_scale: float = 1
    ) -> Weights:
        """Sample one model's weights, without the leading axis (Algorithm 2, line 1).

        z_0 is uniform within `state_scale` of zero.
        """

        def sample_matrix(output_size: int, input_size: int) -> Tensor:
            return sample_uniform_weights((output_size, input_size), input_size, generator)

        weights = {
            "z0": state_scale * sample_matrix(self.latent, 1),
            "W": sample_matrix(self.n_classes, self.latent),
            "w": torch.zeros(self.n_classes, 1),
        }
        for index in range(self.acquisition_layer_count):
            weights[f"A{index}"] = sample_matrix(self.n_features, self.latent)
            weights[f"a{index}"] = torch.full((self.n_features, 1), gate_bias)
        for index in range(self.aggregation_layer_count):
            weights[f"V{index}"] = sample_matrix(self.projection_size, self.n_inputs)
            weights[f"U{index}"] = sample_matrix(self.projection_size, self.latent)
            weights[f"u{index}"] = torch.zeros(self.projection_size, 1)
        return weights

    def estimate_float_count(self, batch_size: int) -> int:
        """Estimate the number of floats that one model occupies during training."""
        weights = self.initialise_weights(torch.Generator(), gate_bias=0)
        weight_count = sum(weight.numel() for weight in weights.values())
        activations_per_step = 4 * self.n_inputs + 2 * self.latent + 2 * self.projection_size
        activations_per_row = (self.steps + 1) * activations_per_step
        return TRAINING_WEIGHT_COPY_COUNT * weight_count + batch_size * activations_per_row

    def create_initial_state(self, weights: Weights) -> RecurrentState:
        """Return the state at z_0, a random vector that Algorithm 2 never updates."""
        hidden = weights["z0"].detach()  # (models, latent, 1)
        gru_matrices = [
            weights[name].split([2 * self.latent, self.latent], dim=1)
            for name in self.recurrent_matrix_names
            if self.cell == "gru"
        ]
        return RecurrentState(hidden, torch.zeros_like(hidden), gru_matrices)

    def compute_logits(self, weights: Weights, step: int, state: RecurrentState) -> Tensor:
        """Return the acquisition logits A_t z_{t-1}, of shape (models, features, rows)."""
        index = step % self.acquisition_layer_count
        return apply_affine_map(weights[f"A{index}"], state.hidden, bias=weights[f"a{index}"])

    def aggregate_inputs(
        self, weights: Weights, step: int, state: RecurrentState, gates: Tensor, inputs: Tensor
    ) -> RecurrentState:
        """Return the state at z_t = f(U z_{t-1} + V (alpha_t o x)) (Algorithm 2, lines 7-8).

        `gates` is alpha_t, (models, inputs, rows). `inputs` is x, (inputs, rows), shared by the
        models. f is one of the cells of section 4.3.1.
        """
        index = step % self.aggregation_layer_count
        hidden, cell_state, gru_matrices = state
        U = weights[f"U{index}"]
        V = weights[f"V{index}"]
        bias = weights[f"u{index}"]
        projection = apply_affine_map(V, gates * inputs, bias=bias)  # (models, projections, rows)

        if self.cell == "tanh":
            hidden = torch.tanh(apply_affine_map(U, hidden, bias=projection))
        elif self.cell == "gru":  # the reset gate acts before U, unlike in torch.nn.GRUCell
            gate_input, candidate_input = projection.split([2 * self.latent, self.latent], dim=1)
            U_gates, U_candidate = gru_matrices[index]
            gate_logits = apply_affine_map(U_gates, hidden, bias=gate_input)
            update_gate, reset_gate = gate_logits.sigmoid().chunk(2, dim=1)
            candidate = torch.tanh(
                apply_affine_map(U_candidate, reset_gate * hidden, bias=candidate_input)
            )
            hidden = torch.addcmul(hidden, update_gate, candidate - hidden)
        else:
            gate_logits, candidate_input = apply_affine_map(U, hidden, bias=projection).split(
                [3 * self.latent, self.latent], dim=1
            )
            input_gate, forget_gate, output_gate = gate_logits.sigmoid().chunk(3, dim=1)
            cell_state = forget_gate * cell_state + input_gate * torch.tanh(candidate_input)
            hidden = output_gate * torch.tanh(cell_state)
        return RecurrentState(hidden, cell_state, gru_matrices)

    def compute_scores(self, weights: Weights, state: RecurrentState) -> Tensor:
        """Return g_W(z_T), (models, classes, rows), with g linear (Algorithm 2, line 10)."""
        return apply_affine_map(weights["W"], state.hidden, bias=weights["w"])


def move_batch_axis_last(batch: Tensor) -> Tensor:
    """Permute `batch` (rows, ...) to (..., rows), in the memory layout for `apply_affine_map`."""
    permuted = batch.movedim(0, -1)
    return permuted if len(batch) <= MAX_SMALL_BATCH_SIZE else permuted.contiguous()


def apply_affine_map(weight: Tensor, inputs: Tensor, *, bias: Tensor) -> Tensor:
    """Return `weight @ inputs + bias` for each model, of shape (models, outputs, rows).

    `weight` has shape (models, outputs, inputs), and `inputs` (models, inputs, rows). An axis of
    rows of length 1 is broadcast, which `torch.baddbmm` does for `bias` only.
    """
    if inputs.shape[2] > MAX_SMALL_BATCH_SIZE:
        return torch.baddbmm(bias, weight, inputs)
    return bias + torch.bmm(inputs.mT, weight.mT).mT
