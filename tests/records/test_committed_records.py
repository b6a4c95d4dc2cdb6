"""The book's records say where they come from."""

from collections import Counter
from pathlib import Path

from thesis_lib.records.files import read_record

RECORD_DIRECTORY = Path(__file__).parents[2] / "tables" / "runs"
PROVENANCE_KEYS = {"code", "commit", "cpu_seconds", "device", "versions", "wall_seconds"}


def test_every_record_has_provenance():
    paths = list(RECORD_DIRECTORY.glob("*/*.csv"))
    assert paths
    counts_by_method = Counter(
        path.name.partition("-seed")[0]
        for path in paths
        if not PROVENANCE_KEYS.issubset(read_record(path).provenance)
    )
    assert not counts_by_method, "Retrain these records, or delete those that no job uses."
