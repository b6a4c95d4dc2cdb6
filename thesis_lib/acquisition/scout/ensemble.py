"""Scout's fitted ensemble of a planner and a predictor, and the fit that builds it."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...training.devices import select_device
from ..aggregation import find_first_copies
from ..problem import Problem
from ..storage import register_kind
from ..targets import ClassTargetEncoder
from ..tariff import CostModel
from .distillation import SoftLabelledRows, augment_rows, estimate_strength, fit_teacher
from .encoding import MAX_VALUE_BINS, PiecewiseLinearEncoder
from .mixture import PrototypeMixture
from .network import ScoutNetwork, build_input_basis
from .objectives import DecisionLoss, NormalisedCosts
from .planning import RISK_WEIGHT, train_planner
from .preselection import preselect_features
from .training import (
    PREDICTOR_BATCH_SIZE,
    NetworkRows,
    TrainingContext,
    move_fields,
    train_predictor,
)

MAX_SCOUT_TRAINING_ROWS = 100_000
REGRESSION_CLASS_COUNT = 12  # discrete values that represent a regression target
TARGET_VALUE_JITTER = 1e-6  # makes those values strictly increasing

ROWS_PER_PROTOTYPE = 5
PROTOTYPE_LIMIT_BOUNDS = (4000, 10_000)  # on the `max_prototypes` that ROWS_PER_PROTOTYPE gives
# The mixture is overconfident. It therefore selects features as if its most probable class had at
# most this probability, which favours those that test that class against the alternatives.
MAX_PLANNING_PROBABILITY = 0.6
# For each planner, the initial weights of `ScoutEnsemble.compute_stacking_inputs`.
INITIAL_STACKING_WEIGHTS = {"network": (0.3, 0.7, 0.0, 0.0), "mixture": (0.7, 0.3, 0.0, 0.0)}
NETWORK_ONLY_STACKING_WEIGHTS = (1.0, 0.0, 0.0, 0.0)
# For each planner, that of `TrainingContext.sample_masks`. Of a wide table, a row acquires little.
MASK_DENSITY_EXPONENTS = {"network": 1.5, "mixture": 2}

AUGMENTED_ROW_COUNT = 40_000  # a table with this many rows is not augmented
MAX_SAMPLE_COUNT = 80_000  # augmented rows
EPOCHS_PER_AUGMENTED_ROW = 4

# The default sizes are interpolated in the logarithm of the label count, which is the number of
# distinct rows times the square root of the number of classes.
LABEL_COUNTS = (100, 1000, 4000, 15_000, 80_000, 160_000)
PREDICTOR_WIDTHS = (64, 96, 128, 192, 192, 256)
PREDICTOR_UPDATES = (300, 900, 2000, 3000, 4500, 12_000)
PLANNER_WIDTHS = (48, 48, 48, 64, 160, 160)
PLANNER_UPDATES = (200, 500, 900, 1500, 4500, 12_000)
WIDTH_MULTIPLE = 16
MIXTURE_PLANNER_HIDDEN = 256
MIXTURE_PLANNER_UPDATES = (300, 700, 1200, 2000, 3500, 4000)  # of its predictor, with no teacher


class NetworkSizes(NamedTuple):
    """The width and the number of updates of each network."""

    predictor_hidden: int
    predictor_updates: int
    planner_hidden: int
    planner_updates: int


@register_kind("Scout experts")
@dataclass(frozen=True, kw_only=True)
class ScoutEnsemble:
    """The fitted state that all the policies of one Scout model share.

    `network` runs at every step, and `second_model` joins it in the prediction. Under the network
    planner they are the planner and `predictor`. Under the mixture planner they are a predictor and
    `mixture`. A saved model may also pair the network planner with a mixture.
    """

    feature_indices: Tensor  # (n_features,) the preselected columns of the table
    encoder: PiecewiseLinearEncoder
    network: ScoutNetwork
    mixture: PrototypeMixture | None
    planner: str  # "network" or "mixture": the component that selects the features
    decision_loss: DecisionLoss
    cost_model: CostModel
    normalised_costs: NormalisedCosts
    stacking_weights: Tensor  # (4,) for the last axis of `compute_stacking_inputs`
    max_planning_probability: float = 1.0  # see MAX_PLANNING_PROBABILITY; 1 means no limit
    predictor: ScoutNetwork | None = None
    risk_weight: float = 0.0  # see `compute_ranking_gains`
    # Without zero-cost features all rows start in one state, so no threshold can select among them.
    forces_first_acquisition: bool = True
    first_feature: int | None = None  # see `PlannerTrainer.select_first_feature`

    @property
    def second_model(self) -> ScoutNetwork | PrototypeMixture:
        """The model whose prediction is stacked with that of `network`."""
        model = self.predictor or self.mixture
        assert model is not None
        return model

    @property
    def free_step_count(self) -> int:
        """1 if an episode starts with a step that acquires zero-cost features, and otherwise 0."""
        return int(self.normalised_costs.free_mask.any())

    def compute_stacking_inputs(
        self, network_log_probs: Tensor, second_sums: Tensor, observed_mask: Tensor
    ) -> Tensor:
        """Return the inputs (n_rows, n_classes, 4) that `stacking_weights` combine.

        They are the log-probabilities of `network` and of `second_model`, and then both multiplied
        by the fraction of features observed. `second_sums` are sums of the latter's embeddings.
        """
        second_log_probs = self.second_model.predict_log_probs(second_sums)
        log_probs = torch.stack([network_log_probs, second_log_probs], dim=2)
        return torch.cat([log_probs, log_probs * observed_mask.mean(dim=1)[:, None, None]], dim=2)

    def predict_scores(self, stacking_inputs: Tensor) -> Tensor:
        """Return class probabilities (..., n_classes), or regression predictions (..., 1)."""
        probabilities = (stacking_inputs @ self.stacking_weights).softmax(dim=-1)
        target_values = self.decision_loss.target_values
        return probabilities if target_values is None else probabilities @ target_values[:, None]


def build_soft_labels(
    problem: Problem, *, is_log_loss: bool = False
) -> tuple[DecisionLoss, Tensor, Tensor]:
    """Return the decision loss, and the training and validation labels, each (n_rows, n_classes).

    For regression the classes are quantiles of the target, and a row's label is divided between the
    two nearest.
    """
    target_encoder = problem.target_encoder
    targets = (problem.y, problem.y_val)
    if isinstance(target_encoder, ClassTargetEncoder):
        regrets = None
        if target_encoder.error_costs is not None:
            regrets = torch.tensor(target_encoder.compute_regrets()).float()
        decision_loss = DecisionLoss(regrets=regrets, target_values=None, is_log_loss=is_log_loss)
        labels = [target_encoder.encode_scores(y) for y in targets]
    else:
        levels = np.linspace(0, 1, REGRESSION_CLASS_COUNT)
        values = np.quantile(np.unique(problem.y), levels) + TARGET_VALUE_JITTER * levels
        decision_loss = DecisionLoss(regrets=None, target_values=torch.tensor(values).float())
        indicators = np.eye(REGRESSION_CLASS_COUNT)
        labels = [
            np.stack([np.interp(y, values, indicator) for indicator in indicators], axis=1)
            for y in targets
        ]
    return decision_loss, torch.tensor(labels[0]).float(), torch.tensor(labels[1]).float()


def fit_ensemble(
    problem: Problem,
    *,
    decision_loss: DecisionLoss,
    labels: Tensor,
    x_val: np.ndarray,
    labels_val: Tensor,
    planner: str,
    hidden: int | None,
    n_updates: int | None,
    without: Collection[str],
    device: str | None,
) -> tuple[ScoutEnsemble, list[float]]:
    """Fit an uncalibrated ensemble to `problem.x` and soft `labels` (n_rows, n_classes).

    `x_val` and `labels_val` select the teacher's weights, the checkpoint and the look-ahead. The
    last five arguments are Scout's parameters. Also return the last training loss of each network.
    """
    generator = torch.Generator().manual_seed(problem.seed)
    row_indices = torch.randperm(len(labels), generator=generator)[:MAX_SCOUT_TRAINING_ROWS].numpy()
    row_count = len(row_indices)
    x = problem.x[row_indices]
    labels = labels[row_indices]
    feature_indices = preselect_features(x, labels.argmax(dim=1).numpy(), problem.c)
    x = x[:, feature_indices]
    # An imputed value is a copy of another row's. It must not count as a distinct row, or a stored
    # statistic could describe a single one.
    recorded_x = x
    if problem.is_imputed is not None:
        recorded_x = np.where(problem.is_imputed[np.ix_(row_indices, feature_indices)], np.nan, x)
    encoder = PiecewiseLinearEncoder.fit(
        recorded_x,
        is_categorical=np.isin(feature_indices, list(problem.columns.categories)),
        max_value_bins=2 if "marks" in without else MAX_VALUE_BINS,
    )
    train = SoftLabelledRows(encoder.transform_rows(x), labels)
    validation = SoftLabelledRows(encoder.transform_rows(x_val[:, feature_indices]), labels_val)
    first_copies = find_first_copies(np.c_[recorded_x, labels])
    distinct_row_count = len(np.unique(first_copies))
    del x, recorded_x  # lowers the peak memory use on a large table
    sizes = select_sizes(distinct_row_count, labels.shape[1], planner, hidden, n_updates)

    mixture = None
    if planner == "mixture":
        max_prototypes = int(np.clip(row_count // ROWS_PER_PROTOTYPE, *PROTOTYPE_LIMIT_BOUNDS))
        mixture = PrototypeMixture.fit(
            encoder, train.positions[first_copies], labels, max_prototypes
        )
    elif "copies" not in without and distinct_row_count < AUGMENTED_ROW_COUNT:
        teacher = None if "teacher" in without else fit_teacher(train, validation, problem.seed)
        usable_count = sizes.predictor_updates * PREDICTOR_BATCH_SIZE // EPOCHS_PER_AUGMENTED_ROW
        train = augment_rows(
            encoder,
            train,
            teacher,
            sample_count=max(row_count, min(MAX_SAMPLE_COUNT, usable_count)),
            distinct_row_count=distinct_row_count,
            strength=estimate_strength(teacher, validation),
            is_regression=decision_loss.target_values is not None,
            generator=generator,
        )

    costs = NormalisedCosts.from_cost_model(problem.cost_model, torch.tensor(feature_indices))
    torch_device = select_device(device)
    context = TrainingContext(
        encoder=encoder,
        basis=build_input_basis(encoder).to(torch_device),
        train=NetworkRows.from_positions(encoder, train, torch_device),
        validation=NetworkRows.from_positions(encoder, validation, torch_device),
        costs=move_fields(costs, torch_device),
        decision_loss=move_fields(decision_loss, torch_device),
        generator=generator,
    )
    predictor, predictor_loss = train_predictor(
        context,
        hidden=sizes.predictor_hidden,
        n_updates=sizes.predictor_updates,
        density_exponent=MASK_DENSITY_EXPONENTS[planner],
    )
    network = predictor
    first_feature = None
    losses = [predictor_loss]
    if planner == "network":
        network, first_feature, planner_loss = train_planner(
            context,
            predictor=predictor,
            hidden=sizes.planner_hidden,
            n_updates=sizes.planner_updates,
            allows_lookahead="look-ahead" not in without,
        )
        losses.append(planner_loss)
    stacking_weights = INITIAL_STACKING_WEIGHTS[planner]
    if mixture and "mixture" in without:
        stacking_weights = NETWORK_ONLY_STACKING_WEIGHTS
    ensemble = ScoutEnsemble(
        feature_indices=torch.tensor(feature_indices),
        encoder=encoder,
        network=context.export_network(network),
        predictor=None if mixture else context.export_network(predictor),
        mixture=mixture,
        planner=planner,
        decision_loss=decision_loss,
        cost_model=problem.cost_model,
        normalised_costs=costs,
        stacking_weights=torch.tensor(stacking_weights),
        max_planning_probability=MAX_PLANNING_PROBABILITY,
        risk_weight=RISK_WEIGHT,
        forces_first_acquisition=not costs.free_mask.any(),
        first_feature=first_feature,
    )
    return ensemble, losses


def select_sizes(
    distinct_row_count: int,
    class_count: int,
    planner: str,
    hidden: int | None,
    n_updates: int | None,
) -> NetworkSizes:
    """Return the sizes for a table. `hidden` and `n_updates` apply to each network, unless None."""
    log_label_count = np.log(distinct_row_count * class_count**0.5)

    def interpolate_size(sizes: tuple[int, ...], multiple: int = 1) -> int:
        return multiple * round(np.interp(log_label_count, np.log(LABEL_COUNTS), sizes) / multiple)

    predictor_hidden = interpolate_size(PREDICTOR_WIDTHS, WIDTH_MULTIPLE)
    predictor_updates = interpolate_size(PREDICTOR_UPDATES)
    if planner == "mixture":
        predictor_hidden = MIXTURE_PLANNER_HIDDEN
        predictor_updates = interpolate_size(MIXTURE_PLANNER_UPDATES)
    return NetworkSizes(
        predictor_hidden=hidden or predictor_hidden,
        predictor_updates=n_updates or predictor_updates,
        planner_hidden=hidden or interpolate_size(PLANNER_WIDTHS, WIDTH_MULTIPLE),
        planner_updates=n_updates or interpolate_size(PLANNER_UPDATES),
    )
