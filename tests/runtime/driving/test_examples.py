"""The programs in `examples/driving`."""

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from examples.driving import herding, sensitivity, server


def test_the_environment_passes_gymnasium_s_check_and_pays_for_gathering():
    with herding.Herding(200) as env:
        check_env(env, skip_render_check=True)
        rewards = []
        for pull in (-1, 1):
            seen, _ = env.reset(seed=0)
            for _ in range(herding.STEPS):
                seen, reward, _, is_over, _ = env.step(np.clip(pull * seen.mean(axis=1), -1, 1))
            rewards.append(reward)
            assert is_over and reward == pytest.approx(-np.linalg.norm(seen, axis=2).mean(), rel=1e-4)
    assert rewards[1] > rewards[0]


def test_a_client_that_follows_the_server_s_changes_knows_who_is_in_sight():
    game, known = server.Server(3_000, 20, workers=0), set()
    with game.world:
        for _ in range(20):
            out = game.frame(np.full((20, 2), 30.0))
            known = (known - set(map(tuple, out["left"]))) | set(map(tuple, out["entered"]))
        assert known == set(map(tuple, out["pairs"])) and len(out["pos"]) == len(known) > 1_000


@pytest.mark.long
def test_the_study_finds_that_friends_matter():
    assert sensitivity.influence(points=24, people=1_000)["friend"] > 0.4
