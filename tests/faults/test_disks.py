"""A full disk loses nothing that a resume cannot make again."""

import json
import os

import pytest

from tests.faults import disks
from tests.faults.simulator import Divergence


@pytest.fixture(autouse=True)
def _needs_mounts():
    if not disks.can_mount():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs `unshare` and a mount namespace")


@pytest.mark.parametrize(
    ("seed", "victim", "saver"), [(0, "recording", "flag"), (1, "recording", "hook"), (2, "checkpoint", "flag")]
)
def test_a_run_resumed_after_a_full_disk_equals_an_undisturbed_one(tmp_path, seed, victim, saver):
    disks.fill_under_a_run(tmp_path, seed, victim, saver)


def test_a_checkpoint_that_does_not_wait_for_its_recording_is_caught(tmp_path, write_file):
    plant = "from tickfence.runtime.data.recording import Recorder\nRecorder.before_save = lambda self: None\n"
    model = write_file("colony.py", disks.MODEL.read_text() + plant)
    with pytest.raises(Divergence, match="the recording"):
        disks.fill_under_a_run(tmp_path, 0, "recording", model=model)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_sweep_run_again_after_a_full_disk_equals_an_undisturbed_one(tmp_path, suffix):
    disks.fill_under_a_sweep(tmp_path, 0, suffix)


def test_a_trace_that_fills_its_disk_ends_on_a_whole_event(tmp_path):
    run = ("run", disks.MODEL, "--workers", 0, "--ticks", disks.TICKS, "--trace", "disk/trace.json")
    assert disks.tickfence(tmp_path, *run, room=4 * disks.PAGE).returncode == 0
    assert json.loads((tmp_path / "disk/trace.json").read_text() + "]")[-1]["args"]["tick"] > 0
