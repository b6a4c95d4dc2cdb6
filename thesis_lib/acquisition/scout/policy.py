"""Scout's greedy inference policy.

Each step selects the feature with the highest expected gain per unit of cost. An episode stops when
that feature's *gain rate*, its expected decrease in Bayes risk per unit of normalised cost, is
below a threshold. In shapes, n_features counts the preselected features, and n_columns all of them.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from ...utils.arrays import get_chunk_slices
from ..episodes import Steps, View
from ..storage import register_kind
from ..tariff import COST_TOLERANCE_FACTOR
from .ensemble import ScoutEnsemble
from .network import GAIN_BOUND_EPSILON, compute_ranking_gains

MAX_SINGLE_ACQUISITIONS = 32  # later steps acquire blocks of features
BLOCK_SIZE_DIVISOR = 4  # a block has the number of acquisitions so far, divided by this
FIRST_GAIN_RATE = 1e30  # of a forced first acquisition, so that it passes every finite threshold
STOPPED_GAIN_RATE = -1  # of a row that cannot acquire a feature; below every threshold
PRIORITY_EPSILON = 1e-12  # keeps a feature with zero information eligible
ENTROPY_EPSILON = 1e-4  # avoids division by zero
MIN_RISK_FRACTION = 0.02  # of the Bayes risk, that the mixture planner expects a feature to remove
CACHE_ELEMENT_COUNT = 2**19  # floats that fit in the CPU cache
NETWORK_CHUNK_ROWS = 8192


class StepRecord(NamedTuple):
    """The state of a chunk's active rows before one acquisition step."""

    row_indices: Tensor  # (n_active,) within the chunk
    stacking_inputs: Tensor  # (n_active, n_classes, 4)
    gain_rates: Tensor  # (n_active,) of the next acquisition


class SparseObservations(NamedTuple):
    """Observed values, sorted by row. Each is a weighted pair of rows of a lookup table."""

    row_indices: np.ndarray  # (n_values,)
    table_indices: Tensor  # (n_values, 2) feature index * n_bins + bin index
    weights: Tensor  # (n_values, 2)

    def sum_embeddings(self, table: Tensor, start: int, stop: int) -> Tensor:
        """Return the weighted sums (stop - start, width) of `table` (n_features * n_bins, width).

        There is one sum for each row index from `start` to `stop` - 1.
        """
        boundaries = self.row_indices.searchsorted(np.arange(start, stop + 1))
        values = slice(boundaries[0], boundaries[-1])
        return embedding_bag(
            self.table_indices[values].view(-1),
            table,
            offsets=torch.from_numpy(2 * (boundaries[:-1] - boundaries[0])),
            mode="sum",
            per_sample_weights=self.weights[values].view(-1),
        )


class ObservationState:
    """The observations of a chunk's active rows, accumulated for the ensemble's two models.

    Before the first observation all rows are equal, so `observed_mask`, `embedding_sums` and
    `second_sums` have a single row, which broadcasts. `second_sums` is expensive to update, so it
    is updated at each step only if `tracks_second_model` is True.
    """

    def __init__(self, ensemble: ScoutEnsemble, n_rows: int, *, tracks_second_model: bool) -> None:
        self.ensemble = ensemble
        self.tracks_second_model = tracks_second_model
        self.active_rows = np.arange(n_rows)
        self.observed_mask = torch.zeros(1, len(ensemble.feature_indices))
        self.embedding_sums = torch.zeros(1, ensemble.network.embedding_table.shape[1])
        self.second_sums = torch.zeros(1, ensemble.second_model.embedding_table.shape[1])
        self._history = [
            SparseObservations(self.active_rows[:0], torch.zeros(0, 2).long(), torch.zeros(0, 2))
        ]

    def add_observations(self, view: View) -> None:
        """Accumulate the values in `view` that the active rows have newly acquired."""
        ensemble = self.ensemble
        encoder = ensemble.encoder
        columns = ensemble.feature_indices.numpy()
        active_count = len(self.active_rows)
        is_observed = view.step.take(self.active_rows, axis=0).take(columns, axis=1) > 0
        new_cells = np.flatnonzero(is_observed > self.observed_mask.numpy())
        active_indices, new_features = np.divmod(new_cells, len(columns))
        row_indices = self.active_rows[active_indices]
        values = torch.from_numpy(view.codes[row_indices, columns[new_features]])
        features = torch.from_numpy(new_features)
        bin_indices, weights = encoder.encode_sparse(encoder.transform_values(values, features))
        table_indices = bin_indices.add_(features[:, None], alpha=encoder.bin_count)
        self._history.append(SparseObservations(row_indices, table_indices, weights))

        observations = SparseObservations(active_indices, table_indices, weights)
        self.observed_mask = torch.from_numpy(is_observed.astype(np.float32))
        increments = observations.sum_embeddings(ensemble.network.embedding_table, 0, active_count)
        self.embedding_sums = increments.add_(self.embedding_sums)
        if self.tracks_second_model:
            increments = observations.sum_embeddings(
                ensemble.second_model.embedding_table, 0, active_count
            )
            self.second_sums = increments.add_(self.second_sums)

    def filter_rows(self, is_active: np.ndarray) -> None:
        """Keep the active rows for which `is_active` (n_active,) is True."""
        if is_active.all():
            return
        indices = torch.from_numpy(is_active.nonzero()[0])

        def select_rows(tensor: Tensor) -> Tensor:
            return tensor.index_select(0, indices) if len(tensor) == len(is_active) else tensor

        self.active_rows = self.active_rows[is_active]
        self.observed_mask = select_rows(self.observed_mask)
        self.embedding_sums = select_rows(self.embedding_sums)
        self.second_sums = select_rows(self.second_sums)

    def predict_scores(self, network_log_probs: Tensor, observed_mask: Tensor) -> Tensor:
        """Return the ensemble's final scores for every row of the chunk, active or not.

        `network_log_probs` is (n_rows, n_classes), and `observed_mask` is (n_rows, n_features).
        """
        ensemble = self.ensemble
        row_indices, table_indices, weights = zip(*self._history, strict=True)
        all_row_indices = np.concatenate(row_indices)
        order = all_row_indices.argsort(kind="stable")
        observations = SparseObservations(
            row_indices=all_row_indices[order],
            table_indices=torch.cat(table_indices).index_select(0, torch.from_numpy(order)),
            weights=torch.cat(weights).index_select(0, torch.from_numpy(order)),
        )
        table = ensemble.second_model.embedding_table
        stacking_inputs = []
        for rows in get_chunk_slices(len(observed_mask), CACHE_ELEMENT_COUNT // table.shape[1] + 1):
            second_sums = observations.sum_embeddings(table, rows.start, rows.stop)
            stacking_inputs.append(
                ensemble.compute_stacking_inputs(
                    network_log_probs[rows], second_sums, observed_mask[rows]
                )
            )
        return ensemble.predict_scores(torch.cat(stacking_inputs))


@register_kind("Scout policy")
@dataclass(frozen=True)
class ScoutPolicy:
    """A fitted ensemble at one stopping threshold."""

    ensemble: ScoutEnsemble
    threshold: float  # the minimum gain rate of an acquisition
    max_cost: float = np.inf  # a row considers only the features that keep it within this cost
    step_log: list[list[StepRecord]] | None = None  # if not None, gets a list for each chunk
    known_mask: np.ndarray | None = None  # (n_columns,) acquired first, with the free features
    outputs_probabilities = True

    def condition_on(self, known_mask: np.ndarray) -> Self:
        """Return a policy that continues from the features in `known_mask` (n_columns,)."""
        return replace(self, known_mask=known_mask)

    @property
    def tracks_second_model(self) -> bool:
        """Whether the ensemble's `second_model` is needed before the final prediction."""
        return self.ensemble.planner != "network" or self.step_log is not None

    @property
    def max_chunk_rows(self) -> int:
        """The rows per chunk. Each step has a fixed overhead, so chunks are large."""
        if not self.tracks_second_model:
            return NETWORK_CHUNK_ROWS
        width = self.ensemble.second_model.embedding_table.shape[1]
        return max(1, 2 * CACHE_ELEMENT_COUNT // width)

    @torch.inference_mode()
    def steps(self, n_rows: int) -> Steps:
        """Acquire the zero-cost features, then others while the gain rate reaches `threshold`."""
        ensemble = self.ensemble
        columns = ensemble.feature_indices.numpy()
        shape = (n_rows, len(ensemble.cost_model.c))
        state = ObservationState(ensemble, n_rows, tracks_second_model=self.tracks_second_model)
        acquisition_steps = np.zeros(shape, bool)
        is_stopped = np.zeros(n_rows, bool)
        final_log_probs = np.zeros((n_rows, len(ensemble.network.weights["b_p"])), np.float32)
        acquisition_count = 0
        request = np.zeros(shape, bool)
        request[:, columns] = ensemble.normalised_costs.free_mask.numpy()
        if self.known_mask is not None:
            acquisition_count = int((self.known_mask & ~request[0]).sum())
            request |= self.known_mask
        if self.step_log is not None:
            self.step_log.append([])

        while len(rows := state.active_rows):
            if request.any():
                view = yield request
                acquisition_steps = view.step
                is_stopped = view.stopped
                state.add_observations(view)
            log_probs, ranking_gains, risk_reductions = self._estimate_gains(state)
            final_log_probs[rows] = log_probs.numpy()
            costs = ensemble.normalised_costs.compute_marginal_costs(state.observed_mask)
            priorities = (
                (ranking_gains / costs).add_(PRIORITY_EPSILON).mul_(1 - state.observed_mask)
            )
            if not acquisition_count and ensemble.first_feature is not None:
                priorities[:, ensemble.first_feature] += priorities.max()
            block_size = 1
            if acquisition_count >= MAX_SINGLE_ACQUISITIONS:
                block_size = acquisition_count // BLOCK_SIZE_DIVISOR
            actions, is_valid = self._select_actions(
                priorities, block_size, acquisition_steps, rows[: len(state.observed_mask)]
            )

            best_rates: np.ndarray | float = FIRST_GAIN_RATE
            if acquisition_count or not ensemble.forces_first_acquisition:
                best_rates = (risk_reductions / costs).gather(1, actions[:, :1]).numpy()[:, 0]
            can_acquire = is_valid[:, 0] & ~is_stopped[rows]
            gain_rates = np.where(can_acquire, best_rates, STOPPED_GAIN_RATE).astype(np.float32)
            self._log_step(state, log_probs, gain_rates)

            is_active = gain_rates >= self.threshold
            request = np.zeros(shape, bool)
            request[rows[:, None], columns[actions.numpy()]] = is_valid & is_active[:, None]
            acquisition_count += block_size
            state.filter_rows(is_active)

        observed_mask = torch.from_numpy(acquisition_steps.take(columns, axis=1) > 0).float()
        return state.predict_scores(torch.from_numpy(final_log_probs), observed_mask).numpy()

    def _estimate_gains(self, state: ObservationState) -> tuple[Tensor, Tensor, Tensor]:
        """Return the network's log-probabilities, and the planner's two expected gains.

        One gain ranks the features, and the other is the decrease in Bayes risk. Each is
        (n_active, n_features).
        """
        ensemble = self.ensemble
        if ensemble.planner == "network":
            log_probs, value_logits = ensemble.network(state.embedding_sums)
            fractions = value_logits.sigmoid_()
            risks = ensemble.decision_loss.compute_bayes_risk(log_probs.exp()) + GAIN_BOUND_EPSILON
            ranking_gains = compute_ranking_gains(fractions, ensemble.risk_weight)
            return log_probs, ranking_gains, fractions[:, 1] * risks[:, None]
        # The mixture gives only information. A feature is assumed to remove the same fraction of
        # the Bayes risk as of the entropy.
        log_probs = ensemble.network.predict_log_probs(state.embedding_sums)
        mixture = ensemble.mixture
        assert mixture is not None
        log_joint = state.second_sums + mixture.log_weights
        planning_probabilities, information = mixture.compute_mutual_information(
            mixture.limit_confidence(log_joint, ensemble.max_planning_probability)
        )
        entropies = torch.special.entr(planning_probabilities).sum(dim=1, keepdim=True)
        risk_fractions = (information / (entropies + ENTROPY_EPSILON)).clamp(MIN_RISK_FRACTION, 1)
        probabilities = mixture.predict_probabilities(log_joint)
        mean_probabilities = (probabilities + log_probs.exp()) / 2
        risks = ensemble.decision_loss.compute_bayes_risk(mean_probabilities) + GAIN_BOUND_EPSILON
        return log_probs, information.clamp(min=0), risk_fractions * risks[:, None]

    def _select_actions(
        self, priorities: Tensor, block_size: int, acquisition_steps: np.ndarray, rows: np.ndarray
    ) -> tuple[Tensor, np.ndarray]:
        """Return the `block_size` features with the highest `priorities`, and which are valid.

        `priorities` (n_active, n_features) is 0 for an observed feature, and is modified in place.
        `rows` (n_active,) indexes `acquisition_steps` (n_rows, n_columns). An action is valid if
        its feature is unobserved and keeps the row within `max_cost`.
        """
        has_cost_limit = self.max_cost < np.inf
        if has_cost_limit:
            costs, remaining_costs = self._compute_raw_costs(acquisition_steps[rows] > 0)
            priorities *= costs <= remaining_costs
        if block_size == 1:
            top_priorities, actions = priorities.max(dim=1, keepdim=True)
        else:
            top_priorities, actions = priorities.topk(min(block_size, priorities.shape[1]))
            if has_cost_limit:  # keep the longest prefix of the block that is within the limit
                top_priorities *= costs.gather(1, actions).cumsum(dim=1) <= remaining_costs
        return actions, top_priorities.numpy() > 0

    def _compute_raw_costs(self, acquired_mask: np.ndarray) -> tuple[Tensor, Tensor]:
        """Return the marginal costs (n_rows, n_features) and the rest of `max_cost` (n_rows, 1).

        Both are in the unit of the `costs` parameter. `acquired_mask` is (n_rows, n_columns).
        """
        cost_model = self.ensemble.cost_model
        columns = self.ensemble.feature_indices.numpy()
        feature_costs, shared_costs = cost_model.get_marginal_costs()
        is_outstanding = ~(acquired_mask @ cost_model.shared_cost_masks.T)
        marginal_costs = feature_costs[columns] + is_outstanding @ shared_costs[:, columns]
        incurred_costs = cost_model.compute_cost(acquired_mask)
        remaining_costs = self.max_cost * COST_TOLERANCE_FACTOR - incurred_costs
        return torch.tensor(marginal_costs), torch.tensor(remaining_costs)[:, None]

    def _log_step(self, state: ObservationState, log_probs: Tensor, gain_rates: np.ndarray) -> None:
        """Append a record of the active rows to `step_log`, unless that is None."""
        if self.step_log is None:
            return
        stacking_inputs = self.ensemble.compute_stacking_inputs(
            log_probs, state.second_sums, state.observed_mask
        )
        record = StepRecord(
            row_indices=torch.tensor(state.active_rows),
            stacking_inputs=stacking_inputs.expand(len(state.active_rows), -1, -1),
            gain_rates=torch.tensor(gain_rates),
        )
        self.step_log[-1].append(record)
