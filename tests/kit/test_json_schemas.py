import json
import tomllib

import pytest
from jsonschema import Draft202012Validator

from dreamformer.json_schemas import NAMES, json_schema
from dreamformer.recipes import load_recipe
from dreamformer.registry import installed
from support import ROOT, fails_here, succeeds_here

RECIPE = Draft202012Validator(json_schema("recipe"))
RELEASED = ROOT / "tests" / "fixtures" / "run_v1"


@pytest.mark.parametrize("path", [path for path, _ in installed().recipes], ids=lambda p: p.stem)
def test_a_real_recipe_file_is_valid(path):
    RECIPE.validate(tomllib.loads(path.read_text(encoding="utf-8")))


@pytest.mark.parametrize("name", ["cpu", "hulc"])
def test_a_recipe_is_valid_as_a_run_saves_it(name):
    RECIPE.validate(load_recipe(name).model_dump(mode="json", exclude_none=True))


@pytest.mark.parametrize(
    "text",
    [
        "wm.batchsize = 4",
        "wm.batch_size = 0",
        "worldmodel.steps = 1",
        'reward.name = "l3"',
        'tokenizer = { name = "keypoints", categories = 8 }',
        'at.small.agent.plan.heads = "many"',
        "at.huge.wm.steps = 1",
        "loggers.tensorbord = {}",
    ],
)
def test_a_mistake_is_not(text):
    assert not RECIPE.is_valid(tomllib.loads(text))


def test_the_command_writes_schemas_that_real_results_meet(tmp_path):
    assert len(succeeds_here("schema", "--out", tmp_path)) == len(NAMES)
    schemas = {name: json.loads((tmp_path / f"{name}.schema.json").read_text()) for name in NAMES}
    for schema in schemas.values():
        Draft202012Validator.check_schema(schema)
    short = "--run", tmp_path, "--policy", "random", "--chains", 1, "--set", "eval.steps=2"
    results = {
        "eval": succeeds_here("eval", *short),
        "cost": succeeds_here("cost"),
        "plugins": succeeds_here("plugins", "gpt"),
        "stage": json.loads((RELEASED / "agent" / "stage.json").read_text()),
    }
    for name, result in results.items():
        validator = Draft202012Validator(schemas[name])
        validator.validate(result)
        assert not validator.is_valid({})
    assert "Did you mean 'eval'" in fails_here("schema", "evals")
