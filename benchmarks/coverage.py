"""Measure how often a report's intervals contain the results in use, on simulated records.

Two tests are ordered for the patients who seem most severe, and are otherwise not measured. In use,
every requested test has a value. Run `python -m benchmarks.coverage [runs per row] [first seed]`;
a run takes about 10 seconds.
"""

import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from thesis_lib.own_data import PreparedDataset
from thesis_lib.own_data.evaluation import Evaluation, predict_with_scout
from thesis_lib.own_data.folds import fit_folds
from thesis_lib.own_data.settings import ReportSettings

from .reporting import print_rows

RECORD_COUNT = 800
NEW_PATIENT_COUNT = 20_000
UNMEASURED_FRACTIONS = (0.1, 0.5, 0.9)
OUTCOME_EFFECTS = (0, 2)  # of illness on the log-odds that a test is ordered
SEVERITY_EFFECT = 1.5  # on the same log-odds
COSTS_CSV = "feature,cost\nseverity,0\nscan,100\nlab,20\n"
SMALL_SCOUT_PARAMS = {"hidden": 32, "n_updates": 150}
DEFAULT_RUN_COUNT = 20


def simulate_patients(row_count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return complete rows. The scan is a strong test that also reflects severity; the lab weak."""
    severity = rng.normal(size=row_count)
    is_ill = rng.random(row_count) < expit(1.2 * severity - 0.5)
    return pd.DataFrame(
        {
            "severity": severity,
            "scan": 2 * is_ill + 0.4 * severity + rng.normal(size=row_count),
            "lab": 0.7 * is_ill + rng.normal(size=row_count),
            "state": np.where(is_ill, "ill", "well"),
        }
    )


def remove_unordered_tests(
    patients: pd.DataFrame,
    unmeasured_fraction: float,
    outcome_effect: float,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Return `patients` without the values of the tests that nobody ordered."""
    records = patients.copy()
    concern = SEVERITY_EFFECT * patients["severity"] + outcome_effect * (patients["state"] == "ill")
    for name in ("scan", "lab"):
        priority = concern + rng.logistic(size=len(patients))
        records[name] = patients[name].where(priority > priority.quantile(unmeasured_fraction))
    return records


def simulate_report(unmeasured_fraction: float, outcome_effect: float, seed: int) -> pd.Series:
    """Build one evaluation, and compare it with the saved model's results on new patients."""
    rng = np.random.default_rng([seed, round(100 * unmeasured_fraction), round(outcome_effect)])
    patients = simulate_patients(RECORD_COUNT, rng)
    with tempfile.TemporaryDirectory() as directory:
        data_path = Path(directory, "records.csv")
        costs_path = Path(directory, "costs.csv")
        records = remove_unordered_tests(patients, unmeasured_fraction, outcome_effect, rng)
        records.to_csv(data_path, index=False)
        costs_path.write_text(COSTS_CSV)
        dataset = PreparedDataset.from_files(data_path, "state", costs_path)
    settings = ReportSettings.parse(dataset)
    folds = fit_folds(dataset, settings, seed=seed, job_count=1, scout_params=SMALL_SCOUT_PARAMS)
    evaluation = Evaluation(dataset, settings, folds)

    new_patients = simulate_patients(NEW_PATIENT_COUNT, rng)
    result = evaluation.model.acquire(new_patients)
    scores = evaluation.score(predict_with_scout, evaluation.budget)
    reported = scores.metrics["accuracy"]
    accuracy = np.mean(result.prediction == new_patients["state"])
    return pd.Series(
        {
            "accuracy covered (%)": reported.low <= accuracy <= reported.high,
            "cost covered (%)": scores.cost.low <= result.cost.mean() <= scores.cost.high,
            "reported accuracy (%)": reported.value,
            "accuracy in use (%)": accuracy,
            "interval width (points)": reported.high - reported.low,
        },
        dtype=float,
    )


def main(run_count: int = DEFAULT_RUN_COUNT, first_seed: int = 0) -> None:
    seeds = range(first_seed, first_seed + run_count)

    def summarise_runs(fraction: float, effect: float) -> tuple[str, dict[str, float]]:
        runs = pd.DataFrame([simulate_report(fraction, effect, seed) for seed in seeds])
        label = f"{fraction:.0%}, severity{' and outcome' if effect else ''}"
        return label, (100 * runs.mean()).to_dict()

    scenarios = product(UNMEASURED_FRACTIONS, OUTCOME_EFFECTS)
    print_rows("unmeasured, ordered by", (summarise_runs(*scenario) for scenario in scenarios))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
