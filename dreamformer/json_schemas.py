"""JSON Schemas: of recipe files as people write them, and of what the commands print and save."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from dreamformer.recipes import SECTIONS
from dreamformer.recipes.files import SIZES
from dreamformer.registry import installed
from dreamformer.runtime.files import replacing
from dreamformer.runtime.spelling import suggest
from dreamformer_schemas import (
    bench,
    catalogue,
    comparison,
    cost,
    diagnosis,
    doctor,
    dream,
    dream_score,
    export,
    offline,
    results,
    run,
    serving,
    store,
    watching,
)
from dreamformer_schemas.agent_parts import HeadConfig, ObjectiveConfig, PlannerConfig
from dreamformer_schemas.base import UserError
from dreamformer_schemas.parts import PartConfig

Json = dict[str, Any]

DIALECT = {"$schema": GenerateJsonSchema.schema_dialect}
RESULTS: dict[str, type[BaseModel]] = {
    "eval": results.EvalResult,
    "eval-offline": offline.OfflineResult,
    "eval-in-dreams": dream_score.DreamScore,
    "rollout": results.RolloutResult,
    "serve": serving.ServeResult,
    "report": comparison.Comparison,
    "export": export.ExportSummary,
    "export-config": export.ExportConfig,
    "train": run.StageSummary,
    "train-dry-run": watching.DryRun,
    "dream": dream.DreamResult,
    "diagnose": diagnosis.Diagnosis,
    "cost": cost.CostTable,
    "bench": bench.BenchResult,
    "doctor": doctor.Checkup,
    "plugins": catalogue.Catalogue,
    "data-info": store.DataInfo,
    "run": run.RunManifest,
    "stage": run.StageManifest,
    "store": store.StoreManifest,
}
NAMES = ("recipe", *RESULTS)


def json_schema(name: str) -> Json:
    if name not in NAMES:
        raise UserError(f"There is no schema {name!r}. {suggest(name, NAMES)}")
    if name == "recipe":
        return DIALECT | _recipe()
    return DIALECT | RESULTS[name].model_json_schema(mode="serialization")


def write_schemas(folder: Path, names: Sequence[str] | None = None) -> list[Path]:
    schemas = {folder / f"{name}.schema.json": json_schema(name) for name in names or NAMES}
    folder.mkdir(parents=True, exist_ok=True)
    for path, schema in schemas.items():
        with replacing(path) as scratch:
            scratch.write_text(json.dumps(schema, indent=2) + "\n", encoding="utf-8")
    return list(schemas)


def _recipe() -> Json:
    """With the parts that are installed. Nothing is required, since a file may extend another."""
    registry = installed()
    models = dict.fromkeys([*SECTIONS.values(), *(part.config for part, _ in registry.parts)])
    found, shared = models_json_schema([(model, "validation") for model in models])
    for definition in shared["$defs"].values():
        definition.pop("required", None)

    def choices(kind: str) -> dict[str, Json]:
        return {part.name: found[part.config, "validation"] for part in registry.of_kind(kind)}

    sections = {
        key: _one_of(choices(key)) if issubclass(model, PartConfig) else found[model, "validation"]
        for key, model in SECTIONS.items()
    }
    for base, kind in ((HeadConfig, "head"), (PlannerConfig, "planner")):
        shared["$defs"][base.__name__] = _one_of(choices(kind))
    shared["$defs"][ObjectiveConfig.__name__] = {"anyOf": list(choices("objective").values())}
    sections["loggers"] = _table(choices("logger"))
    known = sorted(path.stem for path, _ in registry.recipes)
    extends = {"type": "string", "description": "A recipe's name, or a file.", "examples": known}
    at = _table(dict.fromkeys(SIZES, _table(sections)))
    top = sections | {"extends": extends, "size": {"enum": list(SIZES)}, "at": at}
    return {"title": "DreamFormer recipe"} | _table(top) | shared


def _one_of(parts: dict[str, Json]) -> Json:
    """The settings of the part that is named; if the name is inherited, of any."""
    named = [
        {"if": {"properties": {"name": {"const": name}}, "required": ["name"]}, "then": settings}
        for name, settings in parts.items()
    ]
    name = {"name": {"enum": sorted(parts)}}
    return {"type": "object", "properties": name, "allOf": named, "anyOf": list(parts.values())}


def _table(properties: Json) -> Json:
    return {"type": "object", "properties": properties, "additionalProperties": False}
