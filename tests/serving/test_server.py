"""The server, with messages written as vla-eval's and openpi's clients write them."""

import ast
import http.client
import io
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import msgpack
import numpy as np
import pytest
from PIL import Image
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

from dreamformer.serving import client as one_file
from dreamformer.serving import server
from dreamformer.serving.access import listen, read_key
from dreamformer.serving.client import Client
from dreamformer.serving.fields import find_fields
from dreamformer.serving.shared import SharedPolicy
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec, Origin
from dreamformer_schemas.serving import ArraySpec
from servers import Echo, ours, theirs

SPEC = DataSpec(cameras={"eye": (6, 8)}, vectors={"arm": 2}, action_size=4, sensors=("arm",))
PICTURE = np.arange(144, dtype=np.uint8).reshape(6, 8, 3)
SEEN = {"eye": PICTURE, "arm": [0.5, 0]}
KEY = "0123456789abcdef"


@pytest.fixture(scope="module")
def echo():
    with ours(policy := Echo(SPEC), SPEC) as policy.url:
        yield policy


def array(values, key=str):
    parts = {"data": values.tobytes(), "dtype": values.dtype.str, "shape": values.shape}
    return {key(name): value for name, value in (parts | {"__ndarray__": True}).items()}


def image(picture, kind="png"):
    picture.save(file := io.BytesIO(), kind)
    return {"__image__": True, "format": "png", "data": file.getvalue(), "shape": [6, 8, 3]}


def message(kind, payload, seq=7):
    return msgpack.packb({"type": kind, "payload": payload, "seq": seq, "timestamp": 0.0})


def observation(**changes):
    given = {"images": {"eye": image(Image.fromarray(PICTURE))}, "states": array(np.ones(2))}
    return message("observation", given | {"task_description": "go"} | changes)


def ask(connection, data):
    connection.send(data)
    reply = msgpack.unpackb(connection.recv(30))
    assert set(reply) == {"type", "payload", "seq", "timestamp"}
    return reply


def act(connection, **changes):
    reply = ask(connection, observation(**changes))
    assert (reply["type"], reply["seq"]) == ("action", 7)
    action = reply["payload"]["actions"]
    return np.frombuffer(action["data"], action["dtype"]).reshape(action["shape"]).tolist()


def test_vla_evals_protocol_marks_episodes_and_instructions(echo):
    with connect(echo.url) as client:
        hello = ask(client, message("hello", {"protocol_version": 1}))["payload"]
        assert hello["fields"]["eye"] == {"shape": [6, 8, 3], "dtype": "uint8"}
        assert (hello["fingerprint"], hello["action_spec"]["actions"]["dims"]) == ("print", 4)
        client.send(message("episode_start", {"task": {}}))
        steps = [{}, {}, {"episode_restart": True}, {"task_description": "stop"}]
        actions = [act(client, **step) for step in steps]
        assert [action[1:] for action in actions] == [[0, 1, 1], [1, 1, 1], [2, 2, 1], [3, 3, 1]]
        client.send(message("episode_start", {"task": {}}))
        assert act(client) == actions[0]
    np.testing.assert_array_equal(echo.seen["eye"], PICTURE)


def test_openpis_protocol_speaks_first_and_hangs_up_after_an_error(echo):
    seen = {"observation/eye": PICTURE, "observation/state": np.ones(2)}
    seen = {name: array(value, str.encode) for name, value in seen.items()} | {"prompt": "go"}
    seed = {b"__npgeneric__": True, b"data": 5, b"dtype": "<i8"}
    with connect(f"{echo.url}/openpi") as client:
        assert msgpack.unpackb(client.recv())["fingerprint"] == "print"
        for more, step in (({"reset": True, "seed": seed}, 0), ({}, 1)):
            client.send(msgpack.packb(seen | more))
            expected = msgpack.packb(array(np.float32([[5, step, 1, 1]]), str.encode))
            assert msgpack.unpackb(client.recv())["actions"] == msgpack.unpackb(expected)
        client.send(msgpack.packb({"prompt": "go"}))
        assert "no keys for eye" in client.recv()
        with pytest.raises(ConnectionClosedError, match="1011"):
            client.recv()


BAD = {
    "must be binary": "hello",
    "not msgpack": b"\xc1",
    "a msgpack map": msgpack.packb([1]),
    "needs a payload": msgpack.packb({"prompt": "go"}),
    "no type of message": message("dance", {}),
    "holds object": observation(states=array(np.ones(2)) | {"dtype": "O"}),
    "cannot reshape": observation(states=array(np.ones(2)) | {"shape": [10**12]}),
    "not an array": observation(states="1, 2"),
    "not finite": observation(states=[float("nan"), 0]),
    "no keys for eye": observation(images={}),
    "32 MB": observation(images={"eye": image(Image.new("1", (4000, 4000)))}),
    "cannot identify": observation(images={"eye": image(Image.fromarray(PICTURE), "bmp")}),
    "20,000 values": observation(more=[[[]] * 200] * 200),
    "A key may have 200": observation(**{"k" * 201: {"inner": 0}}),
    "200 characters": observation(more={b"k" * 201: 0}),
    "a plain one": observation(states=array(np.ones(2)) | {"dtype": "b," * 1000}),
    "dtype must": observation(states=array(np.ones(2)) | {"dtype": {"names": [], "formats": []}}),
    "500 characters": observation(task_description="a" * 501),
    "seed must": observation(reset=True, seed=-1),
    "true or false": observation(reset="yes"),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_message_gets_an_error_and_changes_no_carry(echo, cause):
    with connect(echo.url) as client, connect(echo.url) as other:
        assert act(client)[1] == act(other)[1] == 0
        assert cause in ask(client, BAD[cause])["payload"]["error"]
        assert act(client)[1:3] == act(other)[1:3] == [1, 1]


def test_too_long_a_message_and_too_many_clients_are_turned_away(monkeypatch):
    monkeypatch.setattr(server, "LARGEST_MESSAGE", 2000)
    monkeypatch.setattr(server, "MOST_CLIENTS", 2)
    with ours(Echo(SPEC), SPEC) as url, connect(url) as client, connect(url) as other:
        assert act(client) == act(other)
        with pytest.raises(InvalidStatus, match="503"):
            Client(url)
        with pytest.raises(ConnectionClosedError, match="1009"):
            ask(client, bytes(2001))
        assert act(other)[1] == 1


def test_32_clients_each_have_their_own_carry(echo):
    def drive(seed):
        with closing(Client(echo.url)) as client:
            client.reset(seed)
            return [client.step(SEEN, "go").tolist() for _ in range(5)]

    with ThreadPoolExecutor(32) as threads:
        driven = list(threads.map(drive, range(32)))
    assert driven == [[[seed, step, 1, 0.5] for step in range(5)] for seed in range(32)]


@pytest.mark.parametrize(("largest", "bad", "expected"), [(8, 9, [3]), (2, 9, [2, 1]), (8, 2, [3])])
def test_requests_that_wait_form_a_batch_in_which_a_bad_one_fails_alone(largest, bad, expected):
    sizes, busy = [], threading.Event()

    class Slow(Echo):
        def act_batch(self, observations, carries):
            busy.set()
            while not sizes and len(shared._waiting) < 3:
                time.sleep(0.001)
            sizes.append(len(observations))
            return super().act_batch(observations, carries)

    with closing(SharedPolicy(Slow(SPEC), largest)) as shared, ThreadPoolExecutor(4) as threads:
        answers = []
        for n in range(4):
            answers.append(
                threads.submit(shared.act, {"arm": [np.nan if n == bad else n]}, [n] * 3)
            )
            busy.wait()
        for n, answer in enumerate(answers):
            assert answer.exception() if n == bad else answer.result()[0].tolist() == [n] * 4
    assert sizes[1 : 1 + len(expected)] == expected


def test_an_action_is_held_as_in_training_unless_our_evaluator_holds_it():
    with ours(Echo(SPEC), SPEC, origin=Origin(action_repeat=2), sentence="go") as url:
        for hello, steps in (({}, [0, 0, 1]), ({"evaluator": "dreamformer"}, [0, 1, 2])):
            with connect(url) as client:
                ask(client, message("hello", hello))
                assert [act(client, task_description=None)[1] for _ in steps] == steps


def test_an_observation_is_checked_even_while_an_action_is_held():
    def check(seen):
        if len(seen["arm"]) != 2:
            raise UserError("too wide")
        return seen

    with (
        ours(Echo(SPEC), SPEC, origin=Origin(action_repeat=2), check=check) as url,
        connect(url) as client,
    ):
        first = act(client)
        assert ask(client, observation(states=[1, 2, 3]))["payload"] == {"error": "too wide"}
        assert act(client) == first


def test_a_key_is_needed_for_all_but_the_health_check():
    with ours(Echo(SPEC), SPEC, key=KEY) as url:
        for wrong in (None, KEY[:-1], "é"):
            with pytest.raises(InvalidStatus, match="401"):
                Client(url, wrong)
        for client in (Client(url, KEY), Client(url.replace("//", f"//me:{KEY}@"))):
            with closing(client):
                assert client.step(SEEN, "go")[3] == 0.5
        for path, answer in (("/health", b'{"status": "ok"}\n'), ("/healthz", b"OK\n")):
            with closing(http.client.HTTPConnection(url.removeprefix("ws://"))) as probe:
                probe.request("GET", path)
                assert probe.getresponse().read() == answer


def test_with_no_key_it_is_closed_to_other_machines_and_to_web_pages(echo):
    with pytest.raises(UserError, match=r"--key-file.*--trust-network"):
        listen("0.0.0.0", 0, False)
    with pytest.raises(InvalidStatus, match="403"), connect(echo.url, origin="http://localhost"):
        pass
    with pytest.raises(UserError, match="another --host or --port"):
        listen("127.0.0.1", int(echo.url.rpartition(":")[2]), False)


def test_a_key_file_holds_one_long_word(tmp_path):
    (path := tmp_path / "key").write_text(f"{KEY}\r\n", "utf-8-sig")
    assert read_key(path, 16) == KEY
    for text in ("", "short", f"{KEY}\n{KEY}"):
        path.write_text(text)
        with pytest.raises(UserError, match="16 to 1000"):
            read_key(path, 16)


def test_fields_are_found_by_name_and_never_guessed():
    camera, vector = (
        ArraySpec(shape=(1, 1, 3), dtype="uint8"),
        ArraySpec(shape=(1,), dtype="float32"),
    )
    fields = {"observation.images.top": camera, "observation.state": vector}
    for given, renamed in (
        ({"observation.images.top": 1, "images": {"top": 0}, "observation.state": 2}, {}),
        ({"images": {"top": 1}, "states": 2}, {}),
        ({"observation/top": 1, "observation/state": 2}, {}),
        ({"images": {"front": 1, "top": 0}, "state": 2}, {"observation.images.top": "front"}),
    ):
        assert list(find_fields(given, fields, renamed).values()) == [1, 2]
    for given in ({"front": 1, "state": 2}, {"a/top": 1, "b/top": 1, "state": 2}):
        with pytest.raises(UserError, match=r"--rename KEY=observation\.images\.top"):
            find_fields(given, fields, {})
    with pytest.raises(UserError, match=r"no keys for left\.rgb"):
        find_fields({"rgb": 1}, {"left.rgb": camera, "right.rgb": camera}, {})


def test_the_client_never_takes_a_late_action_for_the_next_one():
    def stalls(connection):
        connection.recv()
        connection.send(message("hello", {}))
        list(connection)

    with theirs(stalls) as url:
        (client := Client(url)).timeout = 0.01
        with pytest.raises(TimeoutError):
            client.step(SEEN, "go")
        with pytest.raises(Exception, match="sent 1000"):
            client.step(SEEN, "go")


def test_the_client_gives_up_on_a_server_that_has_stopped_reading():
    done = threading.Event()

    def deaf(connection):
        connection.recv()
        connection.send(message("hello", {}))
        with connection.protocol_mutex:  # its reading thread needs this
            done.wait(20)

    with theirs(deaf) as url:
        client = Client(url, timeout=0.5)
        with pytest.raises(TimeoutError, match="stopped reading"):
            client.step({"eye": np.zeros(20_000_000, np.uint8)}, "go")
        done.set()


def test_the_client_stands_alone_in_python_3_8():
    tree = ast.parse(Path(one_file.__file__).read_text(), feature_version=(3, 8))
    imported = {
        (getattr(node, "module", None) or node.names[0].name).partition(".")[0]
        for node in ast.walk(tree)
        if isinstance(node, ast.Import | ast.ImportFrom)
    }
    assert imported - sys.stdlib_module_names == {"msgpack", "numpy", "websockets"}
