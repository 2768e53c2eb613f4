"""What a save may take the place of."""

import shutil

import pyarrow.parquet as pq
import pytest

from tests.faults import colony
from tests.runtime.checkpoint.files import take_apart
from tests.runtime.conftest import WALK
from tickfence import ConfigError

RUN = ("run", WALK, "--workers", 0)


def test_a_save_replaces_a_checkpoint_even_a_damaged_one_or_an_empty_file_and_no_other(new_world, write_file, tmp_path):
    world, table, empty = new_world(), write_file("data.csv", "x,y\n1,2\n"), write_file("empty", "")
    (tmp_path / "link.ckpt").symlink_to(table)
    for path in (table, tmp_path / "link.ckpt"):
        with pytest.raises(ConfigError, match="not a checkpoint"):
            world.save(path)
    assert table.read_text() == "x,y\n1,2\n"
    world.save(empty)
    whole = empty.read_bytes()
    for damaged in (whole[:9], whole[:60], b"?" + whole[1:]):
        empty.write_bytes(damaged)
        world.save(empty)
        assert empty.read_bytes() == whole


def test_the_commands_refuse_another_file_before_they_run(tickfence, launch, write_file):
    table = write_file("data.csv", "x,y\n1,2\n")
    done = tickfence(*RUN, "--ticks", 1, "--checkpoint", "data.csv", "--trace", "trace.json")
    assert (done.returncode, "not a checkpoint" in done.stderr) == (2, True)
    assert not table.with_name("trace.json").exists()
    run = launch()
    assert tickfence("save", "w", "data.csv").returncode == 2
    run.stop()
    assert table.read_text() == "x,y\n1,2\n"


def test_two_outputs_cannot_share_a_path(tickfence):
    done = tickfence(*RUN, "--ticks", 1, "--checkpoint", "out", "--trace", "./out")
    assert (done.returncode, "both write" in done.stderr) == (2, True)


def test_a_run_that_forgets_resume_keeps_each_later_checkpoint(tickfence, tmp_path):
    run = (*RUN, "--checkpoint", "run.ckpt")
    assert tickfence(*run, "--ticks", 500).returncode == 0
    later = (tmp_path / "run.ckpt").read_bytes()
    for kept in ("run.ckpt.tick-500", "run.ckpt.tick-500.2"):
        (tmp_path / "run.ckpt").write_bytes(later)
        done = tickfence(*run, "--ticks", 2, "--checkpoint-every", 1)
        assert (done.returncode, done.stderr.count(kept)) == (0, 1)
        assert (tmp_path / kept).read_bytes() == later and take_apart(tmp_path / "run.ckpt")[0]["tick"] == 2
    assert len(list(tmp_path.iterdir())) == 3


def test_a_program_replaces_its_own_later_checkpoint(new_world, tmp_path):
    for ticks in (5, 2):
        world = new_world()
        world.step(ticks)
        world.save(tmp_path / "run.ckpt")
    assert [path.name for path in tmp_path.iterdir()] == ["run.ckpt"]


def test_resuming_past_the_end_of_a_recording_warns_of_the_gap(tickfence):
    assert tickfence(*RUN, "--ticks", 3, "--record", "out").returncode == 0
    assert tickfence(*RUN, "--ticks", 6, "--checkpoint", "run.ckpt").returncode == 0
    done = tickfence(*RUN, "--ticks", 8, "--record", "out", "--resume", "run.ckpt")
    assert (done.returncode, "ends at tick 3, and this run resumes at 6" in done.stderr) == (0, True)


def test_a_tick_that_a_hook_saves_is_recorded_once_as_the_last_hook_left_it(tickfence, tmp_path):
    model = shutil.copy(colony.__file__, tmp_path)
    with open(model, "a") as file:
        file.write("@every(4)\ndef adopt(world: World):\n    world.spawn(Ant)\n")
    for folder, path in (("plain", ""), ("saving", "run.ckpt")):
        done = tickfence("run", model, "--workers", 0, "--ticks", 10, "--record", folder, "--set", f"save_in={path}")
        assert done.returncode == 0, done.stderr
    assert pq.read_table(tmp_path / "saving/Ant").equals(pq.read_table(tmp_path / "plain/Ant"))
