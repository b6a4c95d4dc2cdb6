"""Select stopping thresholds and stacking weights from one run of the policy.

A higher threshold only stops an episode earlier, so one run at a low threshold determines the
outcome at every higher threshold.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ..budgets import compute_log_loss_gains
from ..episodes import Outcome, run_policy
from .ensemble import ScoutEnsemble
from .policy import STOPPED_GAIN_RATE, ScoutPolicy, StepRecord
from .stacking import fit_stacking_weights

MAX_THRESHOLD_COUNT = 48  # including the two extremes, which the estimator adds
MIN_LOG_RATE_SPACING = 1e-3  # between the two gain rates on either side of a threshold


@dataclass(frozen=True, kw_only=True)
class AcquisitionTrace:
    """The state of every row after each step. Acquiring zero-cost features is step 0."""

    ensemble: ScoutEnsemble
    stacking_inputs: Tensor  # (n_steps + 1, n_rows, n_classes, 4)
    min_gain_rates: Tensor  # (n_steps + 1, n_rows) the running minimum over steps
    acquisition_steps: np.ndarray  # (n_rows, n_columns) the step of each acquisition; -1 for none

    @classmethod
    def from_policy(cls, policy: ScoutPolicy, codes: np.ndarray) -> Self:
        """Run `policy` on the encoded rows `codes` (n_rows, n_columns), and record every step."""
        ensemble = policy.ensemble
        step_log: list[list[StepRecord]] = []
        steps = run_policy(replace(policy, step_log=step_log), codes, ensemble.cost_model).step
        shape = (max(map(len, step_log)), len(codes))
        stacking_inputs = torch.zeros(*shape, *step_log[0][0].stacking_inputs.shape[1:])
        gain_rates = torch.full(shape, float(STOPPED_GAIN_RATE))
        chunk_start = 0
        for chunk_records in step_log:
            for step_index, record in enumerate(chunk_records):
                rows = chunk_start + record.row_indices
                stacking_inputs[step_index, rows] = record.stacking_inputs
                gain_rates[step_index, rows] = record.gain_rates
            chunk_start += len(chunk_records[0].row_indices)
        return cls(
            ensemble=ensemble,
            stacking_inputs=stacking_inputs,
            min_gain_rates=gain_rates.cummin(dim=0).values,
            acquisition_steps=np.where(steps > 0, steps - ensemble.free_step_count, -1),
        )

    def get_final_state(self, threshold: float) -> tuple[Tensor, Tensor]:
        """Return each row's step count at `threshold`, and its stacking inputs when it stops."""
        step_counts = (self.min_gain_rates >= threshold).sum(dim=0)
        return step_counts, self.stacking_inputs[step_counts, torch.arange(len(step_counts))]

    def compute_outcome(self, threshold: float) -> Outcome:
        """Return what `run_policy` would return for the traced policy at `threshold`."""
        ensemble = self.ensemble
        step_counts, stacking_inputs = self.get_final_state(threshold)
        steps = self.acquisition_steps
        acquired_mask = (steps >= 0) & (steps <= step_counts.numpy()[:, None])
        return Outcome(
            scores=ensemble.predict_scores(stacking_inputs).numpy(),
            step=(steps + ensemble.free_step_count) * acquired_mask,
            cost=ensemble.cost_model.compute_cost(acquired_mask),
        )

    def select_thresholds(self) -> list[float]:
        """Return decreasing thresholds whose mean step counts are about geometrically spaced.

        Each lies between two well-separated gain rates, so rounding cannot change a row's outcome.
        """
        forced_step_count = int(self.ensemble.forces_first_acquisition)
        gain_rates = self.min_gain_rates[forced_step_count:]
        row_count = gain_rates.shape[1]
        log_rates = gain_rates[gain_rates > 0].log().sort(descending=True).values.double().numpy()
        candidate_ranks = np.flatnonzero(-np.diff(log_rates) > MIN_LOG_RATE_SPACING)
        if not len(candidate_ranks):
            return []
        # The spacing is geometric in one plus the mean number of optional steps.
        mean_step_counts = np.geomspace(1, 1 + len(log_rates) / row_count, MAX_THRESHOLD_COUNT)
        target_ranks = row_count * (mean_step_counts[1:-1] - 1)
        indices = candidate_ranks.searchsorted(target_ranks).clip(max=len(candidate_ranks) - 1)
        ranks = np.unique(candidate_ranks[indices])
        return np.exp((log_rates[ranks] + log_rates[ranks + 1]) / 2).tolist()

    def has_significant_gain(self, labels: Tensor, sample_size: float) -> bool:
        """Return whether one costly acquisition, or all, lowers the log loss of `labels`.

        `labels` is (n_rows, n_classes), and `sample_size` is the number of independent rows.
        """
        inputs = torch.cat([self.stacking_inputs[:2], self.get_final_state(0)[1][None]])
        log_probs = (inputs @ self.ensemble.stacking_weights).log_softmax(dim=-1)
        log_likelihoods = (log_probs * labels).sum(dim=-1).numpy()
        gains = compute_log_loss_gains(np.arange(len(inputs)), log_likelihoods, sample_size)
        return bool(gains.any())

    def calibrate_ensemble(self, thresholds: list[float], labels: Tensor) -> ScoutEnsemble:
        """Return the ensemble with the stacking weights that minimise log-loss at `thresholds`.

        `labels` is (n_rows, n_classes). A component with zero initial weight keeps zero weight.
        """
        inputs = torch.stack([self.get_final_state(threshold)[1] for threshold in thresholds])
        initial_weights = self.ensemble.stacking_weights
        is_enabled = (initial_weights[:2] > 0).repeat(2)
        weights = fit_stacking_weights(inputs * is_enabled, labels, initial_weights=initial_weights)
        return replace(self.ensemble, stacking_weights=weights)
