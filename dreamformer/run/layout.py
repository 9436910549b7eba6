"""The names of what a run's folder holds."""

from pathlib import Path

from dreamformer_schemas.run import StageName

MANIFEST = "run.json"
RECIPE = "recipe.toml"
REPORT = "report.html"
COLLECTED = "data"
JUDGES = "judges"
# In the folder of each stage:
STAGE = "stage.json"
PROGRESS = "progress.json"
WEIGHTS = "model.safetensors"
METRICS = "metrics.jsonl"
REFERENCE = "reference.safetensors"
CHECKPOINTS = "checkpoints"
LATENTS = "latents"
FROZEN = f"frozen/{LATENTS}"  # the code of a tokenizer's frozen part
# In the agent's:
WORLD_MODEL = "world_model.safetensors"
# In an export, which has the agent's weights beside these, and no `run.json`:
CONFIG = "config.json"
CLIPS = "clips"
PRETRAINED = "pretrained"
ABSENT_DATA = "training-data"  # where its records say that the data is

NOUNS: dict[StageName, str] = {"wm": "world model", "agent": "agent"}


def step_file(folder: Path, step: int) -> Path:
    return folder / f"step-{step:09d}.safetensors"


def steps_in(folder: Path) -> list[int]:
    return sorted(int(path.stem[5:]) for path in folder.glob(f"step-{'[0-9]' * 9}.safetensors"))
