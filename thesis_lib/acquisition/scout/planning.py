"""Train Scout's planner, a small network that estimates what each feature would tell the predictor.

It trains on a buffer of running episodes. Each acquires one feature per update, so no episode is
unrolled. Gains have a last axis of size 2: the information, then the decrease in Bayes risk.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, linear, logsigmoid

from .network import ScoutNetwork, compute_gain_bounds, compute_ranking_gains
from .objectives import DecisionLoss
from .shampoo import ScoutOptimiser
from .training import TrainingContext, compute_log_losses, copy_network, select_candidate

EPISODE_COUNT = 224
RANDOM_STATE_COUNT = 32  # states with a random mask, which complete each mini-batch
RANDOM_STATE_DENSITY_EXPONENT = 1.5
CANDIDATE_COUNT = 5  # features per state whose gains are measured: the best, and a sample
PLANNER_WEIGHT_DECAY = 0.02
PILOT_FRACTION = 0.2  # of the updates, after which a greedy or a look-ahead planner is selected
MIN_PILOT_UPDATES = 250  # for the bonus to propagate over two steps; at most half the updates
FIRST_FEATURE_CANDIDATE_COUNT = 4  # see `PlannerTrainer.select_first_feature`

EXPLORATION_PROBABILITY = 0.1  # of acquiring the last candidate instead of the best
MIN_STOP_THRESHOLD = 3e-4  # information per unit of the largest cost
STOP_THRESHOLD_RATIO = 200  # thresholds are log-uniform, up to this multiple of the minimum
MIN_PRIORITY = 1e-12  # of an unobserved feature; an observed feature has 0
MIN_UNIFORM_SAMPLE = 1e-9  # avoids log(0)

RISK_WEIGHT = 0.7  # see `compute_ranking_gains`
LABEL_WEIGHT = 0.5  # of a row's label in the planner's class target; the rest is the predictor's
VALUE_LOSS_WEIGHT = 12  # relative to the cross-entropy
MAX_RELATIVE_GAIN = 8  # clips a target, as a multiple of its bound


class TrainedPlanner(NamedTuple):
    """The result of `train_planner`."""

    network: ScoutNetwork
    first_feature: int | None  # acquired first by every row; None leaves the choice to `network`
    last_loss: float  # of the last mini-batch


def compute_realised_gains(
    log_prior: Tensor, log_posterior: Tensor, decision_loss: DecisionLoss
) -> Tensor:
    """Return the gains (n_rows, 2) of an acquisition that changed the class distribution.

    The log-probabilities are (n_rows, n_classes). Neither gain needs the label. Over the values of
    the acquired feature, their means are the decreases in entropy and in Bayes risk.
    """
    prior = log_prior.exp()
    posterior = log_posterior.exp()
    divergences = (posterior * (log_posterior - log_prior)).sum(dim=1)
    return torch.stack([divergences, decision_loss.compute_risk_reduction(prior, posterior)], dim=1)


def compute_lookahead_bonus(
    gains: Tensor, costs: Tensor, next_gains: Tensor, next_costs: Tensor
) -> Tensor:
    """Return the part of `next_gains` that exceeds the current action's gain per unit of cost.

    Gains and the result are (n_rows, 2), and costs are (n_rows,). The bonus is 0 under diminishing
    returns. If two features are informative only jointly, it gives the first the pair's gain per
    unit of cost, as a Gittins index would, so it does not depend on the stopping threshold.
    """
    return (next_gains - gains * (next_costs / costs)[:, None]).relu()


def train_planner(
    context: TrainingContext,
    predictor: ScoutNetwork,
    *,
    hidden: int,
    n_updates: int,
    allows_lookahead: bool,
) -> TrainedPlanner:
    """Train a planner for `predictor`.

    The look-ahead bonus also rewards estimation noise. A short pilot therefore trains one planner
    with it and one without, and the better on the validation rows continues.
    """
    initial_network = context.initialise_network(hidden, has_value_head=True)
    pilots = [
        PlannerTrainer(context, predictor, initial_network, uses_lookahead=uses_lookahead)
        for uses_lookahead in ((False, True) if allows_lookahead else (False,))
    ]
    pilot_updates = min(max(int(PILOT_FRACTION * n_updates), MIN_PILOT_UPDATES), n_updates // 2)
    pilot_areas = []
    for pilot in pilots:
        pilot.run_updates(pilot_updates)
        pilot.first_feature, areas = pilot.select_first_feature()
        pilot_areas.append(areas)
    trainer = pilots[select_candidate(pilot_areas)]
    trainer.run_updates(n_updates - pilot_updates)
    return TrainedPlanner(trainer.network, trainer.first_feature, trainer.last_loss.item())


class PlannerTrainer:
    """A copy of a planner `network`, with the episodes on which it trains.

    `row_indices`, `masks` and `thresholds` have one row per episode.
    """

    def __init__(
        self,
        context: TrainingContext,
        predictor: ScoutNetwork,
        network: ScoutNetwork,
        *,
        uses_lookahead: bool,
    ) -> None:
        self.context = context
        self.predictor = predictor
        self.predictor_table = context.compute_embedding_table(predictor)
        self.network = copy_network(network)
        self.uses_lookahead = uses_lookahead
        self.first_feature: int | None = None
        self.free_mask = context.costs.free_mask
        # (n_features, largest group size) the features that each action acquires, with 0 weights
        # as padding.
        group_matrix = context.costs.group_matrix
        self.member_weights, self.member_indices = group_matrix.topk(int(group_matrix.sum(1).max()))
        self.row_indices = context.sample_indices(len(context.train.labels), EPISODE_COUNT)
        self.masks = self.free_mask.repeat(EPISODE_COUNT, 1)
        self.thresholds = self._sample_thresholds()
        self.last_loss = torch.zeros(())

    def run_updates(self, n_updates: int) -> None:
        """Train for one cycle of the learning rate."""
        optimiser = ScoutOptimiser(self.network.weights, n_updates, PLANNER_WEIGHT_DECAY)
        for _ in range(n_updates):
            self.last_loss = self._compute_loss()
            optimiser.minimise_loss(self.last_loss)

    @torch.no_grad()
    def select_first_feature(self) -> tuple[int | None, Tensor]:
        """Return the first feature whose rollouts are clearly best, or None, and the curve areas.

        The look-ahead undervalues a feature that decides which others matter, since its benefit is
        spread over all later steps. Every row starts in the same state, unless there are zero-cost
        features, so that one decision can be measured on the validation rows instead.
        """
        if not self.uses_lookahead or self.free_mask.any() or self.free_mask.shape[1] == 1:
            return None, self.compute_curve_areas()
        first_row = self.row_indices.new_zeros(1)
        priorities = self._prioritise_validation_rows(first_row, self.free_mask)[0][0]
        features = priorities.argsort(descending=True)[:FIRST_FEATURE_CANDIDATE_COUNT].tolist()
        areas = {feature: self.compute_curve_areas(feature) for feature in features}
        best, runner_up, *_ = sorted(features, key=lambda feature: areas[feature].mean().item())
        if select_candidate([areas[runner_up], areas[best]]):
            return best, areas[best]
        return None, areas[features[0]]

    @torch.no_grad()
    def compute_curve_areas(self, first_feature: int | None = None) -> Tensor:
        """Return each validation row's area under its curve of log loss against cost.

        `first_feature`, unless None, replaces the planner's first choice.
        """
        rows = self.context.validation
        row_indices = torch.arange(len(rows.labels), device=self.context.device)
        masks = self.free_mask.repeat(len(row_indices), 1)
        areas = masks.new_zeros(len(row_indices))
        for step in range(masks.shape[1]):
            priorities, costs = self._prioritise_validation_rows(row_indices, masks)
            actions = priorities.argmax(dim=1, keepdim=True)
            if step == 0 and first_feature is not None:
                actions.fill_(first_feature)
            step_costs = (costs * (1 - masks)).gather(1, actions)[:, 0]
            areas += step_costs * compute_log_losses(self.predictor, rows, row_indices, masks)
            masks = self._add_features(masks, actions[:, 0])
        return areas

    def _prioritise_validation_rows(
        self, row_indices: Tensor, masks: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return `_compute_priorities` for the validation rows at `row_indices`, under `masks`."""
        inputs = self.context.validation.select_inputs(row_indices, masks)
        _, value_logits = self.network(linear(inputs, self.network.weights["W1"]))
        return self._compute_priorities(value_logits.sigmoid(), masks)

    def _compute_loss(self) -> Tensor:
        """Return the loss of one mini-batch, and advance every episode by one acquisition."""
        context = self.context
        decision_loss = context.decision_loss
        random_rows = context.sample_indices(len(context.train.labels), RANDOM_STATE_COUNT)
        random_masks = context.sample_masks(RANDOM_STATE_COUNT, RANDOM_STATE_DENSITY_EXPONENT)
        row_indices = torch.cat([self.row_indices, random_rows])
        masks = torch.cat([self.masks, random_masks])
        inputs = context.train.select_inputs(row_indices, masks)
        embedding_sums = linear(inputs, self.network.weights["W1"])
        log_probs, value_logits = self.network(embedding_sums)

        with torch.no_grad():
            fractions = value_logits.sigmoid()
            priorities, costs = self._compute_priorities(fractions, masks)
            actions = self._sample_candidates(priorities)
            action_costs = costs.gather(1, actions)
            bins = self._encode_candidates(row_indices, actions)
            predictor_sums = linear(inputs, self.predictor.weights["W1"])
            log_prior = self.predictor.predict_log_probs(predictor_sums)
            class_targets = log_prior.exp().lerp(context.train.labels[row_indices], LABEL_WEIGHT)
            log_posteriors = self.predictor.predict_log_probs(
                _add_embeddings(predictor_sums, self.predictor_table, *bins)
            )
            log_priors = log_prior.repeat_interleave(actions.shape[1], dim=0)
            targets = compute_realised_gains(log_priors, log_posteriors, decision_loss)
            bounds = compute_gain_bounds(log_prior, decision_loss)[:, None]
            gains = _gather_actions(fractions, actions) * bounds
            if self.uses_lookahead:
                table = context.compute_embedding_table(self.network)
                next_gains, next_costs = self._estimate_best_gains(
                    _add_embeddings(embedding_sums, table, *bins),
                    self._add_features(masks[:, None], actions).flatten(0, 1),
                    compute_gain_bounds(log_posteriors, decision_loss),
                )
                targets += compute_lookahead_bonus(
                    gains.flatten(0, 1), action_costs.flatten(), next_gains, next_costs
                )
            relative_targets = (targets.view_as(gains) / bounds).clamp(max=MAX_RELATIVE_GAIN)
            is_unobserved = 1 - masks.gather(1, actions)[..., None]
            target_weights = is_unobserved * (bounds / bounds.mean(dim=0)).sqrt()
            self._advance_episodes(actions, gains[:, 0, 0] / action_costs[:, 0])

        # The Poisson loss is minimised at the targets' mean, and is sensitive to relative error.
        log_estimates = logsigmoid(_gather_actions(value_logits, actions))
        poisson_losses = log_estimates.exp() - relative_targets * log_estimates
        cross_entropy = -(class_targets * log_probs).sum(dim=1).mean()
        return cross_entropy + VALUE_LOSS_WEIGHT * (target_weights * poisson_losses).mean()

    def _compute_priorities(self, fractions: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        """Return each feature's priority and its marginal cost, both (n_states, n_features)."""
        costs = self.context.costs.compute_marginal_costs(masks)
        priorities = compute_ranking_gains(fractions, RISK_WEIGHT) / costs
        return priorities.clamp_(min=MIN_PRIORITY).mul_(1 - masks), costs.expand_as(masks)

    def _sample_candidates(self, priorities: Tensor) -> Tensor:
        """Return feature indices (n_states, n_candidates): the best, then a sample by priority."""
        uniform_samples = self.context.sample_uniform(*priorities.shape)
        keys = priorities / -uniform_samples.clamp_(min=MIN_UNIFORM_SAMPLE).log_()
        keys.scatter_(1, priorities.max(dim=1, keepdim=True).indices, torch.inf)
        return keys.topk(min(CANDIDATE_COUNT, keys.shape[1])).indices

    def _encode_candidates(self, row_indices: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Return the table indices and weights (n_actions, n_bins_read) that `actions` reveal."""
        encoder = self.context.encoder
        features = self.member_indices[actions]
        positions = self.context.train.positions[row_indices[:, None, None], features]
        bin_indices, weights = encoder.encode_sparse(positions)
        table_indices = bin_indices.add_(features[..., None], alpha=encoder.bin_count)
        weights = weights * self.member_weights[actions][..., None]
        return table_indices.view(actions.numel(), -1), weights.view(actions.numel(), -1)

    def _estimate_best_gains(
        self, embedding_sums: Tensor, masks: Tensor, bounds: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the gains (n_states, 2) and the cost (n_states,) of each state's best action."""
        fractions = self.network(embedding_sums)[1].sigmoid_()
        priorities, costs = self._compute_priorities(fractions, masks)
        top_priorities, actions = priorities.max(dim=1, keepdim=True)
        gains = _gather_actions(fractions, actions)[:, 0] * bounds * (top_priorities > 0)
        return gains, costs.gather(1, actions)[:, 0]

    def _add_features(self, masks: Tensor, actions: Tensor) -> Tensor:
        """Return `masks` after `actions`, each of which acquires a feature with its group."""
        return masks.maximum(self.context.costs.group_matrix[actions])

    def _sample_thresholds(self) -> Tensor:
        """Return for each episode an information rate below which it ends."""
        ratios = STOP_THRESHOLD_RATIO ** self.context.sample_uniform(EPISODE_COUNT)
        return MIN_STOP_THRESHOLD * ratios / self.context.costs.feature_costs.max()

    def _advance_episodes(self, actions: Tensor, information_rates: Tensor) -> None:
        """Acquire a candidate in each episode, and restart those that have ended.

        The episodes are the leading rows of `actions` and of `information_rates`.
        """
        context = self.context
        is_exploring = context.sample_uniform(EPISODE_COUNT) < EXPLORATION_PROBABILITY
        is_started = (self.masks > self.free_mask).any(dim=1)
        best_actions = actions[:EPISODE_COUNT, 0]
        if self.first_feature is not None:
            best_actions = best_actions.where(is_started, self.first_feature)
        # The last candidate is the least probable, so it reaches states that the policy avoids.
        chosen_actions = actions[:EPISODE_COUNT, -1].where(is_exploring, best_actions)
        masks = self._add_features(self.masks, chosen_actions)
        is_finished = is_started & (information_rates[:EPISODE_COUNT] < self.thresholds)
        is_finished |= (self.masks == masks).all(dim=1) & ~is_exploring
        new_rows = context.sample_indices(len(context.train.labels), EPISODE_COUNT)
        self.row_indices = new_rows.where(is_finished, self.row_indices)
        self.masks = self.free_mask.where(is_finished[:, None], masks)
        self.thresholds = self._sample_thresholds().where(is_finished, self.thresholds)


def _add_embeddings(
    embedding_sums: Tensor, table: Tensor, table_indices: Tensor, weights: Tensor
) -> Tensor:
    """Return the first layer's output (n_states * n_candidates, hidden) after each candidate."""
    increments = embedding_bag(table_indices, table, per_sample_weights=weights, mode="sum")
    increments = increments.unflatten(0, (len(embedding_sums), -1))
    return increments.add_(embedding_sums[:, None]).flatten(0, 1)


def _gather_actions(values: Tensor, actions: Tensor) -> Tensor:
    """Return (n_states, n_actions, 2) from `values` (n_states, 2, n_features)."""
    return values.gather(2, actions[:, None].expand(-1, 2, -1)).transpose(1, 2).contiguous()
