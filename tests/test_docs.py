"""The manual's links lead somewhere, and its examples work.

A page's blocks are taken in order, in one empty folder. Python runs, and TOML loads as a recipe.
Each command is parsed, with its recipe and settings. A comment on the line before changes that:

    <!-- run -->         the commands run too; the rest take hours or need CALVIN's download
    <!-- from PATH -->   the block is a quotation of that file
    <!-- needs WHAT -->  the block's Python is only compiled
"""

import pkgutil
import re
import runpy
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
import typer

from dreamformer import catalogue
from dreamformer.evaluation.saved import dream_scores, last_diagnosis, offline_results
from dreamformer.recipes import DEFAULT_RECIPE, load_recipe
from dreamformer.registry import Part, Registry, installed
from dreamformer_cli.app import app
from dreamformer_schemas.base import UserError
from lerobot_sets import CAMERA, STATE, Recording, picture
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
REFERENCE = ROOT / "docs" / "reference"
BLOCK = re.compile(r"(?:<!-- (\w+) ?(.*) -->\n)?```(\w*)\n((?s:.*?))```")
# With no PATH, the shell finds no real program. It only expands each `dreamformer` command.
RECORDER = """dreamformer() { printf '%s\\0' "$@"; printf '\\n'; }
command_not_found_handle() { :; }
source() { :; }
"""
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def text_of(page):
    return page.read_text(encoding="utf-8")


def commands(script):
    shell, env = [shutil.which("bash"), "-e", "-c", RECORDER + script], {"PATH": "/none"}
    done = subprocess.run(shell, env=env, capture_output=True, text=True, check=True)
    return [line.split("\0")[:-1] for line in done.stdout.splitlines()]


def parse(words):
    command = typer.main.get_command(app)
    while hasattr(command, "commands"):
        command, words = command.commands[words[0]], words[1:]
    given = command.make_context("dreamformer", words).params
    if given.get("recipe") != "example":  # tests/kit installs that one
        changes = [each for each in given.get("overrides") or () if not each.startswith("policy.")]
        load_recipe(given.get("recipe") or DEFAULT_RECIPE, changes)


@each_page
def test_the_examples_work(page, tmp_path, monkeypatch, no_workers):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for mark, path, language, code in BLOCK.findall(text_of(page)):
        if mark == "from":
            assert code in text_of(page.parent / path), code
        elif language == "python":
            compiled = compile(code, page.name, "exec")
            if mark != "needs":
                exec(compiled, names)
        elif language == "toml":
            (tmp_path / "mine.toml").write_text(code)
            load_recipe("mine.toml")
        elif language == "sh" and not code.startswith("#!"):
            for words in commands(code):
                assert not (app(words, standalone_mode=False) if mark == "run" else parse(words))


def test_a_wrong_example_would_be_caught():
    (words,) = commands("for n in 1; do dreamformer train wm --set wm.step=$n; done")
    with pytest.raises(UserError, match=r"no setting wm\.step\."):
        parse(words)
    with pytest.raises(Exception, match="No such option"):
        parse(["eval", "--chain", "1"])


@each_page
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(path).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_method_names_code_that_exists_and_the_manual_has_every_command_and_part():
    plugins, manual = ROOT / "plugins" / "dreamformer_plugins", ROOT / "docs"
    for name in re.findall(r"`([\w/]+\.py)`", text_of(manual / "method.md")):
        assert (ROOT / name).exists() or (plugins / name).exists(), name
    for name in typer.main.get_command(app).commands:
        assert f"`{name}" in text_of(manual / "commands.md"), name
    for part in (part for part, package in installed().parts if package == "dreamformer"):
        assert f"`{part.name}`" in text_of(manual / "plugins.md"), part.name


def test_the_functions_and_classes_that_the_manual_names_exist():
    names = re.findall(r"`(dreamformer\w*(?:\.\w+)+)[`(]", "".join(map(text_of, PAGES)))
    assert len(names) > 20
    for name in names:
        pkgutil.resolve_name(name)


def test_the_reference_is_what_the_code_says_in_any_terminal_and_beside_any_plugin(monkeypatch):
    built_in = installed().parts
    strangers = [(Part(name, built_in[0][0].config, "a:b"), "other") for name in ("gpt", "new")]
    monkeypatch.setattr(catalogue, "installed", lambda: Registry([*built_in, *strangers]))
    monkeypatch.setenv("COLUMNS", "20")
    pages = runpy.run_path(str(REFERENCE / "generate.py"))["pages"]()
    assert sorted(pages) == sorted(path.name for path in REFERENCE.glob("*.md"))
    stale = [name for name, text in pages.items() if text != text_of(REFERENCE / name)]
    assert not stale, "docs/reference is out of date. Run `make docs`, and commit what it writes."


def test_the_lerobot_page_leads_from_a_folder_to_a_verdict_and_a_robot(
    tmp_path, monkeypatch, no_workers
):
    monkeypatch.chdir(tmp_path)
    Recording().write(tmp_path / "my-arm")
    seen, sent = {CAMERA: picture(0, 0), STATE: [10, -20]}, []
    brief = {"train": ["--steps", "2", "--workers", "1"], "data": ["--workers", "1"]}
    for *_, language, code in BLOCK.findall(text_of(ROOT / "docs" / "lerobot.md")):
        if language == "python":
            exec(code, {"robot": SimpleNamespace(observe=lambda: seen, send=sent.append)})
        else:
            for words in commands(code):
                assert not app([*words, *brief.get(words[0], [])], standalone_mode=False)
    run = tmp_path / "runs" / "arm"
    (verdict,), (score,) = offline_results(run), dream_scores(run)
    assert list(verdict.action_error) == ["a", "b", "jaw"]
    assert score.labels == last_diagnosis(run).replay_success.labels == verdict.labels
    assert np.shape(sent) == (100, 3)
