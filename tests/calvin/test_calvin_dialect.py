"""CALVIN as vla-eval's client and CALVIN's own evaluator present it to a server."""

import os
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from websockets.sync.client import connect

from dreamformer.serving.client import CalvinModel
from dreamformer.serving.wire import envelope, unpack
from dreamformer_plugins.calvin.chains import official_chains
from dreamformer_plugins.calvin.dialect import STATE, CalvinDialect
from dreamformer_plugins.calvin.real import environment
from dreamformer_plugins.calvin.robot import SPEC
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import Origin
from servers import Echo, ours
from support import needs_calvin

HELLO = {"benchmark": "vla_eval.benchmarks.calvin.benchmark:CALVINBenchmark"}
EGL = Origin(simulator="calvin", renderer="egl")
DIALECT = CalvinDialect()
RNG = np.random.default_rng(0)
SEEN = {name: RNG.integers(256, size=(*size, 3), dtype="u1") for name, size in SPEC.cameras.items()}
SEEN["robot_obs"] = np.arange(1, 16, dtype=np.float32)


def ask(connection, kind, payload):
    connection.send(envelope(kind, payload, 1))
    return unpack(connection.recv(30))["payload"]


def test_vla_evals_client_gets_metres_and_its_pictures_are_restored():
    given = DIALECT.to_server(SEEN) | {"task_description": "go", "reset": True, "seed": 1}
    assert given["images"]["rgb_gripper"].shape == (200, 200, 3)
    assert given["states"].tolist() == [1, 2, 3, 4, 5, 6, 7, 15]
    with ours(echo := Echo(SPEC), SPEC, origin=EGL) as url, connect(url) as client:
        params = ask(client, "hello", HELLO)["observation_params"]
        action = ask(client, "observation", given)["actions"]
    assert params == {"send_wrist_image": True, "send_state": True}
    assert action == pytest.approx([0.02, 0, 0.02, 0.05, 0, 0, 0])
    assert echo.seen["robot_obs"].tolist() == [1, 2, 3, 4, 5, 6, 7, *[0] * 7, 15]
    assert np.abs(echo.seen["rgb_gripper"] - SEEN["rgb_gripper"].astype(int)).mean() < 0.5


@pytest.mark.parametrize(
    ("served", "message"),
    [
        ({"origin": EGL, "readings": {"robot_obs": (0, 7, 8)}}, "entries [7, 8] of robot_obs"),
        ({"origin": Origin(simulator="desk", renderer="tiny")}, "--allow-renderer-mismatch"),
        ({"origin": Origin(renderer="tiny"), "allow_renderer_mismatch": True}, None),
        ({"origin": EGL, "readings": {"robot_obs": STATE}}, None),
    ],
)
def test_a_run_that_would_score_too_low_there_is_refused(served, message):
    with ours(Echo(SPEC), SPEC, **served) as url, connect(url) as client:
        reply = ask(client, "hello", HELLO)
    assert message in reply["error"] if message else "error" not in reply


def test_the_one_file_client_keeps_calvins_own_units_and_readings():
    raw = {"rgb_obs": {k: SEEN[k] for k in SPEC.cameras}, "robot_obs": np.arange(1.0, 16)}
    served = {"origin": EGL, "readings": {"robot_obs": range(15)}}
    with ours(echo := Echo(SPEC), SPEC, **served) as url, closing(CalvinModel(url)) as model:
        first = model.step(raw, "go")
        assert model.step(raw, "go")[1:].tolist() == [1, 1, 1, 0, 0, -1]
        model.reset()
        np.testing.assert_array_equal(model.step(raw, "go"), first)
    np.testing.assert_equal(echo.seen, SEEN)


def test_a_vla_eval_servers_actions_are_in_metres_or_are_refused():
    given = np.float32([0.02, -0.01, 0, 0.05, 0, -0.1, -1])
    assert DIALECT.from_server(given) == pytest.approx([1, -0.5, 0, 1, 0, -2, -1])
    with pytest.raises(UserError, match=r"policy\.convert=false"):
        DIALECT.from_server(np.float32([0.5, 0, 0, 0, 0, 0, 1]))
    assert DIALECT.wanted((), {"send_state": True}) == ("rgb_static", "robot_obs")
    with pytest.raises(UserError, match="absolute"):
        DIALECT.wanted((), {"absolute_action": True})


@needs_calvin
def test_converted_actions_added_to_the_target_move_the_real_arm_alike():
    config = environment.configure(Path(os.environ["CALVIN_ROOT"]).resolve(), "D", egl=False)
    actions = np.float32([[0.8, -0.5, -0.6, 0.4, -0.7, 1, -1]] * 8)

    def hand_after(convert):
        env = environment.open_environment(config)
        env.cameras = []
        start = target = env.reset(**official_chains()[0].start)["robot_obs"][:6]
        for action in actions.copy():
            if convert:
                target = target + (action := DIALECT.to_client(action))[:6]
            seen, *_ = env.step((target[:3], target[3:], int(action[6])) if convert else action)
        environment.close_environment(env)
        return seen["robot_obs"][:7] - [*start, 0]

    assert np.linalg.norm((native := hand_after(False))[:3]) > 0.1
    assert hand_after(True) == pytest.approx(native, abs=1e-3)
