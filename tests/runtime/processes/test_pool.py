import os
import signal

import psutil

from tests.runtime.conftest import WALK, eventually
from tickfence import World


def test_every_recall_reaches_workers_that_share_cores():
    with World.load(WALK, workers=4) as world:
        pids = world.worker_pids
        for _ in range(30):
            world.submit(WALK)
            world.step()
        assert (world.worker_pids, set(world.read("Walker")["age"])) == (pids, {30})


def test_a_worker_that_dies_before_new_code_arrives_is_the_only_one_replaced():
    with World.load(WALK, workers=2) as world:
        world.step()
        dead, alive = world.worker_pids
        os.kill(dead, signal.SIGKILL)
        eventually(lambda: psutil.Process(dead).status() == psutil.STATUS_ZOMBIE)
        world.submit(WALK)
        world.step()
        assert (dead in world.worker_pids, world.worker_pids[1]) == (False, alive)
        assert set(world.read("Walker")["age"]) == {2}
