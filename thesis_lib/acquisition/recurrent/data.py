"""A problem's tensors on the training device: mini-batches and validation metrics."""

from typing import Generic, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ...training.optimiser import Weights
from ..base import Problem
from .layers import move_batch_axis_last
from .network import RecurrentNetwork, build_expander

NetworkT = TypeVar("NetworkT", bound=RecurrentNetwork)


class RecurrentTrainingData(Generic[NetworkT]):
    """The training and validation rows of `problem` on `device`, prepared for `network`.

    `batch_indices` (updates, batch_size) holds the row indices of each mini-batch.
    """

    def __init__(
        self, problem: Problem, network: NetworkT, batch_indices: Tensor, device: torch.device
    ) -> None:
        self.network = network
        self.batch_indices = batch_indices
        self.device = device
        self.costs = self.to_float_tensor(problem.c)

        # One-hot inputs can be far larger than their codes, so they are expanded on demand.
        columns = problem.columns
        if columns.is_identity_expansion:
            self.expander = None
            self.X_train = torch.as_tensor(columns.expand(problem.x), device=device)
            self.X_val = torch.as_tensor(columns.expand(problem.x_val), device=device)
        else:
            self.expander = build_expander(columns, device)
            self.X_train = torch.as_tensor(problem.x, device=device)
            self.X_val = torch.as_tensor(problem.x_val, device=device)
        self.y_train = self.to_float_tensor(problem.target_encoder.encode_scores(problem.y))
        self.y_val = torch.tensor(problem.y_val, device=device)

    def to_float_tensor(self, values: ArrayLike) -> Tensor:
        """Copy `values` to a float32 tensor on the training device."""
        return torch.tensor(np.asarray(values), dtype=torch.float32, device=self.device)

    def get_batch(self, row_indices: Tensor) -> tuple[Tensor, Tensor]:
        """Return the inputs (inputs, rows) and the targets (classes, rows) at `row_indices`.

        A target is one-hot, or a single value for regression.
        """
        rows = self.X_train.index_select(0, row_indices)
        inputs = rows if self.expander is None else self.expander(rows)
        targets = self.y_train.index_select(0, row_indices)
        return move_batch_axis_last(inputs), move_batch_axis_last(targets)

    def compute_validation_metrics(self, weights: Weights) -> Tensor:
        """Return the validation error, acquisition cost and relaxed cost, as (3, models)."""
        return self.network.compute_metrics(
            weights, self.X_val.T, self.y_val, self.costs, expander=self.expander
        )
