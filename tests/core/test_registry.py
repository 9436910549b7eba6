import subprocess
import sys
from types import SimpleNamespace

import pytest

from dreamformer.cost import cost_table
from dreamformer.registry import Part, Registry, hookimpl
from dreamformer_schemas.base import UserError
from dreamformer_schemas.parts import RewardConfig
from support import COMMAND, cli, fails, succeeds


@pytest.mark.parametrize(
    "arguments", [["--help"], ["train", "wm", "--help"], ["plugins"], ["cost", "--horizon", "32"]]
)
def test_light_commands_import_neither_torch_nor_a_simulator(arguments):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.stdout and "typer" in imported
    assert not imported & {"torch", "pybullet"}


def test_a_strangers_plugin_loads_and_a_broken_one_takes_no_other_with_it(tmp_path):
    (tmp_path / "extra.py").write_text(
        "from dreamformer.registry import Part, hookimpl\n"
        "from dreamformer_schemas.parts import RewardConfig\n"
        "@hookimpl\n"
        "def dreamformer_parts(): return [Part('[bold]mine', RewardConfig, 'extra:Mine')]\n"
    )
    info = tmp_path / "extra-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: extra\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[dreamformer]\nbad = absent\ngood = extra\n")
    env = {"PYTHONPATH": str(tmp_path)}
    listing = succeeds("plugins", env=env)
    packages = {part["name"]: part["package"] for part in listing["parts"]}
    assert (packages["[bold]mine"], packages["gpt"]) == ("extra", "dreamformer")
    assert "absent" in listing["broken"]["bad"]
    assert "[bold]mine" in cli("plugins", env=env).stdout


def test_two_parts_with_one_name_are_an_error_that_names_both():
    registry = Registry()
    for package in ("first", "second"):
        offer = hookimpl(lambda: [Part("same", RewardConfig, "nowhere:Nothing")])
        registry.add(SimpleNamespace(dreamformer_parts=offer), package)
    with pytest.raises(UserError, match="first and second both offer the reward 'same'"):
        registry.part("reward", "same")


def test_cost_gives_table_iv():
    rows = {row["method"]: row for row in succeeds("cost", "--horizon", 32)["rows"]}
    assert {name: (row["cached_tokens"], row["attention_pairs"]) for name, row in rows.items()} == {
        "DINO-WM": (588, 3_687_936),
        "CompACT": (32, 32_768),
        "IRIS": (512, 262_144),
        "DreamFormer": (32, 1_024),
    }
    assert (rows["IRIS"]["causal_pairs"], rows["DreamFormer"]["causal_pairs"]) == (131_328, 528)
    ours = rows["DreamFormer"]
    counts = ours["rollout_cached_tokens"], ours["rollout_pairs"], ours["context_pairs"]
    assert counts == (47, 992, 1128 - 992)


def test_cost_without_context_counts_a_window_that_is_still_filling():
    dino, *_, ours = cost_table(horizon=5, context=0).rows
    assert (ours.rollout_cached_tokens, ours.rollout_pairs) == (4, 1 + 2 + 3 + 4)
    assert (dino.rollout_cached_tokens, dino.rollout_pairs) == (588, 196**2 * (1 + 2 + 3 + 3))


@pytest.mark.parametrize(
    ("option", "value"), [("--horizon", 0), ("--horizon", 10**30), ("--context", -1)]
)
def test_cost_refuses_sizes_that_cannot_be(option, value):
    assert f"{option} {value}: give a number from" in fails("cost", option, value)
