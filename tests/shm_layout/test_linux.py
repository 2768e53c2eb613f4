"""What a container or a shared machine imposes: control groups, address space, core dumps and odd users."""

import os
import pwd
import re
import tempfile
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from tickfence.kernel import cache
from tickfence.runtime.sweep.executors import executor
from tickfence.runtime.world import engine_of
from tickfence.shm_layout import linux
from tickfence.shm_layout.storage import arena

MB = 2**20
VERSION_1 = "5:memory:/pod/box\n3:cpu,cpuacct:/pod/box\n2:cpuset:/other\n0::/\n"
VERSION_2 = "0::/pod/box\n"


@pytest.fixture
def groups(write_file, tmp_path, monkeypatch):
    """Puts this process, on a machine of 64 cores, in control groups that are plain folders."""

    def enter(membership, files):
        for name, text in files.items():
            write_file(f"groups/{name}", f"{text}\n")
        monkeypatch.setattr(linux, "_OWN_GROUPS", write_file("cgroup", membership), raising=False)
        monkeypatch.setattr(linux, "_GROUPS", tmp_path / "groups", raising=False)
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))

    return enter


def quota_1(group, quota):
    return {f"cpu/{group}/cpu.cfs_quota_us": quota, f"cpu/{group}/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        (VERSION_2, {"pod/box/cpu.max": "200000 100000"}, 2),
        (VERSION_2, {"pod/box/cpu.max": "max 100000", "pod/cpu.max": "150000 50000"}, 3),
        (VERSION_2, {"pod/box/cpu.max": "800000 100000", "pod/cpu.max": "10000 100000"}, 1),
        ("0::/\n", {"cpu.max": "250000 100000"}, 3),
        (VERSION_1, quota_1("pod/box", -1) | quota_1("pod", 400_000) | quota_1("other", 100_000), 4),
        (VERSION_1, quota_1(".", 200_000), 2),  # Docker mounts the container's own group as the root
    ],
)
def test_the_tightest_cpu_quota_caps_the_cores_and_a_sweep(groups, membership, files, cores):
    groups(membership, files)
    with executor(None) as (_, width):
        assert linux.usable_cores() == width == cores


def test_a_quota_caps_the_default_workers_and_those_beyond_it_do_not_spin(groups, new_world):
    groups(VERSION_2, {"pod/box/cpu.max": "100000 100000"})
    assert linux.usable_cores() == 1
    fitting, crowded = new_world(workers=None), new_world(workers=2)
    assert len(fitting.worker_pids) == 1 and engine_of(fitting).shared.spin_ns > 0
    assert engine_of(crowded).shared.spin_ns == engine_of(crowded).shared.coordinator_spin_ns == 0


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            VERSION_2,
            {
                "pod/box/memory.max": "max",
                "pod/memory.max": 500 * MB,
                "pod/memory.current": 490 * MB,
                "pod/memory.stat": f"shmem {90 * MB}\nactive_file {300 * MB}\ninactive_file {20 * MB}",
            },
        ),
        (
            VERSION_1,
            {
                "memory/pod/box/memory.limit_in_bytes": 9223372036854771712,
                "memory/pod/memory.limit_in_bytes": 500 * MB,
                "memory/pod/memory.usage_in_bytes": 490 * MB,
                "memory/pod/memory.stat": f"active_file 0\ntotal_active_file {300 * MB}\ntotal_inactive_file {20 * MB}",
            },
        ),
    ],
)
def test_a_memory_limit_counts_and_page_cache_does_not(groups, membership, files):
    groups(membership, files)
    assert linux.available_bytes() == 330 * MB


def test_no_process_would_dump_the_world_into_a_core_file(new_world):
    world = new_world(workers=1)
    world.step()
    for pid in (os.getpid(), *world.worker_pids):
        mappings = Path(f"/proc/{pid}/smaps").read_text()
        flags = re.search(rf"^{engine_of(world).arena.base:x}-.*?^VmFlags:(.*?)$", mappings, re.S | re.M)[1]
        assert "dd" in flags.split()


@pytest.mark.parametrize("memory_gb", [24, 1024])
def test_500_worlds_fit_on_any_machine_and_the_first_are_large(new_world, monkeypatch, memory_gb):
    machine = SimpleNamespace(total=memory_gb << 30, available=psutil.virtual_memory().available)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: machine)
    sizes = [engine_of(new_world()).arena.size for _ in range(500)]
    assert sizes[0] >= min(8 * machine.total, 2**41) and min(sizes) >= 2**32


@pytest.mark.long
def test_500_worlds_fit_in_39_bits(new_world, monkeypatch):
    monkeypatch.setattr(arena, "_ADDRESS_RANGES", arena._ADDRESS_RANGES[1:])
    assert len({engine_of(new_world()).arena.base for _ in range(500)}) == 500


@pytest.mark.parametrize("spare_mb", [2048 + 60, 8192 + 60])
def test_a_limit_on_addresses_leaves_room_for_the_heap(run_python, spare_mb):
    script = f"""if True:
        import resource, numpy, psutil
        from tickfence import Grid, World
        limit = psutil.Process().memory_info().vms + {spare_mb} * 2**20
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        with World(Grid((0, 0), (1, 1)), workers=0):
            numpy.empty(900 * 2**20, numpy.uint8)
    """
    done = run_python("-c", script)
    assert done.returncode == 0, done.stderr


def test_a_user_with_no_home_has_a_private_cache_or_none(tmp_path, monkeypatch):
    for name in ("HOME", "TICKFENCE_CACHE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert [cache.cached("key", lambda made=made: made) for made in (b"first", b"second")] == [b"first"] * 2
    (folder,) = tmp_path.iterdir()
    assert folder.name == f"tickfence-cache-{os.geteuid()}"
    folder.chmod(0o777)
    assert cache.cached("key", lambda: b"third") == b"third"
