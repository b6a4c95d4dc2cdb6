"""The `Scout` and `ScoutRegressor` estimators. All policies of a fit share one ensemble."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from ...utils.validation import check_counts
from ..aggregation import MIN_GROUP_SIZE
from ..base import AcquisitionModel, Classifier, Member, Problem, Regressor
from ..episodes import Outcome, Policy, run_policy
from ..scoring import PROBABILITY_SCORING_NAMES
from ..storage import register_kind
from ..targets import ClassTargetEncoder
from ..tariff import CostModel, Costs, Groups
from .calibration import AcquisitionTrace
from .ensemble import build_soft_labels, fit_ensemble
from .policy import FIRST_GAIN_RATE, ScoutPolicy

# The valid entries of `without`.
ABLATION_COMPONENTS = ("look-ahead", "marks", "copies", "teacher", "mixture")
MAX_NETWORK_PLANNER_FEATURES = 64  # with more features, the default planner is the mixture

MAX_SELECTION_ROWS = 4000  # validation rows that select the teacher, checkpoint and look-ahead
MAX_CALIBRATION_ROWS = 2000  # of those, the rows that set thresholds and stacking weights
CALIBRATION_THRESHOLD_STRIDE = 4  # stacking weights are fitted on a subsample of the thresholds
SINGLE_STEP_THRESHOLD = FIRST_GAIN_RATE / 10  # passed only by a forced first acquisition
# The mixture planner is slow, so it stops a row whose prediction is practically certain.
MIN_MIXTURE_THRESHOLD = 1e-6
FREE_FEATURES_MEMBER = 1  # the index of the infinite threshold, which admits no costly feature
COST_LIMIT_COUNT = 5
MIN_COST_LIMIT_RATIO = 1.2  # of the first acquisition's cost to the lowest cost, to add limits


class BaseScout(AcquisitionModel):
    """The implementation that `Scout` and `ScoutRegressor` share."""

    method = "Scout"
    mixes_members = True
    min_row_count = MIN_GROUP_SIZE
    probe_settings: ClassVar[dict[str, Any]] = {"n_updates": 3, "hidden": 8}

    def __init__(
        self,
        *,
        costs: Costs = None,
        budget: float | None = None,
        groups: Groups = None,
        shared: Groups = None,
        planner: str | None = None,
        hidden: int | None = None,
        n_updates: int | None = None,
        without: Sequence[str] = (),
        standardise: bool = True,
        random_state: int | None = None,
        device: str | None = None,
    ) -> None:
        self.costs = costs
        self.budget = budget
        self.groups = groups
        self.shared = shared
        self.planner = planner
        self.hidden = hidden
        self.n_updates = n_updates
        self.without = without
        self.standardise = standardise
        self.random_state = random_state
        self.device = device

    def resolve_defaults(self, c: np.ndarray) -> dict[str, Any]:
        """Return the effective `planner`, given the feature costs `c`."""
        default_planner = "network" if len(c) <= MAX_NETWORK_PLANNER_FEATURES else "mixture"
        return {"planner": self.planner or default_planner}

    def _check_parameters(self) -> None:
        counts = {"hidden": self.hidden, "n_updates": self.n_updates}
        check_counts(**{name: count for name, count in counts.items() if count is not None})
        if self.planner not in (None, "network", "mixture"):
            raise ValueError(f"planner must be 'network', 'mixture' or None, got {self.planner!r}.")
        if np.ndim(self.without) != 1 or not set(self.without) <= set(ABLATION_COMPONENTS):
            raise ValueError(
                f"without must be a sequence of names from {ABLATION_COMPONENTS}, "
                f"got {self.without!r}."
            )

    def _fit_members(self, problem: Problem) -> None:
        """Fit on one thread, unless the planner is the mixture, whose products are large.

        The threads of a small product wait for each other, many times longer if a core is busy.
        """
        is_narrow = self.resolve_defaults(problem.c)["planner"] == "network"
        torch.get_num_threads()  # initialises PyTorch's thread pool, which would reset the limit
        with threadpool_limits(limits=1 if is_narrow else None):
            super()._fit_members(problem)

    def _train(self, problem: Problem) -> Iterator[Member]:
        self._check_parameters()
        decision_loss, labels, labels_val = build_soft_labels(
            problem, is_log_loss=self.scoring in PROBABILITY_SCORING_NAMES
        )
        labelled_rows = np.flatnonzero(labels_val.any(dim=1))  # excludes classes unseen in training
        rng = np.random.default_rng(problem.seed)
        selection_rows = rng.permutation(labelled_rows)[:MAX_SELECTION_ROWS]
        x_val = problem.x_val[selection_rows]
        labels_val = labels_val[selection_rows]
        ensemble, self.loss_ = fit_ensemble(
            problem,
            decision_loss=decision_loss,
            labels=labels,
            x_val=x_val,
            labels_val=labels_val,
            hidden=self.hidden,
            n_updates=self.n_updates,
            without=self.without,
            device=self.device,
            **self.resolve_defaults(problem.c),
        )

        x_val = x_val[:MAX_CALIBRATION_ROWS]
        labels_val = labels_val[:MAX_CALIBRATION_ROWS]
        min_threshold = 0 if ensemble.planner == "network" else MIN_MIXTURE_THRESHOLD
        trace = AcquisitionTrace.from_policy(ScoutPolicy(ensemble, min_threshold), x_val)
        thresholds = [*trace.select_thresholds(), min_threshold]
        sample_size = min(problem.validation_sample_size, len(x_val))
        if ensemble.forces_first_acquisition:
            thresholds.insert(0, SINGLE_STEP_THRESHOLD)
        elif not trace.has_significant_gain(labels_val, sample_size):
            thresholds = []  # one of them would acquire noise, and win on validation by chance
        calibration_thresholds = thresholds[::-CALIBRATION_THRESHOLD_STRIDE] or [np.inf]
        ensemble = trace.calibrate_ensemble(calibration_thresholds, labels_val)
        for threshold in [np.inf, *thresholds]:
            yield {"threshold": threshold, "cap": np.inf}, ScoutPolicy(ensemble, threshold)
        for max_cost in _select_cost_limits(trace):
            for threshold in (SINGLE_STEP_THRESHOLD, min_threshold):
                policy = ScoutPolicy(ensemble, threshold, max_cost)
                yield {"threshold": threshold, "cap": max_cost}, policy

    def _run_policies(
        self, policies: Sequence[Policy], codes: np.ndarray, cost_model: CostModel
    ) -> Iterator[Outcome]:
        """Yield each policy's outcome. Those without a cost limit are read from one trace."""
        traceable_policies = {
            index: policy
            for index, policy in enumerate(policies)
            if isinstance(policy, ScoutPolicy) and policy.max_cost == np.inf
        }
        if traceable_policies:
            longest_policy = min(traceable_policies.values(), key=lambda policy: policy.threshold)
            trace = AcquisitionTrace.from_policy(longest_policy, codes)
        for index, policy in enumerate(policies):
            if index in traceable_policies:
                yield trace.compute_outcome(traceable_policies[index].threshold)
            else:
                yield run_policy(policy, codes, cost_model)

    def _get_scores_under_limit(self, max_cost: float) -> np.ndarray:
        """Return the unlimited validation scores.

        A row that reaches `max_cost` predicts from the features that it has acquired, so the
        ranking of the policies is assumed not to change.
        """
        return self._validation_scores

    def _get_policy(self, member: int, max_cost: float | None) -> Policy:
        policy = self.policies_[member]
        if isinstance(policy, ScoutPolicy) and max_cost is not None:
            policy = replace(policy, max_cost=min(policy.max_cost, max_cost))
        return policy

    def _get_case_member(self, member: int, *, has_observed_values: bool) -> int:
        """Replace the constant member, which would ignore the observed values."""
        return FREE_FEATURES_MEMBER if has_observed_values and not member else member

    def _get_interpolating_members(self) -> list[int]:
        """Return the members without a cost limit, which differ only in their threshold."""
        return np.flatnonzero(self.members_["cap"] == np.inf).tolist()

    def follow(
        self, X: Any, budget: float | None = None, max_cost: float | None = None
    ) -> pd.DataFrame:
        """Return a step-by-step trace of what `acquire` does for each row of `X`.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix of shape (n_rows, n_features)
            The rows to trace. A DataFrame's columns are matched by name.
        budget : float, default=None
            Upper bound on the mean cost per row. None uses the constructor's `budget`.
        max_cost : float, default=None
            Upper bound on the cost of each row. None means no limit.

        Returns
        -------
        trace : DataFrame
            One record for each row of `X` and each step, with these columns:

            - ``row``: the position of the row in `X`.
            - ``step``: the step number. Step 0 precedes every acquisition.
            - ``bought``: a list of the names of the features acquired in this step.
            - ``cost``: the cumulative cost.
            - ``prediction``: the prediction from the features acquired so far.
            - ``probabilities``: for a classifier, an array in the order of `classes_`.

        Examples
        --------
        >>> import numpy as np
        >>> import pandas as pd
        >>> from thesis_lib import Scout
        >>> X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=list("abc"))
        >>> model = Scout(hidden=16, n_updates=100, random_state=0).fit(X, X["b"] > 0)
        >>> model.follow(X[:1], max_cost=1)[["row", "step", "bought", "cost"]]
           row  step bought  cost
        0    0     0     []   0.0
        1    0     1    [b]   1.0
        """
        codes = self._encode_features(X, warns=True)
        records = []
        for member, rows in (
            self._select_mixture(budget, max_cost).partition_rows(len(codes)).items()
        ):
            positions = np.arange(len(codes))[rows]
            records += self._trace_member(member, codes[rows], positions, max_cost)
        return pd.DataFrame(sorted(records, key=lambda record: record["row"]))

    def _trace_member(
        self, member: int, codes: np.ndarray, positions: np.ndarray, max_cost: float | None
    ) -> list[dict[str, Any]]:
        """Return the records of `follow` for `codes`, which are the rows of X at `positions`."""
        policy = self._get_policy(member, max_cost)
        rule = self._get_decision_rule(member)
        target_encoder = self.target_encoder_
        step_scores = self._compute_step_scores(policy, codes)
        records = []
        for row, steps in enumerate(run_policy(policy, codes, self.cost_model_).step):
            for step in range(steps.max() + 1):
                scores = step_scores[step]
                acquired_mask = (steps > 0) & (steps <= step)
                decision = rule.decide_targets(scores[[row]])
                record = {
                    "row": positions[row],
                    "step": step,
                    "bought": self.columns_.names[acquired_mask & (steps == step)].tolist(),
                    "cost": self.cost_model_.compute_cost(acquired_mask[None])[0],
                    "prediction": target_encoder.decode_targets(decision).tolist()[0],
                }
                if isinstance(target_encoder, ClassTargetEncoder):
                    record["probabilities"] = scores[row]
                records.append(record)
        return records

    def _compute_step_scores(self, policy: Policy, codes: np.ndarray) -> list[np.ndarray]:
        """Return the scores (n_rows, n_classes) of `policy` after each step, from step 0."""
        prior_scores = run_policy(self.policies_[0], codes, self.cost_model_).scores
        if not isinstance(policy, ScoutPolicy) or not len(codes):
            return [prior_scores]
        trace = AcquisitionTrace.from_policy(policy, codes)
        step_scores = list(policy.ensemble.predict_scores(trace.stacking_inputs).numpy())
        # A trace starts after the zero-cost features, if there are any.
        return [prior_scores, *step_scores] if policy.ensemble.free_step_count else step_scores


def _select_cost_limits(trace: AcquisitionTrace) -> np.ndarray:
    """Return values of `max_cost` for budgets below the cost of the best first acquisition."""
    ensemble = trace.ensemble
    if not ensemble.forces_first_acquisition:  # thresholds then reach every budget
        return np.array([])
    first_step_cost = trace.compute_outcome(SINGLE_STEP_THRESHOLD).cost.mean()
    first_costs = ensemble.cost_model.compute_first_costs()[ensemble.feature_indices.numpy()]
    nonzero_costs = first_costs[ensemble.normalised_costs.free_mask[0].numpy() == 0]
    if not len(nonzero_costs) or first_step_cost < MIN_COST_LIMIT_RATIO * nonzero_costs.min():
        return np.array([])
    return np.geomspace(nonzero_costs.min(), first_step_cost, COST_LIMIT_COUNT, endpoint=False)


@register_kind("Scout")
class Scout(Classifier, BaseScout):
    """Classify with greedy, per-row feature acquisition, for every budget from a single fit.

    Each row repeatedly acquires the feature with the highest expected gain, in information and in
    accuracy, per unit of cost. It stops when that feature's expected decrease in error, per unit of
    cost, is below a threshold. One predictor and one planner serve every budget: a budget only
    selects the threshold. Notebook 9.1 explains the method.

    Parameters
    ----------
    costs : mapping or sequence of float, default=None
        The cost of every feature, by column name or in column order. 0 is allowed, and the unit
        does not matter. None gives each feature a cost of 1.
    budget : float, default=None
        Upper bound on the mean cost per row. `predict` uses it, as do `acquire` and `start` if they
        are given no budget. None selects the model with the best validation score.
    groups : mapping of name to list of columns, default=None
        Features that are acquired together. `costs` gives either the cost of the group, by its
        name, or the costs of its columns, which are summed.
    shared : mapping of name to list of columns, default=None
        Features with a common overhead, whose cost is the entry of that name in `costs`. A row
        incurs it once, with the first of these features that it acquires.
    error_costs : DataFrame or array of shape (n_classes, n_classes), default=None
        The misclassification costs, with a row for each true class and a column for each predicted
        class. An array is in the order of `classes_`. Only the ratios matter. None is 0/1 loss.
    class_weight : "balanced" or mapping of class to float, default=None
        Multiplies the cost of misclassifying a row of each class. A mapping may omit classes.
    scoring : {"accuracy", "balanced_accuracy", "roc_auc", "log_loss"}, default="accuracy"
        The validation metric that ranks the members. "balanced_accuracy" implies balanced class
        weights. Under the last two, a row stops when its probabilities, and not only its predicted
        class, are unlikely to change. With several classes, ROC AUC is the one-versus-rest mean.
    min_recall : float or dict of one class to float, default=None
        The expected recall that every member must reach, for the rarest class or the one named.
        That class is predicted if its probability reaches a threshold set on the validation rows.
    planner : {"network", "mixture"}, default=None
        The component that selects features: a second, smaller network, or a mixture of prototypes.
        It also contributes to the prediction. None selects "network" for up to 64 features, and
        "mixture" for more.
    hidden : int, default=None
        The width of each network. None selects 48 to 256, by the numbers of rows and classes.
    n_updates : int, default=None
        The number of mini-batch updates of each network. None selects 200 to 12,000, likewise.
    without : sequence of str, default=()
        The components to disable, for ablation studies:

        - "look-ahead": the bonus for features that are informative only jointly.
        - "marks": the piecewise-linear encoding, which is reduced to two bins per feature.
        - "copies": augmentation with perturbed training rows, and therefore the teacher.
        - "teacher": the model that labels the augmented rows.
        - "mixture": the mixture's contribution to the prediction, if it is the planner.
    standardise : bool, default=True
        Whether to standardise numeric features. Use False for features that share a scale near 0 to
        1, such as pixels or word counts.
    random_state : int, default=None
        The seed. An integer makes a fit reproducible on one machine.
    device : str, default=None
        The PyTorch device that trains the network. None selects a GPU if there is one. Prediction
        runs on the CPU.

    Attributes
    ----------
    members_ : DataFrame
        A row for each candidate model, with its `threshold` and `cap` (its limit on a row's cost),
        and its validation `cost` and `accuracy`. `union_cost` is the cost of all features that any
        row acquired. Row 0 predicts the majority class.
    front_ : DataFrame
        The rows of `members_` on the Pareto front, in order of increasing cost.
    budgets_ : Series
        The minimum budget for each model of `front_`.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    costs_ : ndarray of shape (n_features,)
        The costs in column order. A group's cost is divided evenly among its columns.
    loss_ : list of float
        The last training loss of the predictor, then that of the planner if it is a network.

    See Also
    --------
    ScoutRegressor : The same method for a numeric target.

    Notes
    -----
    With `error_costs` or `class_weight`, `front_` minimises the mean `error_cost`, which `curve`
    also reports. `predict` then returns the class with the lowest expected error cost, which need
    not be the most probable class.

    A row acquires its zero-cost features first, then one feature or group per step, and after 32
    acquisitions several per step. Under `max_cost` it considers only the features that keep it
    within that limit. Training accounts for `groups` and `shared`.

    Training uses a random sample of at most 100,000 rows. Of more than 448 features, between 64 and
    448 are preselected: those on which the label depends most, outright or per unit of cost, by a
    G-test on quantile bins. A permutation test sets their number. The test is univariate, so in
    such a table it misses features that are informative only jointly.

    Examples
    --------
    >>> import numpy as np
    >>> from thesis_lib import Scout
    >>> X = np.random.default_rng(0).normal(size=(400, 3))
    >>> y = X[:, 1] > 0
    >>> model = Scout(costs=[2, 1, 2], hidden=16, n_updates=100, random_state=0)
    >>> result = model.fit(X[:300], y[:300]).acquire(X[300:], budget=1)
    >>> result.mask.mean(axis=0)
    array([0., 1., 0.])
    >>> bool(np.mean(result.prediction == y[300:]) > 0.9)
    True
    """

    def __init__(
        self,
        *,
        costs: Costs = None,
        budget: float | None = None,
        groups: Groups = None,
        shared: Groups = None,
        error_costs: Any = None,
        class_weight: Any = None,
        scoring: str = "accuracy",
        min_recall: Any = None,
        planner: str | None = None,
        hidden: int | None = None,
        n_updates: int | None = None,
        without: Sequence[str] = (),
        standardise: bool = True,
        random_state: int | None = None,
        device: str | None = None,
    ) -> None:
        super().__init__(
            costs=costs,
            budget=budget,
            groups=groups,
            shared=shared,
            planner=planner,
            hidden=hidden,
            n_updates=n_updates,
            without=without,
            standardise=standardise,
            random_state=random_state,
            device=device,
        )
        self.error_costs = error_costs
        self.class_weight = class_weight
        self.scoring = scoring
        self.min_recall = min_recall


@register_kind("Scout regressor")
class ScoutRegressor(Regressor, BaseScout):
    """Predict a numeric target with Scout's feature acquisition, minimising squared error.

    The target is represented by a distribution over 12 of its quantiles. A row stops when the
    expected decrease in squared error, per unit of cost, is below a threshold that the budget
    selects. Under a budget that no other policy meets, the prediction is the training mean. There
    is no `predict_proba`.

    Parameters
    ----------
    costs : mapping or sequence of float, default=None
        The cost of every feature, by column name or in column order. 0 is allowed, and the unit
        does not matter. None gives each feature a cost of 1.
    budget : float, default=None
        Upper bound on the mean cost per row. `predict` uses it, as do `acquire` and `start` if they
        are given no budget. None selects the model with the best validation score.
    groups : mapping of name to list of columns, default=None
        Features that are acquired together. `costs` gives either the cost of the group, by its
        name, or the costs of its columns, which are summed.
    shared : mapping of name to list of columns, default=None
        Features with a common overhead, whose cost is the entry of that name in `costs`. A row
        incurs it once, with the first of these features that it acquires.
    planner : {"network", "mixture"}, default=None
        The component that selects features: a second, smaller network, or a mixture of prototypes.
        It also contributes to the prediction. None selects "network" for up to 64 features, and
        "mixture" for more.
    hidden : int, default=None
        The width of each network. None selects 48 to 256, by the numbers of rows and classes.
    n_updates : int, default=None
        The number of mini-batch updates of each network. None selects 200 to 12,000, likewise.
    without : sequence of str, default=()
        The components to disable, for ablation studies:

        - "look-ahead": the bonus for features that are informative only jointly.
        - "marks": the piecewise-linear encoding, which is reduced to two bins per feature.
        - "copies": augmentation with perturbed training rows, and therefore the teacher.
        - "teacher": the model that labels the augmented rows.
        - "mixture": the mixture's contribution to the prediction, if it is the planner.
    standardise : bool, default=True
        Whether to standardise numeric features. Use False for features that share a scale near 0 to
        1, such as pixels or word counts.
    random_state : int, default=None
        The seed. An integer makes a fit reproducible on one machine.
    device : str, default=None
        The PyTorch device that trains the network. None selects a GPU if there is one. Prediction
        runs on the CPU.

    Attributes
    ----------
    members_ : DataFrame
        A row for each candidate model, with its `threshold` and `cap` (its limit on a row's cost),
        and its validation `cost` and `r2`. `union_cost` is the cost of all features that any row
        acquired. Row 0 predicts the mean.
    front_ : DataFrame
        The rows of `members_` on the Pareto front, in order of increasing cost.
    budgets_ : Series
        The minimum budget for each model of `front_`.
    costs_ : ndarray of shape (n_features,)
        The costs in column order. A group's cost is divided evenly among its columns.
    loss_ : list of float
        The last training loss of the predictor, then that of the planner if it is a network.

    See Also
    --------
    Scout : The classifier.

    Notes
    -----
    A row acquires its zero-cost features first, then one feature or group per step, and after 32
    acquisitions several per step. Under `max_cost` it considers only the features that keep it
    within that limit. Training accounts for `groups` and `shared`.

    Training uses a random sample of at most 100,000 rows. Of more than 448 features, between 64 and
    448 are preselected: those on which the label depends most, outright or per unit of cost, by a
    G-test on quantile bins. A permutation test sets their number. The test is univariate, so in
    such a table it misses features that are informative only jointly.

    Examples
    --------
    >>> import numpy as np
    >>> from thesis_lib import ScoutRegressor
    >>> X = np.random.default_rng(0).normal(size=(400, 3))
    >>> y = 10 * X[:, 1]
    >>> model = ScoutRegressor(budget=1, hidden=16, n_updates=100, random_state=0)
    >>> model.fit(X[:300], y[:300]).acquire(X[300:]).mask.mean(axis=0)
    array([0., 1., 0.])
    >>> bool(model.score(X[300:], y[300:]) > 0.8)
    True
    """
