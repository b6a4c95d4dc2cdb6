"""A sweep reuses a record if and only if the record is valid."""

import logging
import os
import signal
import subprocess
import sys
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.factories import make_small_radin
from thesis_lib import BREAM, MREAM, DecisionTree, GreedyMiser, Scout, SparseSVM, datasets
from thesis_lib.acquisition import protocol, tariff
from thesis_lib.acquisition.baselines import trees
from thesis_lib.acquisition.columns import fill_missing_for_trees
from thesis_lib.acquisition.recurrent import layers, radin, ream
from thesis_lib.acquisition.recurrent.network import compute_relaxed_cost
from thesis_lib.acquisition.trials import Trial, load_trials, make_trial, save_trials, tabular
from thesis_lib.records.files import read_record, write_record
from thesis_lib.sweeps import sweep, training
from thesis_lib.sweeps.job_queue import train_queued_jobs
from thesis_lib.sweeps.runner import StaleRecordsError
from thesis_lib.training import loop
from thesis_lib.utils import sources

REPOSITORY_ROOT = Path(__file__).parents[2]


def make_tree_job(seed=0, depth=2, dataset="breast-cancer"):
    return Trial(dataset, seed, DecisionTree(depths=(1, depth)))


@pytest.fixture(autouse=True)
def trained_jobs(monkeypatch):
    """The trials whose `run` was called in this process, in order."""
    jobs = []
    original_run = Trial.run

    def record_and_run(job):
        jobs.append(job)
        return original_run(job)

    monkeypatch.setattr(Trial, "run", record_and_run)
    tabular._compute_model_probe.cache_clear()
    yield jobs
    tabular._compute_model_probe.cache_clear()


def patch_library(monkeypatch, target, attribute, value):
    """Simulate a code change between two runs."""
    monkeypatch.setattr(target, attribute, value)
    tabular._compute_model_probe.cache_clear()


def read_results(path):
    record = read_record(path)
    return record.results.to_csv(), record.probe, record.source_hash


def simulate_missing_data(monkeypatch):
    def raise_data_error(name):
        raise datasets.DataError(f"{name} is missing: download it")

    monkeypatch.setattr(datasets, "require_files", raise_data_error)


def test_sweep_trains_only_changed_jobs(trained_jobs):
    jobs = [make_tree_job(seed=0), make_tree_job(seed=1)]
    first_runs = sweep(jobs)
    pd.testing.assert_frame_equal(sweep(jobs), first_runs)
    assert len(trained_jobs) == 2
    changed_job = make_tree_job(seed=1, depth=3)
    sweep([jobs[0], changed_job])
    assert [job.path for job in trained_jobs[2:]] == [changed_job.path]


def test_sweep_restores_warning_filters():
    sweep([make_tree_job(seed=0)])  # imports made during training may add filters of their own
    warnings.resetwarnings()
    sweep([make_tree_job(seed=1)])
    assert warnings.filters == []


def test_sweep_logs_progress_to_standard_error_by_default(capsys):
    sweep([make_tree_job()])
    captured = capsys.readouterr()
    assert captured.err.count("Trained 1 jobs and reused 0 records.") == 1
    assert captured.out == ""


def test_warning_log_level_hides_progress(capsys, caplog):
    with caplog.at_level(logging.WARNING, logger="thesis_lib.sweeps"):
        sweep([make_tree_job()])
    assert capsys.readouterr().err == ""


def test_missing_dask_raises_import_error_with_install_command(monkeypatch):
    monkeypatch.setenv("THESIS_SCHEDULER", "tcp://127.0.0.1:1")
    monkeypatch.setattr(training, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r'pip install "\.\[cluster\]"'):
        sweep([make_tree_job()])


def test_jobs_on_large_dataset_start_first_without_recorded_durations(trained_jobs):
    runs = sweep(
        make_tree_job(seed, dataset=dataset)
        for seed in range(3)
        for dataset in ("breast-cancer", "red-wine")
    )
    assert [job.dataset for job in trained_jobs] == 3 * ["red-wine"] + 3 * ["breast-cancer"]
    assert runs["dataset"].iloc[0] == "breast-cancer"  # the results keep the caller's order


def test_longest_recorded_job_starts_first(trained_jobs, monkeypatch, tmp_path):
    jobs = [make_tree_job(seed=0), make_tree_job(seed=1), make_tree_job(2, dataset="red-wine")]
    sweep(jobs)
    for job, seconds in zip(jobs, [20, 30, 10], strict=True):
        write_record(job, replace(read_record(job.path), provenance={"wall_seconds": seconds}))
    monkeypatch.setenv("THESIS_JOURNAL", str(tmp_path / "journal"))
    sweep(jobs)
    assert [job.seed for job in trained_jobs[3:]] == [1, 0, 2]


def test_queued_jobs_of_several_sweeps_are_trained_once(trained_jobs, monkeypatch, tmp_path):
    jobs = [make_tree_job(seed) for seed in range(3)]
    sweep(jobs)
    monkeypatch.setenv("THESIS_JOURNAL", str(tmp_path / "journal"))
    with monkeypatch.context() as queue_patch:
        queue_patch.setenv("THESIS_JOB_QUEUE", str(tmp_path))
        sweep(jobs[:1])
        sweep([*jobs[:2], make_tree_job(dataset="gisette")])  # its data is missing
        sweep(jobs[2:], reuse_records=True)
    assert len(trained_jobs) == 3
    train_queued_jobs(tmp_path)
    sweep(jobs[:2])
    assert [job.seed for job in trained_jobs[3:]] in ([0, 1], [1, 0])


def test_record_path_depends_on_data_settings_and_seed(monkeypatch):
    def get_record_path(seed=0, **parameters):
        return Trial("abalone", seed, make_small_radin(**parameters)).path

    path = get_record_path(lams=(0.3, 1))
    assert path == get_record_path(lams=np.array([0.1 + 0.2, 1.0]), device="cuda", budget=3)
    assert path != get_record_path(seed=1, lams=(0.3, 1))
    assert path != get_record_path(lams=(0.3, 2))
    assert path != get_record_path(lams=(0.3, 1), steps=2)
    monkeypatch.setattr(datasets, "get_fingerprint", lambda name: "other")
    assert path != get_record_path(lams=(0.3, 1))


def test_changed_default_changes_record_path(monkeypatch):
    original_path = Trial("abalone", 0, MREAM()).path
    monkeypatch.setattr(MREAM, "_get_default_steps", lambda self, feature_count: [1])
    assert Trial("abalone", 0, MREAM()).path != original_path


def test_record_matches_direct_evaluation():
    train, validation, test = datasets.load("breast-cancer").split(seed=1)
    model = DecisionTree(depths=(1, 5), random_state=1).fit(*train, *validation)
    runs = sweep([make_tree_job(seed=1, depth=5)])
    assert runs["test_accuracy"].dropna().index.tolist() == sorted(model.front_.index)
    for model_index, budget in model.budgets_.items():
        result = model.acquire(test.X, budget=budget)
        expected = [result.mask.mean(), np.mean(result.prediction == test.y)]
        actual = runs.loc[model_index, ["test_cost", "test_accuracy"]].tolist()
        assert actual == pytest.approx(expected, rel=1e-5)


# Each code change is the (target, attribute, value) of `patch_library`.
SCALED_COST_TERM = (radin, "compute_relaxed_cost", lambda *args: 1.05 * compute_relaxed_cost(*args))
ROUNDED_TREE_INPUTS = (trees, "fill_missing_for_trees", lambda X: fill_missing_for_trees(X).round())
HALVED_BIAS = (layers, "apply_affine_map", lambda weight, inputs, bias: weight @ inputs + bias / 2)
CONSTANT_LEARNING_RATE = (loop, "compute_lr_multiplier", lambda progress: 1)
GAUSSIAN_NOISE = (
    ream.BernoulliNetwork,
    "sample_noise",
    staticmethod(lambda rng, size: rng.normal(size=size)),
)
SIGMOID_POLICY = (
    ream.MultinomialNetwork,
    "compute_probabilities",
    lambda self, logits: logits.sigmoid(),
)
UNIFORM_COSTS = (tariff.CostModel, "compute_cost", lambda self, mask: mask.mean(axis=1))


@pytest.mark.parametrize(
    ("model", "code_change"),
    [
        pytest.param(make_small_radin(), SCALED_COST_TERM, id="cost term"),
        pytest.param(make_small_radin(), HALVED_BIAS, id="cell"),
        pytest.param(make_small_radin(), CONSTANT_LEARNING_RATE, id="optimiser"),
        pytest.param(BREAM(), GAUSSIAN_NOISE, id="sampling"),
        pytest.param(MREAM(), SIGMOID_POLICY, id="policy"),
        pytest.param(DecisionTree(), ROUNDED_TREE_INPUTS, id="tree"),
        pytest.param(GreedyMiser(), ROUNDED_TREE_INPUTS, id="boosting"),
        pytest.param(SparseSVM(), UNIFORM_COSTS, id="cost model"),
    ],
)
def test_code_change_changes_probe_value(model, code_change, monkeypatch):
    original_probe = Trial("abalone", 0, model).probe()
    patch_library(monkeypatch, *code_change)
    assert Trial("abalone", 0, model).probe() != pytest.approx(original_probe, rel=1e-3)


def test_probe_uses_defaults_resolved_for_job_dataset():
    default_probe = Trial("mnist", 0, Scout()).probe()
    assert default_probe == Trial("abalone", 0, Scout(planner="mixture")).probe()
    assert default_probe != Trial("abalone", 0, Scout()).probe()


def change_tree_hash(monkeypatch):
    hash_module = sources.hash_module
    monkeypatch.setattr(
        sources,
        "hash_module",
        lambda name: "edited" if name == trees.__name__ else hash_module(name),
    )


def test_sweep_names_changed_module_and_retrains_only_its_jobs(trained_jobs, monkeypatch, capsys):
    jobs = [make_tree_job(), Trial("breast-cancer", 0, make_small_radin(n_updates=10))]
    sweep(jobs)
    change_tree_hash(monkeypatch)
    sweep(jobs)
    assert [job.method for job in trained_jobs[2:]] == ["Tree"]
    assert "are stale. Changed: acquisition.baselines.trees." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("is_data_missing", "expected_reason"), [(True, "download it"), (False, "make all")]
)
def test_stale_record_that_cannot_be_retrained_raises_error(
    is_data_missing, expected_reason, monkeypatch
):
    sweep([make_tree_job()])
    change_tree_hash(monkeypatch)
    monkeypatch.setenv("THESIS_RECORDS_ONLY", "1")
    if is_data_missing:
        simulate_missing_data(monkeypatch)
    pattern = rf"(?s)method='Tree' are stale.*breast-cancer.*{expected_reason}"
    with pytest.raises(StaleRecordsError, match=pattern):
        sweep([make_tree_job()])


def test_sweep_logs_and_omits_job_without_record_or_data(capsys):
    runs = sweep([make_tree_job(), make_tree_job(dataset="gisette")])
    assert set(runs["dataset"]) == {"breast-cancer"}
    assert "gisette is left empty" in capsys.readouterr().err


def test_sweep_omits_method_with_missing_records(monkeypatch):
    expected = sweep([make_tree_job(seed=0)])
    simulate_missing_data(monkeypatch)
    pd.testing.assert_frame_equal(sweep([make_tree_job(seed=0)]), expected)
    assert sweep([make_tree_job(seed=0), make_tree_job(seed=1)]).empty


def test_reproduce_retrains_each_job_once(trained_jobs, monkeypatch, tmp_path):
    jobs = [make_tree_job(seed=0), make_tree_job(seed=1)]
    sweep(jobs)
    monkeypatch.setenv("THESIS_JOURNAL", str(tmp_path / "journal"))
    sweep(jobs[:1])
    sweep(jobs)
    assert [job.seed for job in trained_jobs[2:]] == [0, 1]


@pytest.mark.filterwarnings("error::pandas.errors.Pandas4Warning")
def test_loaded_trials_reuse_records_of_saved_trials(trained_jobs, monkeypatch, tmp_path):
    model = make_small_radin(
        n_updates=10, lams=np.geomspace(0.01, 1, 3) / 7, costs=np.arange(9) / 9
    )
    jobs = [
        make_tree_job(seed=0),
        make_tree_job(seed=1),
        make_trial("breast-cancer", 0, model, examples=("positive",)),
    ]
    expected = sweep(jobs)
    save_trials(4, jobs)
    monkeypatch.setenv("THESIS_JOURNAL", str(tmp_path / "journal"))
    pd.testing.assert_frame_equal(sweep(load_trials(4), reuse_records=True), expected)
    assert len(trained_jobs) == 3


def test_snapshots_record_intermediate_models_of_one_run():
    def run_radin(**parameters):
        model = make_small_radin(n_updates=100, learning_rates=(0.01,), n_checks=1, **parameters)
        return sweep([Trial("landsat", 0, model)])

    final_runs = run_radin()
    snapshot_runs = run_radin(snapshots=(5, 100))
    early_runs = snapshot_runs.query("snapshot == 5")
    late_runs = snapshot_runs.query("snapshot == 100")
    assert late_runs["val_accuracy"].tolist() == final_runs["val_accuracy"][1:].tolist()
    assert early_runs["val_accuracy"].max() < late_runs["val_accuracy"].max()
    assert early_runs["test_accuracy"].notna().any()  # although the later snapshot dominates it


def test_killed_sweep_keeps_records_of_finished_jobs(trained_jobs):
    job_count = 60
    script = f"""
from thesis_lib import DecisionTree
from thesis_lib.acquisition.trials import Trial
from thesis_lib.sweeps import sweep
sweep(Trial("landsat", seed, DecisionTree(depths=(1, 9))) for seed in range({job_count}))
"""
    environment = os.environ | {"THESIS_JOBS": "2", "PYTHONPATH": str(REPOSITORY_ROOT)}
    process = subprocess.Popen(
        [sys.executable, "-c", script], env=environment, start_new_session=True
    )
    while process.poll() is None and len(list(Path().glob("tables/runs/*/*.csv"))) < 3:
        time.sleep(0.005)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()

    jobs = [make_tree_job(seed, depth=9, dataset="landsat") for seed in range(job_count)]
    worker_records = {job.path: read_results(job.path) for job in jobs if job.path.exists()}
    assert 3 <= len(worker_records) < job_count
    sweep(jobs)
    assert len(trained_jobs) == job_count - len(worker_records)
    for path in worker_records:
        path.unlink()
    sweep(jobs)  # this process must write the same results as the workers
    assert {path: read_results(path) for path in worker_records} == worker_records


def test_a_tie_from_rounding_does_not_displace_the_tested_model():
    class TiedTrial(Trial):
        def run(self):
            metrics = [(0, 0.5, 0, 0.5), (0.3 + 1e-15, 0.8, None, None), (0.3, 0.8, 0.3, 0.7)]
            return pd.DataFrame(metrics, columns=protocol.METRIC_COLUMNS, dtype=float)

    runs = sweep([TiedTrial("breast-cancer", 0, DecisionTree())])
    assert protocol.levels(runs, [30])["accuracy"].tolist() == [pytest.approx(70)]
