"""RADIN, the Recurrent ADaptive AcquisitIon Network (section 4.2.3)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from torch import Tensor
from torch.nn import functional

from ...training.optimiser import Weights
from ..base import Classifier, Regressor
from ..storage import register_kind
from ..tariff import Costs, Groups
from .data import RecurrentTrainingData
from .estimator import PenalisedLoss, RecurrentModel
from .layers import RecurrentLayers
from .network import RecurrentNetwork, compute_relaxed_cost

# The default `lams` are a geometric sequence, divided by the number of features.
RADIN_MIN_LAM = 0.3
RADIN_MAX_LAM = 300  # large, because gates shrink towards zero long before they close
RADIN_LAM_COUNT = 14


class GateFunction(NamedTuple):
    """The function h of section 4.2.3."""

    activation: Callable[[Tensor], Tensor]
    initial_bias: float  # the logit at which `activation` returns 1/2


GATE_FUNCTIONS = {
    # hardsigmoid(logit) = clip(logit / 6 + 1 / 2, 0, 1)
    "hard_logistic": GateFunction(functional.hardsigmoid, initial_bias=0.0),
    "relu": GateFunction(functional.relu, initial_bias=0.5),
}


@register_kind("RADIN network")
@dataclass(frozen=True)
class RadinNetwork(RecurrentNetwork):
    """The recurrent network with continuous gates."""

    gate_name: str  # a key of GATE_FUNCTIONS

    def apply_gate(self, logits: Tensor) -> Tensor:
        return GATE_FUNCTIONS[self.gate_name].activation(logits)

    def compute_loss(
        self, weights: Weights, inputs: Tensor, targets: Tensor, costs: Tensor, lam: Tensor
    ) -> Tensor:
        """Return Eq. 4.4 for each model: the squared error plus `lam` times the relaxed cost.

        The shapes are `inputs` (inputs, rows), `targets` (classes, rows), `costs` (features,) and
        `lam` (models,). `targets` is one-hot, or holds a single regression target.
        """
        scores, step_gates = self.forward(weights, inputs)
        # Eq. 4.4 is for one example. The mean keeps `lam` independent of the batch size.
        squared_error = (scores - targets).square().sum(dim=(1, 2)) / targets.shape[1]
        return squared_error + lam * compute_relaxed_cost(step_gates, costs)


class _BaseRADIN(RecurrentModel):
    """The parameters and loss that the classifier and the regressor share."""

    method = "RADIN"
    # With a larger z_0, an Adam step moves the first logits so far that hard logistic gates
    # saturate at 1 during the burn-in, and never close. The authors' code uses z_0 = 0.
    initial_state_scale = 0.3
    parameter_choices: ClassVar = RecurrentModel.parameter_choices | {"gate": GATE_FUNCTIONS}
    probe_settings: ClassVar[dict[str, Any]] = {
        "latent": 8,
        "lams": None,
        "learning_rates": (0.1, 0.01),
        "restarts": 1,
        "n_updates": 20,
        "batch_size": 50,
        "n_checks": 2,
        "snapshots": (),
    }

    def __init__(
        self,
        *,
        costs: Costs = None,
        budget: float | None = None,
        groups: Groups = None,
        steps: int = 3,
        cell: str = "gru",
        recurrence: str = "semi",
        gate: str = "hard_logistic",
        latent: int = 50,
        lams: Sequence[float] | None = None,
        burn_in: float = 0.05,
        ramp: float = 0.65,
        learning_rates: Sequence[float] = (0.01,),
        restarts: int = 1,
        n_updates: int = 2000,
        batch_size: int = 64,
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
        self.gate = gate
        self.latent = latent
        self.lams = lams
        self.burn_in = burn_in
        self.ramp = ramp
        self.learning_rates = learning_rates
        self.restarts = restarts
        self.n_updates = n_updates
        self.batch_size = batch_size
        self.n_checks = n_checks
        self.snapshots = snapshots
        self.standardise = standardise
        self.random_state = random_state
        self.device = device

    def _create_network(
        self, layers: RecurrentLayers, feature_indices: Tensor | None
    ) -> RadinNetwork:
        return RadinNetwork(layers, feature_indices, gate_name=self.gate)

    def _build_loss(
        self, data: RecurrentTrainingData[RadinNetwork], seed: int
    ) -> tuple[PenalisedLoss, Tensor]:
        def compute_loss(cost_penalties: Tensor, weights: Weights, row_indices: Tensor) -> Tensor:
            inputs, targets = data.get_batch(row_indices)
            return data.network.compute_loss(
                weights, inputs, targets, costs=data.costs, lam=cost_penalties
            )

        return compute_loss, data.batch_indices

    def _get_default_lams(self, costs: np.ndarray) -> np.ndarray:
        return np.geomspace(RADIN_MIN_LAM, RADIN_MAX_LAM, RADIN_LAM_COUNT) / len(costs)

    def _get_initial_gate_bias(self) -> float:
        return GATE_FUNCTIONS[self.gate].initial_bias


@register_kind("RADIN")
class RADIN(Classifier, _BaseRADIN):
    """Classifier that acquires blocks of features through continuous gates (chapter 4).

    RADIN is a recurrent network. At each of `steps` steps it computes a gate for every feature from
    the values acquired so far, and acquires the features whose gate is positive. It is trained by
    gradient descent on the squared error plus lambda times the relaxed cost, which is the sum over
    steps and features of gate times cost (Eq. 4.4).

    `fit` trains one model for each combination of `lams`, `learning_rates` and `restarts`. A budget
    then selects one of them.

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
    steps : int, default=3
        The number of acquisition steps, T.
    cell : {"gru", "tanh", "lstm"}, default="gru"
        The recurrent cell of the aggregation layer.
    recurrence : {"semi", "full", "none"}, default="semi"
        The weights that the steps share. "semi" shares the aggregation layer and has one
        acquisition layer per step, "full" shares both layers, and "none" shares neither.
    gate : {"hard_logistic", "relu"}, default="hard_logistic"
        The function h that maps logits to gates.
    latent : int, default=50
        The size of the hidden state, p.
    lams : sequence of float, default=None
        The final values of the cost penalty, lambda in Eq. 4.4, for costs scaled to a mean of 1.
        None means 14 values in geometric progression from 0.3 / n_features to 300 / n_features.
    burn_in : float, default=0.05
        The fraction of the updates, at the start, in which lambda is 0.
    ramp : float, default=0.65
        The fraction of the updates, after the burn-in, over which lambda rises linearly to its
        final value. With `burn_in=0` and `ramp=0`, lambda is constant.
    learning_rates : sequence of float, default=(0.01,)
        Adam's learning rates. Each decays linearly to zero over the last 30% of the updates.
    restarts : int, default=1
        The number of random initialisations for each pair of lambda and learning rate.
    n_updates : int, default=2000
        The number of gradient updates.
    batch_size : int, default=64
        The number of rows in a mini-batch.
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
    https://github.com/ludc/csream.

    The categorical features may have at most 5,000 categories in total.

    Examples
    --------
    Only the first of three features is informative, and the model acquires no other.

    >>> import numpy as np
    >>> from thesis_lib import RADIN
    >>> X = np.random.default_rng(0).normal(size=(400, 3))
    >>> y = X[:, 0] > 0
    >>> model = RADIN(steps=1, lams=[0.3], n_updates=400, random_state=0).fit(X, y)
    >>> result = model.acquire(X, budget=1)
    >>> result.mask.mean(axis=0)
    array([1., 0., 0.])
    >>> bool(model.score(X, y) > 0.9)
    True
    """


@register_kind("RADIN regressor")
class RADINRegressor(Regressor, _BaseRADIN):
    """Regressor that acquires blocks of features through continuous gates (chapter 4).

    This is `RADIN` with a single output (footnote 4 of chapter 4). It minimises the squared error
    on the standardised target plus lambda times the relaxed cost, which is the sum over steps and
    features of gate times cost (Eq. 4.4). It has no `predict_proba`, and reports `r2` where `RADIN`
    reports `accuracy`.

    `fit` trains one model for each combination of `lams`, `learning_rates` and `restarts`. A budget
    then selects one of them.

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
    steps : int, default=3
        The number of acquisition steps, T.
    cell : {"gru", "tanh", "lstm"}, default="gru"
        The recurrent cell of the aggregation layer.
    recurrence : {"semi", "full", "none"}, default="semi"
        The weights that the steps share. "semi" shares the aggregation layer and has one
        acquisition layer per step, "full" shares both layers, and "none" shares neither.
    gate : {"hard_logistic", "relu"}, default="hard_logistic"
        The function h that maps logits to gates.
    latent : int, default=50
        The size of the hidden state, p.
    lams : sequence of float, default=None
        The final values of the cost penalty, lambda in Eq. 4.4, for costs scaled to a mean of 1.
        None means 14 values in geometric progression from 0.3 / n_features to 300 / n_features.
    burn_in : float, default=0.05
        The fraction of the updates, at the start, in which lambda is 0.
    ramp : float, default=0.65
        The fraction of the updates, after the burn-in, over which lambda rises linearly to its
        final value. With `burn_in=0` and `ramp=0`, lambda is constant.
    learning_rates : sequence of float, default=(0.01,)
        Adam's learning rates. Each decays linearly to zero over the last 30% of the updates.
    restarts : int, default=1
        The number of random initialisations for each pair of lambda and learning rate.
    n_updates : int, default=2000
        The number of gradient updates.
    batch_size : int, default=64
        The number of rows in a mini-batch.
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
        `r2`. `union_cost` is the cost of all features that any row acquired, so it equals `cost`
        for a non-adaptive model. Row 0 predicts the training mean at zero cost.
    front_ : DataFrame
        The rows of `members_` on the validation Pareto front, by increasing cost.
    budgets_ : Series
        The minimum budget that allows each model of `front_`.
    history_ : DataFrame
        The checkpoints (`update`) of each `member`, an index of `members_`, up to its own, with the
        validation `r2`, `cost` and `relaxed_cost` (the sum over steps and features of gate times
        cost).
    loss_ : ndarray of shape (n_models,)
        The training loss on the last mini-batch, for each combination of hyperparameters.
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
    https://github.com/ludc/csream.

    The categorical features may have at most 5,000 categories in total.

    Examples
    --------
    Only the first of three features is informative, and the model acquires no other.

    >>> import numpy as np
    >>> from thesis_lib import RADINRegressor
    >>> X = np.random.default_rng(0).normal(size=(400, 3))
    >>> y = 2 * X[:, 0]
    >>> model = RADINRegressor(steps=1, lams=[0.3], n_updates=400, random_state=0).fit(X, y)
    >>> result = model.acquire(X, budget=1)
    >>> result.mask.mean(axis=0)
    array([1., 0., 0.])
    >>> bool(model.score(X, y) > 0.9)
    True
    """
