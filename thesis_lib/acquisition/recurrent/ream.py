"""B-REAM and M-REAM: the recurrent network with binary, sampled gates (sections 5.3 and 5.4).

The thesis's M, the number of trajectories per row, is `n_samples`.

A gate is sampled by adding noise to its logits and taking the most probable action. Logistic noise
gives exactly a Bernoulli sample, and Gumbel noise a multinomial one. Prediction omits the noise.
This departs from Algorithm 4, line 4, so that predictions are deterministic.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ...training.batches import select_noise
from ...training.functional import compute_reinforce_loss
from ...training.optimiser import Weights
from ..base import Classifier
from ..storage import register_kind
from ..tariff import Costs, Groups
from .data import RecurrentTrainingData
from .estimator import PenalisedLoss, RecurrentModel
from .layers import RecurrentLayers, move_batch_axis_last
from .network import RecurrentNetwork, compute_relaxed_cost

REAM_NOISE_TABLE_SIZE = 4096  # trajectories of noise, sampled once and then indexed at random
# As in the authors' code, B-REAM trains with probabilities from this value to 1 minus it, so that
# it keeps exploring.
BREAM_MIN_PROBABILITY = 0.01

# The default `lams` are geometric sequences, which `_get_default_lams` scales to the feature count.
BREAM_MIN_LAM = 0.01
BREAM_MAX_LAM = 1.5
BREAM_LAM_COUNT = 14
MREAM_MIN_LAM = 0.03
MREAM_MAX_LAM = 2
MREAM_LAM_COUNT = 5
MREAM_DEFAULT_STEPS = (1, 2, 3, 4, 6, 8, 12)


class ReamNetwork(RecurrentNetwork):
    """The recurrent network with a stochastic policy, trained by REINFORCE."""

    @abstractmethod
    def compute_probabilities(self, logits: Tensor) -> Tensor:
        """Return the acquisition probabilities of Eq. 5.15, (models, features, rows)."""

    @staticmethod
    @abstractmethod
    def sample_noise(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """Sample noise such that `apply_gate(logits + noise)` is a sample from the policy."""

    def compute_loss(
        self,
        weights: Weights,
        inputs: Tensor,
        targets: Tensor,
        costs: Tensor,
        lam: Tensor,
        noise: Tensor,
        *,
        use_baseline: bool,
        min_probability: float = 0,
    ) -> Tensor:
        """Estimate the bound of Eq. 5.6 for each model. The gradient is Eqs. 5.14 and 5.16.

        The shapes are `inputs` (inputs, trajectories), `targets` (classes, trajectories), `costs`
        (features,), `lam` (models,) and `noise` (steps, features, trajectories). `use_baseline`
        subtracts b of section 5.3.2: the mean error of the other trajectories, which adds no bias.
        `min_probability` keeps each Bernoulli probability that far from 0 and from 1.
        """
        state = self.layers.create_initial_state(weights)
        step_probabilities = []
        log_prob_terms = []
        for step in range(self.layers.steps):
            logits = self.layers.compute_logits(weights, step, state)
            probabilities = self.compute_probabilities(logits)
            if min_probability:
                probabilities = min_probability + (1 - 2 * min_probability) * probabilities
                logits = probabilities.logit()
            gates = self.apply_gate(logits.detach() + noise[step])  # Algorithm 4, line 4
            # For both distributions, d log pi(gates) / d logits = gates - probabilities.
            log_prob_terms.append((logits * (gates - probabilities.detach())).sum(dim=1))
            step_probabilities.append(probabilities)
            state = self.observe_inputs(weights, step, state, gates, inputs)
        # A surrogate for Eq. 5.11, (models, trajectories): it has the same gradient, not value.
        log_probs = torch.stack(log_prob_terms).sum(dim=0)
        squared_errors = (self.layers.compute_scores(weights, state) - targets).square().sum(dim=1)
        # The prediction term is Eq. 5.12, and the cost term Eq. 5.13.
        losses = compute_reinforce_loss(squared_errors, log_probs, use_baseline=use_baseline)
        return losses.mean(dim=1) + lam * compute_relaxed_cost(step_probabilities, costs)


@register_kind("B-REAM network")
class BernoulliNetwork(ReamNetwork):
    """The policy of section 5.4.1 that acquires each feature independently."""

    def compute_probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def apply_gate(self, logits: Tensor) -> Tensor:
        return logits.sign().relu_()  # logits > 0, as floats

    @staticmethod
    def sample_noise(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.logistic(size=shape)


@register_kind("M-REAM network")
class MultinomialNetwork(ReamNetwork):
    """The policy of section 5.4.1 that acquires exactly one feature per step."""

    def compute_probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(dim=1)

    def apply_gate(self, logits: Tensor) -> Tensor:
        selected_indices = logits.max(dim=1, keepdim=True).indices
        return torch.zeros_like(logits).scatter_(dim=1, index=selected_indices, value=1.0)

    @staticmethod
    def sample_noise(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.gumbel(size=shape)


class _BaseREAM(Classifier, RecurrentModel):
    """Training by policy gradient, on `n_samples` trajectories per row of a mini-batch."""

    network_class: ClassVar[type[ReamNetwork]]
    min_probability: ClassVar[float] = 0
    parameter_choices: ClassVar = RecurrentModel.parameter_choices | {"baseline": (True, False)}
    count_parameters = (*RecurrentModel.count_parameters, "n_samples")
    # Few samples, so that a rounding error is unlikely to flip a gate and change the probe.
    probe_settings: ClassVar[dict[str, Any]] = {
        "steps": 2,
        "latent": 8,
        "lams": (0.01, 0.1),
        "learning_rates": (0.03,),
        "restarts": 1,
        "n_updates": 20,
        "batch_size": 8,
        "n_samples": 2,
        "n_checks": 1,
        "snapshots": (),
    }

    def __init__(
        self,
        *,
        costs: Costs = None,
        budget: float | None = None,
        groups: Groups = None,
        steps: int | Sequence[int] | None = None,
        cell: str = "gru",
        recurrence: str = "semi",
        latent: int = 50,
        lams: Sequence[float] | None = None,
        burn_in: float = 0.05,
        ramp: float = 0.65,
        learning_rates: Sequence[float] = (0.02,),
        restarts: int = 1,
        n_updates: int = 2000,
        batch_size: int = 64,
        n_samples: int = 1,
        baseline: bool = True,
        n_checks: int = 20,
        snapshots: Sequence[int] = (),
        standardise: bool = True,
        random_state: int | None = None,
        device: str | None = None,
    ) -> None:
        self.costs = costs
        self.budget = budget
        self.groups = groups
        self.steps = steps
        self.cell = cell
        self.recurrence = recurrence
        self.latent = latent
        self.lams = lams
        self.burn_in = burn_in
        self.ramp = ramp
        self.learning_rates = learning_rates
        self.restarts = restarts
        self.n_updates = n_updates
        self.batch_size = batch_size
        self.n_samples = n_samples
        self.baseline = baseline
        self.n_checks = n_checks
        self.snapshots = snapshots
        self.standardise = standardise
        self.random_state = random_state
        self.device = device

    def _create_network(
        self, layers: RecurrentLayers, feature_indices: Tensor | None
    ) -> ReamNetwork:
        return self.network_class(layers, feature_indices)

    def _build_loss(
        self, data: RecurrentTrainingData[ReamNetwork], seed: int
    ) -> tuple[PenalisedLoss, Tensor]:
        # All models share the noise. NumPy samples it, so it is the same on every device.
        rng = np.random.default_rng([seed, 1])
        layers = data.network.layers
        table_shape = (REAM_NOISE_TABLE_SIZE, layers.steps, layers.n_features)
        noise_table = data.costs.new_tensor(self.network_class.sample_noise(rng, table_shape))
        row_indices = data.batch_indices.repeat_interleave(self.n_samples, dim=1)
        noise_keys = torch.from_numpy(rng.integers(REAM_NOISE_TABLE_SIZE, size=row_indices.shape))

        def compute_loss(cost_penalties: Tensor, weights: Weights, keyed_batch: Tensor) -> Tensor:
            batch_row_indices, batch_noise_keys = keyed_batch
            noise = move_batch_axis_last(select_noise(noise_table, batch_noise_keys))
            inputs, targets = data.get_batch(batch_row_indices)
            return data.network.compute_loss(
                weights,
                inputs,
                targets,
                costs=data.costs,
                lam=cost_penalties,
                noise=noise,
                use_baseline=self.baseline,
                min_probability=self.min_probability,
            )

        return compute_loss, torch.stack([row_indices, noise_keys], dim=1)


@register_kind("B-REAM")
class BREAM(_BaseREAM):
    """Classifier that acquires blocks of features with a Bernoulli policy (chapter 5).

    B-REAM is RADIN's recurrent network with binary gates. At each of `steps` steps it acquires any
    number of features, each with its own probability. It is trained by policy gradient (REINFORCE)
    on the expected squared error plus lambda times the expected cost (Eq. 5.6).

    `fit` trains one model for each combination of `steps`, `lams`, `learning_rates` and `restarts`.
    A budget then selects one of them.

    Parameters
    ----------
    costs : mapping, Series or array-like, default=None
        The cost of every feature, by name or in column order, in any unit. 0 is free. None gives
        every feature a cost of 1.
    budget : float, default=None
        The limit on the mean cost per row. `predict` and `score` use it, and so do `acquire` and
        `start` when they receive none. None selects the model with the best validation score.
    groups : mapping of str to list, default=None
        For each group name, the columns that are acquired together. `costs` gives the cost of a
        group by its name, or by its columns, whose costs are then summed. Training assigns each
        column the cost of its entire group.
    steps : int or sequence of int, default=None
        The number of acquisition steps, T, or several values to train. None means 3.
    cell : {"gru", "tanh", "lstm"}, default="gru"
        The recurrent cell of the aggregation layer.
    recurrence : {"semi", "full", "none"}, default="semi"
        The weights that the steps share. "semi" shares the aggregation layer and has one
        acquisition layer per step, "full" shares both layers, and "none" shares neither.
    latent : int, default=50
        The size of the hidden state, p.
    lams : sequence of float, default=None
        The final values of the cost penalty, lambda in Eq. 5.6, for costs scaled to a mean of 1.
        None means 14 values in geometric progression from 0.01 / sqrt(n_features) to 1.5 /
        sqrt(n_features).
    burn_in : float, default=0.05
        The fraction of the updates, at the start, in which lambda is 0.
    ramp : float, default=0.65
        The fraction of the updates, after the burn-in, over which lambda rises linearly to its
        final value. With `burn_in=0` and `ramp=0`, lambda is constant.
    learning_rates : sequence of float, default=(0.02,)
        Adam's learning rates. Each decays linearly to zero over the last 30% of the updates.
    restarts : int, default=1
        The number of random initialisations for each pair of lambda and learning rate.
    n_updates : int, default=2000
        The number of gradient updates.
    batch_size : int, default=64
        The number of rows in a mini-batch.
    n_samples : int, default=1
        The number of trajectories sampled for each row of a mini-batch: M in the thesis.
    baseline : bool, default=True
        Whether to subtract the mean error of the mini-batch's other trajectories, which lowers the
        variance of the gradient.
    n_checks : int, default=20
        The number of evenly spaced checkpoints at which each model is scored on the validation
        rows. Those on the Pareto front become members.
    snapshots : sequence of int, default=()
        Numbers of updates, from 1 to `n_updates`, after which every model is copied. The copies are
        added to `members_`, with that number in the column `snapshot`.
    standardise : bool, default=True
        Whether to standardise the numeric features. Use False for pixels or word counts, which
        share a scale of about 0 to 1.
    random_state : int, default=None
        The seed. An integer makes `fit` reproducible on one machine.
    device : str, default=None
        The training device, such as "cpu" or "cuda". None selects `THESIS_DEVICE` if it is set,
        else a GPU if one is available. Prediction runs on the CPU.

    Attributes
    ----------
    members_ : DataFrame
        Each model's last checkpoint, then the earlier ones on the Pareto front. A row has the
        hyperparameters, the checkpoint's `update`, and its validation `cost`, `relaxed_cost` and
        `accuracy`. `union_cost` is the cost of all features that any row acquired, so it equals
        `cost` for a non-adaptive model. Row 0 predicts the majority class at zero cost.
    front_ : DataFrame
        The rows of `members_` on the validation Pareto front, by increasing cost.
    budgets_ : Series
        The minimum budget that allows each model of `front_`.
    history_ : DataFrame
        The checkpoints (`update`) of each `member`, an index of `members_`, up to its own, with the
        validation `accuracy`, `cost` and `relaxed_cost` (the sum over steps and features of gate
        times cost).
    loss_ : ndarray of shape (n_models,)
        The training loss on the last mini-batch, for each combination of hyperparameters.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    costs_ : ndarray of shape (n_features,)
        The costs in column order. A group's cost is divided evenly among its columns.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The feature names. Defined only if they are all strings.

    Notes
    -----
    Departures from the thesis: every layer has a bias, and the optimiser is Adam on mini-batches.
    The schedule of lambda and the checkpoints on the front follow the authors' code,
    https://github.com/ludc/csream. Actions are sampled only in training. Prediction takes the most
    probable action, unlike Algorithm 4, so it is deterministic.

    The categorical features may have at most 5,000 categories in total.

    Examples
    --------
    Only the first of three features is informative, and the model acquires no other.

    >>> import numpy as np
    >>> from thesis_lib import BREAM
    >>> X = np.random.default_rng(0).normal(size=(400, 3))
    >>> y = X[:, 0] > 0
    >>> model = BREAM(steps=1, lams=[0.1], n_updates=400, random_state=0).fit(X, y)
    >>> result = model.acquire(X, budget=1)
    >>> result.mask.mean(axis=0)
    array([1., 0., 0.])
    >>> bool(model.score(X, y) > 0.9)
    True
    """

    method = "B-REAM"
    network_class = BernoulliNetwork
    min_probability = BREAM_MIN_PROBABILITY

    def _get_default_lams(self, costs: np.ndarray) -> np.ndarray:
        # Wide tables have redundant features, and tolerate a larger penalty before every gate
        # saturates at zero. Hence the square root.
        return np.geomspace(BREAM_MIN_LAM, BREAM_MAX_LAM, BREAM_LAM_COUNT) / len(costs) ** 0.5


@register_kind("M-REAM")
class MREAM(_BaseREAM):
    """Classifier that acquires one feature per step with a multinomial policy (chapter 5).

    M-REAM is RADIN's recurrent network with binary gates. Each step selects one feature, and so
    acquires at most one: the number of steps sets the cost. It is trained by policy gradient
    (REINFORCE) on the expected squared error plus lambda times the expected cost (Eq. 5.6).

    `fit` trains one model for each combination of `steps`, `lams`, `learning_rates` and `restarts`.
    A budget then selects one of them.

    Parameters
    ----------
    costs : mapping, Series or array-like, default=None
        The cost of every feature, by name or in column order, in any unit. 0 is free. None gives
        every feature a cost of 1.
    budget : float, default=None
        The limit on the mean cost per row. `predict` and `score` use it, and so do `acquire` and
        `start` when they receive none. None selects the model with the best validation score.
    groups : mapping of str to list, default=None
        For each group name, the columns that are acquired together. `costs` gives the cost of a
        group by its name, or by its columns, whose costs are then summed. Training assigns each
        column the cost of its entire group.
    steps : int or sequence of int, default=None
        The number of acquisition steps, T, or several values to train. None means 1, 2, 3, 4, 6, 8
        and 12, each limited to the number of features.
    cell : {"gru", "tanh", "lstm"}, default="gru"
        The recurrent cell of the aggregation layer.
    recurrence : {"semi", "full", "none"}, default="semi"
        The weights that the steps share. "semi" shares the aggregation layer and has one
        acquisition layer per step, "full" shares both layers, and "none" shares neither.
    latent : int, default=50
        The size of the hidden state, p.
    lams : sequence of float, default=None
        The final values of the cost penalty, lambda in Eq. 5.6, for costs scaled to a mean of 1.
        None means 0 and, if the costs are unequal, 5 values in geometric progression from 0.03 /
        n_features to 2 / n_features.
    burn_in : float, default=0.05
        The fraction of the updates, at the start, in which lambda is 0.
    ramp : float, default=0.65
        The fraction of the updates, after the burn-in, over which lambda rises linearly to its
        final value. With `burn_in=0` and `ramp=0`, lambda is constant.
    learning_rates : sequence of float, default=(0.02,)
        Adam's learning rates. Each decays linearly to zero over the last 30% of the updates.
    restarts : int, default=1
        The number of random initialisations for each pair of lambda and learning rate.
    n_updates : int, default=2000
        The number of gradient updates.
    batch_size : int, default=64
        The number of rows in a mini-batch.
    n_samples : int, default=1
        The number of trajectories sampled for each row of a mini-batch: M in the thesis.
    baseline : bool, default=True
        Whether to subtract the mean error of the mini-batch's other trajectories, which lowers the
        variance of the gradient.
    n_checks : int, default=20
        The number of evenly spaced checkpoints at which each model is scored on the validation
        rows. Those on the Pareto front become members.
    snapshots : sequence of int, default=()
        Numbers of updates, from 1 to `n_updates`, after which every model is copied. The copies are
        added to `members_`, with that number in the column `snapshot`.
    standardise : bool, default=True
        Whether to standardise the numeric features. Use False for pixels or word counts, which
        share a scale of about 0 to 1.
    random_state : int, default=None
        The seed. An integer makes `fit` reproducible on one machine.
    device : str, default=None
        The training device, such as "cpu" or "cuda". None selects `THESIS_DEVICE` if it is set,
        else a GPU if one is available. Prediction runs on the CPU.

    Attributes
    ----------
    members_ : DataFrame
        Each model's last checkpoint, then the earlier ones on the Pareto front. A row has the
        hyperparameters, the checkpoint's `update`, and its validation `cost`, `relaxed_cost` and
        `accuracy`. `union_cost` is the cost of all features that any row acquired, so it equals
        `cost` for a non-adaptive model. Row 0 predicts the majority class at zero cost.
    front_ : DataFrame
        The rows of `members_` on the validation Pareto front, by increasing cost.
    budgets_ : Series
        The minimum budget that allows each model of `front_`.
    history_ : DataFrame
        The checkpoints (`update`) of each `member`, an index of `members_`, up to its own, with the
        validation `accuracy`, `cost` and `relaxed_cost` (the sum over steps and features of gate
        times cost).
    loss_ : ndarray of shape (n_models,)
        The training loss on the last mini-batch, for each combination of hyperparameters.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    costs_ : ndarray of shape (n_features,)
        The costs in column order. A group's cost is divided evenly among its columns.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The feature names. Defined only if they are all strings.

    Notes
    -----
    Departures from the thesis: every layer has a bias, and the optimiser is Adam on mini-batches.
    The schedule of lambda and the checkpoints on the front follow the authors' code,
    https://github.com/ludc/csream. Actions are sampled only in training. Prediction takes the most
    probable action, unlike Algorithm 4, so it is deterministic.

    The categorical features may have at most 5,000 categories in total.

    Examples
    --------
    Only the first of three features is informative, and the model acquires no other.

    >>> import numpy as np
    >>> from thesis_lib import MREAM
    >>> X = np.random.default_rng(0).normal(size=(400, 3))
    >>> y = X[:, 0] > 0
    >>> model = MREAM(steps=1, n_updates=200, random_state=0).fit(X, y)
    >>> result = model.acquire(X, budget=1)
    >>> result.mask.mean(axis=0)
    array([1., 0., 0.])
    >>> bool(model.score(X, y) > 0.9)
    True
    """

    method = "M-REAM"
    network_class = MultinomialNetwork

    def _get_default_steps(self, feature_count: int) -> list[int]:
        return sorted({min(step_count, feature_count) for step_count in MREAM_DEFAULT_STEPS})

    def _get_default_lams(self, costs: np.ndarray) -> np.ndarray:
        if not np.ptp(costs):  # with equal costs the cost term is constant, so lambda has no effect
            return np.zeros(1)
        return np.r_[0, np.geomspace(MREAM_MIN_LAM, MREAM_MAX_LAM, MREAM_LAM_COUNT) / len(costs)]
