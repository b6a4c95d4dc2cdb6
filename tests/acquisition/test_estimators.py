"""scikit-learn's estimator checks, on models that are just large enough to pass them."""

import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

from thesis_lib import BREAM, DWSM, MREAM, RADIN, GreedyMiser, RADINRegressor, Scout, ScoutRegressor

RECURRENT_PARAMS = {
    "latent": 4,
    "n_updates": 30,
    "n_checks": 1,
    "lams": (0,),
    "learning_rates": (0.1,),
    "batch_size": 32,
    "random_state": 0,
}
SCOUT_PARAMS = {"hidden": 8, "n_updates": 5, "without": ("copies",), "random_state": 0}
# scikit-learn omits the checks of multiple outputs, which no model supports.
INAPPLICABLE_CHECKS = {
    "check_array_api_input": "inputs must be NumPy, pandas or SciPy objects",
    "check_sample_weight_equivalence_on_dense_data": "the random split depends on the row count",
    "check_sample_weight_equivalence_on_sparse_data": "the random split depends on the row count",
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning", "ignore:invalid value")
@pytest.mark.parametrize(
    "model",
    [
        RADIN(steps=1, **RECURRENT_PARAMS),
        RADINRegressor(steps=1, **RECURRENT_PARAMS),
        BREAM(steps=1, **RECURRENT_PARAMS),
        MREAM(steps=2, **RECURRENT_PARAMS),
        DWSM(lams=(0.001,), n_states=100, n_iterations=3, n_updates=15, random_state=0),
        GreedyMiser(lams=(0,), depths=(2,), rounds=(5,), random_state=0),
        Scout(**SCOUT_PARAMS | {"n_updates": 30}),
        ScoutRegressor(**SCOUT_PARAMS | {"hidden": 32, "n_updates": 60}),
    ],
    ids=lambda model: type(model).__name__,
)
def test_model_passes_estimator_checks(model):
    results = check_estimator(model, on_fail=None)
    failures = {
        result["check_name"]: result["exception"]
        for result in results
        if result["status"] != "passed"
    }
    assert len(results) > 40
    if isinstance(model, ScoutRegressor):
        # Its tolerance, 1e-7, is below float32 rounding. The next test has a wider one.
        failures.pop("check_methods_subset_invariance", None)
    assert failures.keys() <= INAPPLICABLE_CHECKS.keys(), failures


def test_scout_regressor_predicts_single_rows_like_batch():
    X = np.random.default_rng(0).normal(size=(200, 3))
    model = ScoutRegressor(**SCOUT_PARAMS | {"hidden": 32, "n_updates": 60}).fit(X, X[:, 0])
    expected = model.predict(X[:20])
    assert expected.std() > 0.5
    np.testing.assert_allclose([model.predict([row])[0] for row in X[:20]], expected, atol=1e-5)
