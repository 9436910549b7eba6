"""`--policy module:attr` and `--policy ws://...`."""

import json
import socket
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed

from dreamformer.evaluation.environment import open_environment
from dreamformer.evaluation.evaluate import evaluate
from dreamformer.evaluation.folder import Folder, results_of
from dreamformer.evaluation.outside import find_connector
from dreamformer.evaluation.policies import identified
from dreamformer.evaluation.protocol import Shard
from dreamformer.evaluation.provenance import Training, only_named, require_withheld
from dreamformer.evaluation.rollout import rollout
from dreamformer.evaluation.runner import ChainRunner
from dreamformer.serving.wire import envelope, pack, unpack
from dreamformer_schemas.base import UserError
from dreamformer_schemas.recipe import EvalSettings
from servers import ours, theirs

pytestmark = pytest.mark.usefixtures("line_world")
WAYS = {"go left": -1, "go right": 1, "go up": 0}
SENTENCES = {text.split()[1]: text for text in WAYS}


def score(path, policy, *overrides, **options):
    options = {"simulator": "line", "policy": policy, "workers": 1} | options
    return evaluate(path, overrides=["eval.steps=6", "eval.videos=0", *overrides], **options)


def run_chain(policy, *overrides):
    """Chain 0, in this process: left, right and left from -6."""
    env, connector = open_environment({"name": "line"}), find_connector(policy, overrides)
    runner = ChainRunner(env, lambda: connector.policy(env.benchmark), SENTENCES, 6, 0)
    return runner(env.benchmark.chains()[0])


def test_a_function_takes_settings_and_its_results_hold_no_secret(tmp_path):
    changes = "policy.pace=1.5", "policy.api_key=hidden", "eval.videos=1"
    result = score(tmp_path, "own_policies:walk", *changes, chains=3)
    assert [chain.steps for chain in result.chains] == [(2, 2, 2), (2, 2, 2), (2, 6)]
    assert (result.policy, result.inference) == ("own_policies:walk", {"pace": 1.5})
    assert [video.success for video in result.videos] == [True, False]
    assert "hidden" not in result.model_dump_json()


def test_no_spelling_of_a_secret_is_recorded(line_world):
    names = "x-api-key", "accessToken", "Authorization", "APIKey", "HF_TOKEN", "db.password"
    harmless = {"max_tokens": 3, "monkey": "a@b", "keyFrames": 2}
    urls = ["https://me:p@ss@host/a@b?n=1&apiKey=hidden", "ws://hidden@host"]
    settings = {"headers": dict.fromkeys(names, "hidden"), "urls": urls, **harmless}
    who = identified("it", line_world.Walker, line_world.LineWorld.spec, "id", settings=settings)
    urls = ["https://host/a@b?n=1&apiKey=", "ws://host"]
    assert who.inference == {"headers": {}, "urls": urls, **harmless}


def test_a_server_sends_its_simulators_numbers_and_only_the_names_of_its_texts():
    plain = {"name": "gymnasium", "steps": 9, "kwargs": {"wind": True}}
    whole = plain | {"id": "mine:Arm-v0", "kwargs": {"wind": True, "xml": ["/mine.xml"]}}
    own = EvalSettings(sim=whole | {"root": "/mine"})
    sent = Training({}, (), {}).provenance(own).settings
    assert "mine" not in sent.model_dump_json()
    assert only_named(sent).sim == only_named(own).sim == plain
    with pytest.raises(UserError, match=r"sets 'sim\.kwargs\.xml', 'sim\.id'\. "):
        require_withheld(sent, only_named(sent))
    with pytest.raises(UserError, match=r"sets 'sim\.kwargs\.xml'\. "):
        require_withheld(sent, EvalSettings(sim=plain | {"id": "mine:Arm-v0"}))
    require_withheld(sent, EvalSettings(sim=whole))


def test_a_random_object_gives_the_same_in_shards_and_is_standard(tmp_path):
    whole = score(tmp_path / "whole", "own_policies:Drunk")
    assert whole.standard and len({chain.steps for chain in whole.chains}) > 3
    assert not score(tmp_path, "own_policies:Drunk", shard=Shard(1, 2)).complete
    assert score(tmp_path, "own_policies:Drunk") == whole
    changed = score(tmp_path, "own_policies:Drunk", "policy.most=0.3")
    assert (changed.avg_seq_len, len(results_of(tmp_path))) == (0, 2)


def test_each_form_is_reset_before_each_instruction():
    file = Path(__file__).with_name("plugin") / "own_policies.py"
    record, actions = run_chain("own_policies:drunk")
    assert actions[:, 1].tolist() == [n + 1 for steps in record.chain.steps for n in range(steps)]
    assert len(record.chain.steps) > 1
    for form in (("own_policies:load", "policy.most=1"), (f"{file}:Drunk",)):
        np.testing.assert_array_equal(run_chain(*form)[1], actions)


def test_a_chunk_is_carried_out_and_the_rules_apply():
    assert run_chain("own_policies:chunks")[1][:4].tolist() == [[1, -6], [2, -6], [1, -3], [2, -3]]
    assert run_chain("own_policies:Peeker")[0].reasons == (
        "the policy reads secret, which the robot cannot sense",
        "the policy is not reset before each instruction",
    )


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (["own_policies:broken"], r"(?s)own_policies.py\", line \d+.*KeyError: 'secret'"),
        (["own_policies:wide"], r"\(1, 7\), but an action here is 2"),
        (["own_policies:silent"], "answered with None"),
        (["own_policies:load"], r"takes \(most\), and was given no settings"),
        (["own_policies:Drunk", "policy.mots=1"], r"takes \(most=1\), and was given policy.mots"),
        (["own_policies:WAYS"], "cannot be called"),
        (["own_policies:run"], "no attribute 'run'"),
        (["absent.py:run"], "not a file"),
        (["localhost:8000"], "ws://HOST:PORT"),
        (["ws://"], "not a URL"),
        (["ws://127.0.0.1:0", "policy.timeuot=1"], "'timeout'"),
    ],
)
def test_a_wrong_policy_is_explained(form, message):
    with pytest.raises(UserError, match=message):
        run_chain(*form)


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (["own_policies:Drunk"], {"serve": True}, "Leave out --serve"),
        (["own_policies:walk"], {"shard": Shard(1, 2)}, "the same --policy-id"),
        (["walker", "policy.pace=1"], {}, "no setting policy.pace"),
    ],
)
def test_a_wrong_option_leaves_nothing(tmp_path, given, options, message):
    with pytest.raises(UserError, match=message):
        score(tmp_path, *given, **options)
    assert not any(tmp_path.iterdir())


def test_a_rollout_needs_no_run(tmp_path):
    options = {"simulator": "line", "steps": 3}
    typed = rollout(tmp_path, ["go right"], policy="own_policies:walk", **options)
    assert typed.instructions[0].tasks_done == {"right": 3} and Path(typed.video).exists()
    own = rollout(tmp_path, policy="cheat", **options)
    assert [said.tasks_done for said in own.instructions] == [
        {"left": 3},
        {"right": 3},
        {"left": 3},
    ]


class Walking:
    """A server as vla-eval's are, which fails in the manner of `fault` at its 12th action."""

    def __init__(self, fault=None, **hello):
        self.fault, self.hello, self.heard, self.actions = fault, hello, [], 0

    def __call__(self, client):
        with suppress(ConnectionClosed):
            for message in map(unpack, client):
                self.heard.append(message)
                seq, text = message["seq"], message["payload"].get("task_description")
                self.actions += bool(text)
                if message["type"] == "hello":
                    client.send(envelope("hello", {"model_server": "Walk", **self.hello}, seq))
                elif text and not (self.fault and self.actions == 12):
                    client.send(envelope("action", {"actions": [WAYS[text], 0]}, seq))
                elif text and self.fault == "dies":
                    client.socket.shutdown(socket.SHUT_RDWR)
                elif text and self.fault == "errs":
                    client.send(envelope("error", {"error": "out of memory"}, seq))


@pytest.mark.parametrize("fault", ["dies", "errs"])
def test_a_server_that_fails_gives_no_score_and_the_evaluation_resumes(tmp_path, fault):
    with theirs(Walking(fault)) as url, pytest.raises(UserError) as raised:
        score(tmp_path, url.replace("//", "//me:hidden@"), chains=3)
    message, [(_, partial)] = str(raised.value), results_of(tmp_path)
    assert {"dies": "has gone", "errs": "out of memory"}[fault] in message
    assert (partial.complete, [chain.score for chain in partial.chains]) == (False, [3])
    with theirs(again := Walking()) as url:
        result = score(tmp_path, url, chains=3, policy_id=message.split()[-1].rstrip("."))
    assert ([chain.score for chain in result.chains], again.actions) == ([3, 3, 1], 18)
    stored = (Folder.of(tmp_path, result).path / "evaluation.json").read_text()
    assert json.loads(stored)["policy"] == "Walk"
    assert "hidden" not in stored + message and "127.0.0.1" not in stored


def test_a_server_that_stalls_or_is_absent_is_an_error():
    (stalling := Walking("stalls")).actions = 11
    with theirs(stalling) as url, pytest.raises(UserError, match=r"did not answer in 0\.3 s"):
        run_chain(url, "policy.timeout=0.3")
    with socket.socket() as unused, pytest.raises(UserError, match="cannot be reached"):
        unused.bind(("127.0.0.1", 0))
        run_chain(f"ws://127.0.0.1:{unused.getsockname()[1]}")


def test_a_vla_eval_server_gets_only_sensors_and_an_episode_for_each_instruction():
    with theirs(server := Walking()) as url:
        run_chain(url)
    one = ["episode_start", *["observation"] * 3, "episode_end"]
    assert [message["type"] for message in server.heard] == ["hello", *one * 3][:-1]
    first = server.heard[2]["payload"]
    assert set(first) == {"images", "states", "task_description"}
    assert (first["images"]["eye"].shape, first["states"].tolist()) == ((20, 28, 3), [-6])


def test_a_server_that_changes_its_policy_midway_is_refused(line_world):
    with theirs(server := Walking(fingerprint="one")) as url:
        connector = find_connector(url, [])
        assert connector.policy(line_world.LineWorld()).fingerprint() == "one"
        server.hello["fingerprint"] = "two"
        with pytest.raises(UserError, match="another policy"):
            connector.policy(line_world.LineWorld())


def test_an_openpi_server_gets_its_own_keys_and_its_chunks_are_carried_out():
    def openpi(client):
        client.send(pack({}))
        for seen in map(unpack, client):
            if "x" in seen:
                actions = np.float32([[-1, seen["x"][0]]] * 5)
                client.send(pack({"actions": actions}, openpi=True))

    changes = "policy.protocol=openpi", "policy.rename.hand=x", "policy.execute=2"
    with theirs(openpi) as url:
        assert run_chain(url, *changes)[1][:5, 1].tolist() == [-6, -6, -8, -9, -9]
        with pytest.raises(UserError, match=r"policy\.protocol"):
            run_chain(url)


def test_a_locked_server_takes_a_key_file(line_world, tmp_path):
    (key := tmp_path / "key").write_text("secret\n")
    with ours(line_world.Walker(), line_world.LineWorld.spec, key="secret") as url:
        assert run_chain(url, f"policy.key_file={key}")[0].chain.score > 0
        with pytest.raises(UserError, match=r"policy\.key_file"):
            run_chain(url)
