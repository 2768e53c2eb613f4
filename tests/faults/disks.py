"""Fill a real disk under a recording, a checkpoint, a trace or a sweep; make room, go on, and compare.

The disk is a small tmpfs in a mount namespace of the command's own. What it holds is then copied to a roomy folder.
"""

import csv
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq

from tests.faults.simulator import Divergence

ROOT = Path(__file__).parents[2]
MODEL = Path(__file__).with_name("colony.py")
TICKS = 40
PAGE = 4096
_CRAMPED = 'mount -t tmpfs -o size="$0" tmpfs disk || exit 99; "$@"; status=$?; cp -a disk/. copy; exit $status'


def can_mount():
    probe = ["unshare", "--map-root-user", "--mount", "mount", "-t", "tmpfs", "tmpfs", "/mnt"]
    return subprocess.run(probe, capture_output=True).returncode == 0


def tickfence(folder, *arguments, room=None):
    """With `room`, the folder `disk` holds only that many bytes while the command runs."""
    (folder / "disk").mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "tickfence", *map(str, arguments)]
    if room:
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", _CRAMPED, str(room), *command]
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)
    assert "Traceback" not in done.stderr, done.stderr
    if room:
        assert "No space left" in done.stderr, done.stderr
        (folder / "copy").replace(folder / "disk")
    else:
        assert done.returncode == 0, done.stderr
    return done


def _require_equal(found, expected, what):
    if found != expected:
        raise Divergence(f"After a full disk, {what} differs from an undisturbed run's.")


def _recorded(folder):
    return {inner.name: pq.read_table(inner).to_pydict() for inner in folder.iterdir()}


def _size(path):
    return sum(file.stat().st_size for file in (path.rglob("*.parquet") if path.is_dir() else [path]))


def fill_under_a_run(folder, seed, victim, saver="flag", model=MODEL):
    """`victim` is "recording" or "checkpoint". The `saver` is --checkpoint-every, or the model's own hook."""
    rng = random.Random(seed)
    record, checkpoint = ("disk/out", "run.ckpt") if victim == "recording" else ("out", "disk/run.ckpt")
    run = ["run", model, "--workers", 0, "--seed", seed, "--ticks", TICKS, "--json", "--record", record]
    run += ["--every", rng.choice((1, 2)), "--checkpoint", checkpoint]
    run += ["--checkpoint-every", rng.choice((3, 4, 5))] if saver == "flag" else ["--set", f"save_in={checkpoint}"]
    calm, hurt = folder / "calm", folder / "hurt"
    expected = json.loads(tickfence(calm, *run).stdout)
    # A checkpoint needs room for two, and grows with the colony.
    share = rng.uniform(0.4, 0.8) if victim == "recording" else rng.uniform(1.2, 1.6)
    full = tickfence(hurt, *run, room=int(share * _size(calm / (record if victim == "recording" else checkpoint))))
    assert full.returncode == 1, full.stderr
    resumed = tickfence(hurt, *run, "--resume", checkpoint)
    result = json.loads(resumed.stdout)
    _require_equal(_recorded(hurt / record), _recorded(calm / record), "the recording")
    _require_equal(result["digest"], expected["digest"], "the world")
    again = json.loads(tickfence(hurt, *run, "--resume", checkpoint).stdout)
    _require_equal((again["ticks_run"], again["digest"]), (0, expected["digest"]), "the last checkpoint")
    assert 0 < result["ticks_run"] < TICKS and "gap" not in resumed.stderr, resumed.stderr


def _rows(path):
    if path.suffix == ".parquet":
        return pq.read_table(path).drop_columns("seconds").to_pylist()
    return [{**row, "seconds": None} for row in csv.DictReader(path.read_text().splitlines())]


def fill_under_a_sweep(folder, seed, suffix):
    """A long text makes each row about a page."""
    rng, out = random.Random(seed), f"disk/runs{suffix}"
    labels = ",".join(rng.randbytes(PAGE // 2).hex() for _ in range(8))
    sweep = ["sweep", MODEL, "--set", f"label={labels}", "--ticks", 3, "--workers", 1, "--out", out]
    calm, hurt = folder / "calm", folder / "hurt"
    tickfence(calm, *sweep)
    assert tickfence(hurt, *sweep, room=int(rng.uniform(0.6, 0.9) * _size(calm / out))).returncode == 1
    kept = _rows(hurt / out)
    _require_equal(kept, _rows(calm / out)[: len(kept)], "what the table kept")
    assert f" {len(kept)} done before" in tickfence(hurt, *sweep).stdout
    _require_equal(_rows(hurt / out), _rows(calm / out), "the table")
    assert os.listdir(hurt / "disk") == [Path(out).name]
