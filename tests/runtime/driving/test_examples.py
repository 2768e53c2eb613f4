"""The programs in `examples/driving`."""

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from examples.driving import calibration, herding, pens, sensitivity, server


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


def test_each_pen_sees_only_its_own_and_starts_again_alone():
    env, endings = pens.Pens(30), set()
    seen, _ = env.reset(seed=0)
    for step in range(25):
        had_ended = env.ended.copy()
        seen, rewards, gathered, _, _ = env.step(np.clip(seen.mean(axis=2), -1, 1))
        places = env.world.read(pens.Agent)["pos"].reshape(30, pens.AGENTS, 3)[..., :2]
        offsets = (places[:, None] - places[:, :, None] + pens.SIDE / 2) % pens.SIDE - pens.SIDE / 2
        gaps = np.sort(np.linalg.norm(offsets, axis=3))[..., 1 : 1 + pens.NEAREST]
        assert seen in env.observation_space and np.allclose(np.linalg.norm(seen, axis=3), gaps, atol=1e-5)
        assert np.allclose(rewards, np.where(had_ended, 0, -gaps.mean(axis=(1, 2))), atol=1e-5)
        endings |= {step} if gathered.any() else set()
    mask = np.arange(30) == 7
    assert len(endings) > 3 and np.array_equal(
        (env.reset(options={"reset_mask": mask})[0] != seen).any((1, 2, 3)), mask
    )
    env.close()


def test_the_calibration_recovers_both_rates():
    assert calibration.calibrate(generations=8) == pytest.approx(calibration.TRUTH, rel=0.1)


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
