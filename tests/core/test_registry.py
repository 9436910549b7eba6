import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from dreamformer import registry
from dreamformer.catalogue import catalogue
from dreamformer.recipes import load_recipe
from dreamformer.registry import Part, Registry, hookimpl
from dreamformer_schemas.base import UserError
from dreamformer_schemas.parts import RewardConfig
from support import COMMAND, cli, fails, succeeds

HEADER = "from dreamformer.registry import *\nfrom dreamformer_schemas.parts import *\n"


@pytest.mark.parametrize(
    "arguments",
    [
        ["--help"],
        ["train", "wm", "--help"],
        ["plugins", "vq-gan"],
        ["schema"],
        ["cost", "--horizon", "32"],
    ],
)
def test_light_commands_import_neither_torch_nor_a_simulator(arguments):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.stdout and "typer" in imported
    assert not imported & {"torch", "pybullet"}


def install(site, package, **modules):
    """A package whose entry points name these modules, from their text."""
    (info := site / f"{package}-1.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1\n")
    entries = "".join(f"{name} = {name}\n" for name in modules)
    (info / "entry_points.txt").write_text(f"[dreamformer]\n{entries}")
    for name, text in modules.items():
        (site / f"{name}.py").write_text(HEADER + text)
    return {"PYTHONPATH": str(site)}


def offering(what, hook="dreamformer_parts"):
    return f"@hookimpl\ndef {hook}(): return [{what}]\n"


def test_a_strangers_plugin_loads_and_a_broken_one_takes_no_other_with_it(tmp_path):
    causes = {
        "lacking": ("import absent", "No module named 'absent'"),
        "leaving": ("raise SystemExit(3)", "SystemExit"),
        "misspelt": (offering("", "dreamformer_part"), "unknown hook 'dreamformer_part'"),
        "unkind": (offering("Part('x', PartConfig, 'x:y')"), "extends no kind"),
        "stringy": (offering("'my.toml'", "dreamformer_recipes"), "a list of Path"),
    }
    good = offering("Part('[bold]mine', RewardConfig, 'good:Mine')")
    env = install(
        tmp_path, "extra", good=good, **{name: text for name, (text, _) in causes.items()}
    )
    listing = succeeds("plugins", env=env)
    packages = {part["name"]: part["package"] for part in listing["parts"]}
    assert (packages["[bold]mine"], packages["gpt"]) == ("extra", "dreamformer")
    assert listing["broken"].keys() == causes.keys()
    assert all(cause in listing["broken"][name] for name, (_, cause) in causes.items())
    shown = cli("plugins", env=env).stdout
    assert (
        "[bold]mine" in shown
        and "Broken: lacking did not load (ModuleNotFoundError in extra" in shown
    )


def test_two_parts_with_one_name_are_an_error_that_names_both(tmp_path):
    env = install(tmp_path, "rival", rival=offering("Part('l2', RewardConfig, 'rival:L2')"))
    message = "dreamformer and rival both offer the reward 'l2'"
    assert message in fails("plugins", env=env)
    assert message in fails("data", "collect", "--recipe", "quickstart", env=env, cwd=tmp_path)
    assert succeeds("cost", env=env)["rows"]


def test_a_part_whose_code_does_not_load_names_its_package(monkeypatch):
    own = Registry()
    offer = hookimpl(lambda: [Part("mine", RewardConfig, "absent:Mine")])
    own.add(SimpleNamespace(dreamformer_parts=offer), "extra")
    monkeypatch.setattr(registry, "installed", lambda: own)
    with pytest.raises(UserError, match=r"No module named 'absent'.*upgrade extra"):
        registry.build(RewardConfig(name="mine"))


def test_a_parts_settings_are_shown_as_set_takes_them():
    (cloning,) = catalogue("agent/cloning").parts
    settings = {each.key: each for each in cloning.settings}
    assert settings["agent.plan.kl_weight"].default == 0.01  # its own table's, not the class's
    assert settings["agent.batch_size"].description.startswith("Sequences in one update")
    assert settings["agent.plans"].takes == "categorical, gaussian, none"
    assert [settings[f"agent.{k}"].adjustable for k in ("inference.replan_every", "head.bins")] == [
        True,
        False,
    ]
    defaults = {key: each.default for key, each in settings.items() if each.default is not None}
    changes = [f"{key}={json.dumps(default)}" for key, default in defaults.items()]
    assert load_recipe("hulc", changes) == load_recipe("hulc", ["agent.accumulate=1"])
    assert [part.kind for part in catalogue("calvin").parts] == ["benchmark", "data_format"]
    assert 'reward.compares = "both"  (both, h, z)' in cli("plugins", "l2").stdout
    assert "Did you mean 'gpt'" in fails("plugins", "gtp")
