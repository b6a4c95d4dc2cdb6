"""Reduce the records of a sweep to one score per data set, method and split."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..acquisition.protocol import METRIC_COLUMNS, interpolate_accuracy
from ..utils.validation import parse_number_grid
from .fronts import Front, iter_fronts

Levels = float | Sequence[float] | np.ndarray | None

SCORE_COLUMNS = ["score", "standard_error", "test_row_count", "block_scores"]


def check_matching_splits(
    runs: pd.DataFrame, methods: Sequence[Hashable] | None = None, *, by: str = "method"
) -> None:
    """Raise `ValueError` if two methods have different seeds on a data set that both have.

    Parameters
    ----------
    runs : DataFrame
        What `sweep` returns. It has the columns `dataset`, `seed` and `by`.
    methods : sequence, optional
        The values of the column `by` to check. The default is all of them.
    by : str, default="method"
        The column that identifies a method or a variant.

    Examples
    --------
    >>> import pandas as pd
    >>> runs = pd.DataFrame({"dataset": "pima", "method": ["A", "A", "B"], "seed": [0, 1, 0]})
    >>> check_matching_splits(runs)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    ValueError: runs must have the same seeds for each method on 'pima', got ...
    """
    _check_matching_values(_select_methods(runs, methods, by), by, column="seed")


def compute_split_scores(
    runs: pd.DataFrame,
    methods: Sequence[Hashable] | None = None,
    *,
    by: str = "method",
    levels: Levels = None,
    score: str | None = None,
    standard_error: str | None = None,
) -> pd.DataFrame:
    """Return the score of each method on each split, after checking that the splits match.

    Parameters
    ----------
    runs, by, levels, score, standard_error
        As in `compare_methods`.
    methods : sequence, optional
        The values of the column `by` to score. The default is all of them.

    Returns
    -------
    DataFrame
        The columns are `dataset`, `by`, `seed` and `score`. Three more are missing where unknown:
        the stored `standard_error`, `test_row_count`, and `block_scores`, an array (n_blocks,) of
        the score on each block of test rows.

    Examples
    --------
    >>> import pandas as pd
    >>> runs = pd.DataFrame({"val_cost": [0, 0.5], "val_accuracy": [0.5, 0.9], "seed": 0})
    >>> runs = runs.assign(test_cost=[0, 0.5], test_accuracy=[0.5, 0.9], dataset="pima", method="A")
    >>> compute_split_scores(runs)["score"].round(1).tolist()  # the area under the curve
    [80.0]
    """
    if standard_error is not None and score is None:
        raise ValueError(f"standard_error={standard_error!r} requires score, got score=None.")
    level_list = None if levels is None else parse_number_grid("levels", levels)
    runs = _select_methods(runs, methods, by)
    _check_matching_values(runs, by, column="seed")
    if "method" in runs and (runs.groupby(by)["method"].nunique() > 1).any():
        raise ValueError(
            f"Each value of by={by!r} must belong to one method, got "
            f"{runs['method'].unique().tolist()}. Select one method's rows of runs first."
        )
    key_columns = ["dataset", by, "seed"]
    if score is None:
        _check_columns(runs, METRIC_COLUMNS, " For records without curves, set score.")
        results = {key: _score_curve(front, level_list) for key, front in iter_fronts(runs, by)}
    else:
        runs = _select_levels(runs, level_list, by, score, standard_error)
        results = {
            key: _score_levels(split_runs, score, standard_error)
            for key, split_runs in runs.groupby(key_columns, sort=False)
        }

    rows = []
    for key, result in results.items():
        if not np.isfinite(result["score"]):
            reason = score or "the test curve at these levels, or a model on its front,"
            raise ValueError(f"runs must have a score for {key}, but {reason} has no finite value.")
        rows.append(dict(zip(key_columns, key, strict=True)) | result)
    return pd.DataFrame(rows, columns=[*key_columns, *SCORE_COLUMNS])


def _check_columns(runs: pd.DataFrame, columns: Sequence[str], message_suffix: str = "") -> None:
    if not isinstance(runs, pd.DataFrame):
        raise TypeError(f"runs must be a DataFrame, got {type(runs).__name__}.")
    if missing_columns := [column for column in columns if column not in runs]:
        raise ValueError(
            f"runs must have the columns {missing_columns}, got {runs.columns.tolist()}."
            + message_suffix
        )


def _select_methods(
    runs: pd.DataFrame, methods: Sequence[Hashable] | None, by: str
) -> pd.DataFrame:
    """Return the rows whose value of `by` is in `methods`, each of which must occur."""
    _check_columns(runs, ["dataset", by, "seed"])
    available_methods = runs[by].dropna().unique().tolist()
    selected_methods = available_methods if methods is None else list(methods)
    for method in selected_methods:
        if method not in available_methods:
            raise ValueError(f"{by} must be one of {available_methods}, got {method!r}.")
    if not selected_methods:
        raise ValueError(f"runs and methods must have at least one {by}, got none.")
    return runs[runs[by].isin(selected_methods)]


def _check_matching_values(runs: pd.DataFrame, by: str, column: str) -> None:
    """Raise `ValueError` unless all methods of a data set have the same values of `column`."""
    values_by_dataset: dict[str, dict[Hashable, list[Any]]] = {}
    distinct_rows = runs[["dataset", by, column]].drop_duplicates().sort_values(column)
    for dataset, method, value in distinct_rows.itertuples(index=False):
        values_by_dataset.setdefault(dataset, {}).setdefault(method, []).append(value)
    for dataset, values_by_method in values_by_dataset.items():
        first_values, *other_values = values_by_method.values()
        if any(not pd.Index(values).equals(pd.Index(first_values)) for values in other_values):
            raise ValueError(
                f"runs must have the same {column}s for each {by} on {dataset!r}, "
                f"got {values_by_method}."
            )


def _select_levels(
    runs: pd.DataFrame, levels: list[float] | None, by: str, score: str, standard_error: str | None
) -> pd.DataFrame:
    """Return the rows of per-level records at `levels`. Each split must have each level once."""
    _check_columns(runs, [score, standard_error or score, *(["level"] if levels else [])])
    key_columns = ["dataset", by, "seed"]
    if "level" not in runs:
        if duplicate_count := runs.duplicated(key_columns).sum():
            raise ValueError(
                f"runs without a column 'level' must have one row per {key_columns}, got "
                f"{duplicate_count} more. Select the rows to compare first."
            )
        return runs
    if levels is None:
        _check_matching_values(runs, by, column="level")
    selected_runs = []
    for dataset, dataset_runs in runs.groupby("dataset", sort=False):
        expected_levels = pd.Index(levels or dataset_runs["level"]).unique().sort_values()
        for (method, seed), split_levels in dataset_runs.groupby([by, "seed"])["level"]:
            actual_levels = split_levels[split_levels.isin(expected_levels)]
            if (
                not len(actual_levels)
                == actual_levels.nunique(dropna=False)
                == len(expected_levels)
            ):
                key = dict(zip(key_columns, (dataset, method, seed), strict=True))
                raise ValueError(
                    f"runs must have one row for each of the levels {expected_levels.tolist()} for "
                    f"{key}, got {actual_levels.tolist()}. Select the rows to compare first."
                )
        selected_runs.append(dataset_runs[dataset_runs["level"].isin(expected_levels)])
    return pd.concat(selected_runs)


def _score_levels(rows: pd.DataFrame, score: str, standard_error: str | None) -> dict[str, Any]:
    """Return the `SCORE_COLUMNS` of `rows`, which are one method's levels on one split."""
    result = {"score": rows[score].to_numpy(dtype=float).mean()}
    if standard_error is not None:
        # The levels share test rows. This is the upper bound, at a correlation of 1.
        result["standard_error"] = rows[standard_error].to_numpy(dtype=float).mean()
    return result


def _score_curve(front: Front, levels: list[float] | None) -> dict[str, Any]:
    """Return the `SCORE_COLUMNS` of one method's curve on one split."""
    if not len(front.costs) or np.isnan(front.costs).any():
        return {"score": np.nan}
    result: dict[str, Any] = {
        "score": _average_curves(front.costs, front.accuracies[None], levels)[0],
        "test_row_count": front.row_count,
    }
    if pd.isna(front.block_counts).any():
        return result

    correct_counts = np.array([text.split() for text in front.block_counts], dtype=int)
    block_sizes = np.bincount(np.arange(int(front.row_count)) % correct_counts.shape[1])
    block_accuracies = correct_counts[:, : len(block_sizes)] / block_sizes
    return result | {"block_scores": _average_curves(front.costs, block_accuracies.T, levels)}


def _average_curves(
    costs: np.ndarray, accuracies: np.ndarray, levels: list[float] | None
) -> np.ndarray:
    """Return the mean in percent (n_curves,) of each row of `accuracies` (n_curves, n_models).

    The mean is over `levels` or, if that is None, over all costs from 0 to 1.
    """
    if levels is None:
        # The midpoint rule is exact on linear segments, also where two models have equal costs.
        knots = np.unique([0, *costs.clip(max=1), 1])
        weights = np.diff(knots)
        budgets = knots[:-1] + weights / 2
    else:
        weights = np.ones(len(levels))
        budgets = np.array(levels) / 100
    values = [interpolate_accuracy({"cost": costs, "accuracy": row}, budgets) for row in accuracies]
    return 100 * np.average(values, axis=1, weights=weights)
