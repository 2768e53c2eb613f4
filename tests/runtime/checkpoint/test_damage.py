"""Files that are not whole checkpoints, and saves that cannot finish."""

import copy
import os
import random
import resource
import signal
import time
import tracemalloc

import numpy as np
import psutil
import pytest

from tests.faults.simulator import POND
from tests.runtime.checkpoint.files import put_together, take_apart
from tickfence import CapacityError, CheckpointError, ConfigError, World

pytestmark = pytest.mark.filterwarnings("ignore:.*(cell_size|budget_ms|margin|tree_)")

CROWDED = {"grid.cell_size": 50.0, "grid.tree_threshold": 2, "grid.tree_tightness": 1.0, "grid.budget_ms": 0.02}


@pytest.fixture(scope="module")
def world():
    with World.load(POND, params=CROWDED, workers=0) as world:
        world.step(7)
        yield world


@pytest.fixture
def file(world, tmp_path):
    world.save(tmp_path / "world.ckpt")
    return tmp_path / "world.ckpt"


def refusal(path):
    with pytest.raises(CheckpointError) as caught:
        World.restore(path, workers=0)
    assert str(path) in str(caught.value)
    return str(caught.value).replace(str(path), "")


def test_a_truncated_file_is_called_truncated(file):
    data = file.read_bytes()
    for size in (0, 1, 15, 16, 47, 48, 500, len(data) // 2, len(data) - 1):
        file.write_bytes(data[:size])
        assert "truncated" in refusal(file)


def test_a_flipped_bit_anywhere_is_called_damage(file):
    data = file.read_bytes()
    for place in (*range(56), *random.Random(1).sample(range(len(data)), 60), len(data) - 1):
        file.write_bytes(data[:place] + bytes([data[place] ^ 1 << place % 8]) + data[place + 1 :])
        assert "damaged" in refusal(file)
    file.write_bytes(data + b"\0")
    assert "damaged" in refusal(file)


def test_a_foreign_a_newer_and_a_missing_file_are_each_called_that(file, tmp_path):
    assert "newer" in refusal(put_together(tmp_path / "next.ckpt", *take_apart(file), version=2))
    np.save(tmp_path / "array.npy", np.arange(100))
    for foreign in (tmp_path / "array.npy", POND):
        assert "not a Tickfence checkpoint" in refusal(foreign)
    os.mkfifo(tmp_path / "pipe")
    assert "not a regular file" in refusal(tmp_path / "pipe")
    assert "folder" in refusal(tmp_path)
    assert "No such file" in refusal(tmp_path / "absent")
    with pytest.raises(ConfigError, match="path"):
        World.restore(0)


def test_damage_is_found_with_little_memory_and_before_a_world_is_made(file, monkeypatch):
    manifest, arrays = take_apart(file)
    put_together(file, manifest, {**arrays, "ballast": np.zeros(2**24, np.uint8)})
    with open(file, "r+b") as opened:
        opened.seek(-100, os.SEEK_END)
        opened.write(b"!")
    monkeypatch.delattr(World, "__init__")
    tracemalloc.start()
    assert "damaged" in refusal(file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**21


def _leaves(node, path=()):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield (*path, key)
        if isinstance(child, dict | list):
            yield from _leaves(child, (*path, key))


@pytest.mark.filterwarnings("ignore:.*another way")
def test_nonsense_in_the_manifest_is_refused_or_harmless_even_with_a_right_checksum(file):
    manifest, arrays = take_apart(file)
    rng, refused = random.Random(2), 0
    for *path, last in rng.sample(list(_leaves(manifest)), 150):
        holder = altered = copy.deepcopy(manifest)
        for key in path:
            holder = holder[key]
        holder[last] = rng.choice([None, -7, 2**70, 10**9, 1e-300, float("nan"), "text", [], {}])
        try:
            World.restore(put_together(file, altered, arrays), workers=0).close()
        except (CheckpointError, CapacityError):
            refused += 1
    assert refused > 100


def test_a_wrong_link_in_the_layout_is_refused_even_with_a_right_checksum(file):
    manifest, arrays = take_apart(file)
    assert len(arrays["layout/Fish/queue.value"]) and len(arrays["layout/Fish/nodes.count"])
    links = {
        "clusters": ("live", "cell", "next"),
        "links": ("previous", "node", "gone"),
        "cells": ("coords", "key", "first", "open", "clusters", "entities", "root", "nodes"),
        "nodes": ("children", "count", "height", "parent"),
        "queue": ("value",),
    }
    rows = {"nodes": arrays["layout/Fish/cells.root"].max(), "queue": 0}
    rows |= dict.fromkeys(("clusters", "links"), arrays["layout/Fish/cells.first"][0]) | {"cells": 0}
    for struct, fields in links.items():
        for name in (f"layout/Fish/{struct}.{field}" for field in fields):
            for wrong in (-2, 10**6):
                altered = arrays[name].copy()
                altered[rows[struct]] = wrong
                assert "damaged" in refusal(put_together(file, manifest, {**arrays, name: altered})), name
    ring = np.arange(len(arrays["layout/Fish/clusters.next"]), dtype=np.int32)
    assert "damaged" in refusal(put_together(file, manifest, {**arrays, "layout/Fish/clusters.next": ring}))
    for name, wrong in (("id", 0), ("pos.x", np.nan), ("half.y", -1)):
        column = np.full_like(arrays[f"entities/Fish/{name}"], wrong)
        assert "out of range" in refusal(put_together(file, manifest, {**arrays, f"entities/Fish/{name}": column}))


def test_a_layout_from_another_release_is_passed_over_and_the_entities_kept(world, file):
    manifest, arrays = take_apart(file)
    arrays["layout/Fish/clusters.colour"] = arrays.pop("layout/Fish/clusters.next")
    with pytest.warns(UserWarning, match="laid Fish out another way"):
        restored = World.restore(put_together(file, manifest, arrays), workers=0)
    with restored:
        assert restored.digest() == world.digest()
        restored.submit(POND)
        restored.step(2)
        restored.validate()


@pytest.mark.parametrize("has_unnamed_files", [True, False])
def test_a_save_that_runs_out_of_room_leaves_the_last_file_and_the_world(world, file, monkeypatch, has_unnamed_files):
    if not has_unnamed_files:
        monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY)
    before, limits = file.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    world.step()
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        with pytest.raises(CheckpointError, match=r"Cannot write.*unchanged"):
            world.save(file)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert file.read_bytes() == before and list(file.parent.iterdir()) == [file]
    world.step()
    world.save(file)
    assert take_apart(file)[0]["tick"] == world.tick and list(file.parent.iterdir()) == [file]


def test_a_save_is_synced_before_it_is_renamed_and_keeps_a_link_and_a_mode(world, file, monkeypatch):
    link, calls = file.with_name("latest"), []
    link.symlink_to(file)
    file.chmod(0o600)
    for name in ("fsync", "replace"):
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda *a, real=real, **k: calls.append(real.__name__) or real(*a, **k))
    world.save(link)
    assert calls == ["fsync", "replace", "fsync"] and link.is_symlink() and file.stat().st_mode & 0o777 == 0o600


def test_a_save_refuses_a_place_that_cannot_hold_a_file(world, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for place, cause in ((tmp_path, "folder"), (tmp_path / "pipe", "regular"), (tmp_path / "no" / "f", "Make the")):
        with pytest.raises(CheckpointError, match=cause):
            world.save(place)


def _wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def _is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _stop_in_a_save(coordinator, folder):
    """Say whether it was caught with a draft open; if so it stays stopped."""
    coordinator.suspend()
    _wait_for(lambda: coordinator.status() == psutil.STATUS_STOPPED)
    table = f"/proc/{coordinator.pid}/fd"
    if any(os.readlink(f"{table}/{number}").startswith(f"{folder}/") for number in os.listdir(table)):
        return True
    coordinator.resume()
    return False


@pytest.mark.parametrize("in_a_save", [True, False])
def test_killing_the_coordinator_leaves_a_whole_checkpoint_and_nothing_else(start_python, tmp_path, in_a_save):
    file = tmp_path / "run.ckpt"
    run = start_python("-m", "tickfence", "run", POND, "--workers", 2, "--checkpoint", file, "--checkpoint-every", 1)
    _wait_for(lambda: file.exists() or run.poll() is not None)
    coordinator = psutil.Process(run.pid)
    workers, segments = coordinator.children(), [m.path for m in coordinator.memory_maps() if "/dev/shm" in m.path]
    if in_a_save:
        _wait_for(lambda: _stop_in_a_save(coordinator, tmp_path))
    run.send_signal(signal.SIGKILL)
    _wait_for(lambda: not any(map(_is_running, workers)))
    assert len(workers) == 2 and not any(os.path.exists(path.removesuffix(" (deleted)")) for path in segments)
    with World.restore(file, workers=0) as restored, World.load(POND, workers=0) as straight:
        straight.step(restored.tick)
        assert restored.digest() == straight.digest()
