"""The manual's links lead somewhere, and its examples work.

A page's blocks are taken in order, in one empty folder. Python runs, and TOML loads as a recipe.
Each command is parsed, with its recipe and settings. A comment on the line before changes that:

    <!-- run -->         the commands run too; the rest take hours or need CALVIN's download
    <!-- from PATH -->   the block is a quotation of that file
    <!-- needs WHAT -->  the block's Python is only compiled
"""

import re
import shutil
import subprocess

import pytest
import typer

from dreamformer.recipes import DEFAULT_RECIPE, load_recipe
from dreamformer.registry import installed
from dreamformer_cli.app import app
from dreamformer_schemas.base import UserError
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:<!-- (\w+) ?(.*) -->\n)?```(\w*)\n((?s:.*?))```")
# With no PATH, the shell finds no real program. It only expands each `dreamformer` command.
RECORDER = """dreamformer() { printf '%s\\0' "$@"; printf '\\n'; }
command_not_found_handle() { :; }
source() { :; }
"""
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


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
        load_recipe(given.get("recipe") or DEFAULT_RECIPE, given.get("overrides") or ())


@each_page
def test_the_examples_work(page, tmp_path, monkeypatch):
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
        assert (ROOT / name).exists() or any(plugins.rglob(name)), name
    for name in typer.main.get_command(app).commands:
        assert f"`{name}" in text_of(manual / "commands.md"), name
    for part, _ in installed().parts:
        assert f"`{part.name}`" in text_of(manual / "plugins.md"), part.name
