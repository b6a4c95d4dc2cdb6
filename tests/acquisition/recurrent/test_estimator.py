"""The optimisations of the shared fit procedure leave its results unchanged."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import torch

from tests.factories import make_classification_table
from thesis_lib import BREAM, RADIN
from thesis_lib.training import loop


def fit_small_model(model_class, X, y, **params):
    """Fit a grid of 6 models, for 8 updates."""
    model = model_class(
        steps=2,
        latent=4,
        lams=(0.01, 0.03, 0.1),
        learning_rates=(0.03, 0.01),
        n_updates=8,
        n_checks=2,
        random_state=0,
        **params,
    )
    return model.fit(X, y)


def assert_models_close(actual, expected):
    pd.testing.assert_frame_equal(actual.members_, expected.members_, atol=1e-4)
    pd.testing.assert_frame_equal(actual.history_, expected.history_, atol=1e-4)
    for policy, expected_policy in zip(actual.policies_[1:], expected.policies_[1:], strict=True):
        torch.testing.assert_close(policy.weights, expected_policy.weights, atol=1e-4, rtol=0)
    np.testing.assert_allclose(actual.loss_, expected.loss_, atol=1e-4)


@pytest.mark.parametrize("model_class", [RADIN, BREAM])
def test_partitioned_training_matches_single_batch(model_class, monkeypatch):
    X, y = make_classification_table(60, 0)
    expected = fit_small_model(model_class, X, y, snapshots=(3,))
    monkeypatch.setattr(loop, "CPU_MEMORY_LIMIT_BYTES", 2**17)
    with patch.object(loop, "train_models", wraps=loop.train_models) as train_models:
        actual = fit_small_model(model_class, X, y, snapshots=(3,))
    assert_models_close(actual, expected)
    partition_sizes = [len(call.args[0]) for call in train_models.call_args_list]
    assert len(partition_sizes) > 1
    assert sum(partition_sizes) == 6
