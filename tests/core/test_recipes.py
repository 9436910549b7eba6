import tomllib

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

import toys
from dreamformer.data.splits import find_split
from dreamformer.recipes import load_recipe, override
from dreamformer.registry import installed
from dreamformer.runtime.differences import differences
from dreamformer_schemas.base import UserError
from dreamformer_schemas.parts import LatentSpec, StateSpec

TINY = load_recipe("tiny")
KEYS = sorted(differences({}, TINY.model_dump(mode="json")))
MINE = 'extends = "tiny"  # réglé à la main\n[wm]\nbatch_size = 6\n'


def changed(recipe):
    return differences(TINY.model_dump(mode="json"), recipe.model_dump(mode="json"))


def as_saved(recipe):
    return tomli_w.dumps(recipe.model_dump(mode="json", exclude_none=True))


def test_the_paper_recipe_holds_tables_v_and_vi():
    recipe = load_recipe("paper")
    wm, gpt, vae, agent = recipe.wm, recipe.sequence_model, recipe.tokenizer, recipe.agent
    assert (wm.batch_size, wm.sequence_length, gpt.blocks, gpt.heads) == (16, 64, 5, 12)
    assert (gpt.width, vae.categories, vae.classes) == (768, 64, 32)
    assert (wm.learning_rate, wm.epsilon, wm.weight_decay) == (1e-4, 1e-5, 0.05)
    assert (wm.gradient_clip, vae.reconstruction_weight, vae.entropy_weight) == (100, 0.05, 10)
    assert (gpt.kl_weights(0), gpt.kl_weights(250_000)) == ((0.1, 1), (0.5, 2))
    assert (agent.batch_size, agent.horizon, agent.context, agent.goal_size) == (512, 32, 16, 32)
    assert (agent.plan.categories, agent.plan.classes, agent.plan.kl_weight) == (32, 32, 0.1)
    assert (agent.contrastive_weight, agent.discount, agent.td_lambda) == (3, 0.995, 0.95)
    assert (agent.actor_learning_rate, agent.critic_learning_rate) == (2e-4, 3e-4)
    assert (agent.target_interval, wm.steps, agent.steps) == (100, 500_000, 200_000)
    assert agent.cloning_weight == agent.warm_start == wm.cooldown == agent.cooldown == 0


@pytest.mark.parametrize("name", [path.stem for path, _ in installed().recipes])
def test_every_recipe_fits_calvins_frames(name):
    recipe = load_recipe(name)
    (recipe.check_world_model if "wm" in recipe.stages else recipe.check_agent)(toys.CALVIN)


@pytest.mark.parametrize(
    "content",
    [MINE.encode(), MINE.replace("\n", "\r\n").encode("utf-8-sig"), MINE.strip().encode()],
    ids=["plain", "notepad", "no last newline"],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    path = tmp_path / "mon réglage.TOML"
    path.write_bytes(content)
    assert changed(load_recipe(path)) == {"wm.batch_size": (4, 6)}


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(tmp_path, encoding):
    (tmp_path / "r.toml").write_text(MINE, encoding=encoding)
    with pytest.raises(UserError, match="Save it as UTF-8"):
        load_recipe(tmp_path / "r.toml")


def test_a_file_extends_one_beside_it_but_not_itself(tmp_path):
    (tmp_path / "base.toml").write_text(MINE, encoding="utf-8")
    (tmp_path / "child.toml").write_text('extends = "base.toml"\nagent.plan.classes = 5\n[eval]\n')
    assert changed(load_recipe(tmp_path / "child.toml")).keys() == {
        "wm.batch_size",
        "agent.plan.classes",
    }
    (tmp_path / "base.toml").write_text('extends = "child.toml"')
    with pytest.raises(UserError, match="extends itself"):
        load_recipe(tmp_path / "child.toml")


def test_overrides_take_toml_values_and_bare_words():
    recipe = override(
        TINY,
        [
            "wm.steps = 5e3",
            r"language.model=C:\my model",
            "collect.cameras={}",
            "agent.actor.depth=3",
        ],
    )
    assert (recipe.wm.steps, recipe.language.model) == (5000, r"C:\my model")
    assert (recipe.collect.cameras, recipe.agent.actor.depth, recipe.agent.actor.width) == (
        {},
        3,
        32,
    )


def test_an_override_replaces_a_table_of_names_and_merges_a_table_of_settings():
    quick = load_recipe("quickstart")
    replaced = override(quick, ["tokenizer.proprioception={joints=[0,1]}"])
    assert replaced.tokenizer.proprioception == {"joints": (0, 1)}
    added = override(quick, ["tokenizer.proprioception.joints=[0,1]"])
    assert added.tokenizer.proprioception == quick.tokenizer.proprioception | {"joints": (0, 1)}
    assert override(TINY, ["collect.cameras={top=[8,8]}"]).collect.cameras == {"top": (8, 8)}
    merged = override(TINY, ["agent.actor={depth=3}", "wm={batch_size=6}"])
    assert changed(merged) == {"agent.actor.depth": (2, 3), "wm.batch_size": (4, 6)}
    assert override(TINY, ["loggers.a.x=1", "loggers={b={}}"]).loggers.keys() == {"a", "b"}


def test_a_parts_settings_are_kept_wherever_its_name_stands():
    changes = ["tokenizer.proprioception={joints=[0]}", "tokenizer.name = keypoints"]
    assert override(TINY, changes).tokenizer.proprioception == {"joints": (0,)}


@pytest.mark.parametrize("depth", [40, 400, 100_000])
@pytest.mark.parametrize(
    "nest",
    [
        lambda n: "wm.seed=" + "[" * n + "]" * n,
        lambda n: "wm.seed=" + "{a=" * n + "1" + "}" * n,
        lambda n: "wm" + ".a" * n + "=1",
        lambda n: "wm.seed={a" + '."b"' * n + "=1}",
    ],
    ids=["arrays", "tables", "dotted key", "quoted key"],
)
def test_deep_nesting_is_refused_in_a_file_and_in_an_override(tmp_path, nest, depth):
    (tmp_path / "deep.toml").write_text(f'extends = "tiny"\n{nest(depth)}')
    with pytest.raises(UserError, match=r"deep\.toml nests .* more than 32 deep"):
        load_recipe(tmp_path / "deep.toml")
    with pytest.raises(UserError, match=r"--set wm.* more than 32 deep"):
        override(TINY, [nest(depth)])


def test_an_endless_chain_of_files_is_refused(tmp_path):
    for number in range(40):
        (tmp_path / f"{number}.toml").write_text(f'extends = "{number + 1}.toml"')
    with pytest.raises(UserError, match="chain of over 32 recipes"):
        load_recipe(tmp_path / "0.toml")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("wm.batchsize=2", r"no setting wm.batchsize. Did you mean 'batch_size'\?"),
        ("agent.plan.clases=2", r"Did you mean 'classes'\?"),
        ("agnet.steps=2", r"Did you mean 'agent'\?"),
        ("batch_size=2", r"wm.batch_size"),
        ("tokenizer.name=categorical_vae", r"Did you mean 'categorical-vae'\?"),
        ("wm.batch_size=many", r'wm.batch_size = "many": input should be a valid integer'),
        ("wm.batch_size=true", "takes a number"),
        ("wm.batch_size=0", "greater than or equal to 1"),
        ("wm.learning_rate=nan", "finite"),
        ("wm.steps=0", "give one of them a limit"),
        ("sequence_model.heads=5", "heads = 5 does not divide width = 32; make width a multiple"),
        ("agent.horizon=4", "shortest_window = 6 exceeds horizon = 4"),
        ("wm=3", "is a section"),
        ("wm.steps", "key.path=value"),
    ],
)
def test_a_bad_setting_is_named_with_its_remedy(change, message):
    with pytest.raises(UserError, match=message):
        override(TINY, [change])


def test_parts_that_do_not_fit_are_refused_by_their_properties():
    with pytest.raises(UserError, match=r"4 \+ 9 is beyond the 12 frames"):
        override(TINY, ["agent.horizon=9"]).check_agent(toys.SPEC)
    with pytest.raises(UserError, match="needs differentiable rollouts, and other has none"):
        TINY.agent.check(StateSpec(h=1, z=1, differentiable=False), 64, "other")
    with pytest.raises(UserError, match="one categorical token"):
        TINY.sequence_model.state(LatentSpec(tokens=16, width=8), 64)
    with pytest.raises(UserError, match="spatial softmax is a constant"):
        load_recipe("paper").state(toys.SPEC)


values = st.one_of(
    st.sampled_from(["0", "1", "-1", "2", "0.5", "true", "[1, 2]", "[]", "{}", "{a=1}", "inf", ""]),
    st.integers().map(str),
    st.text(max_size=8),
)


@given(st.lists(st.tuples(st.sampled_from(KEYS) | st.text(max_size=6), values), max_size=2))
def test_any_override_is_refused_clearly_or_survives_being_saved(tmp_path_factory, changes):
    try:
        recipe = override(TINY, [f"{key}={value}" for key, value in changes])
    except UserError:
        return
    path = tmp_path_factory.mktemp("recipe") / "saved.toml"
    path.write_text(as_saved(recipe), encoding="utf-8")
    assert "extends" not in tomllib.loads(path.read_text(encoding="utf-8"))
    assert load_recipe(path) == recipe


@pytest.mark.parametrize("text", ["abc-d", "ABC_D", "task_ABC_D", "ABC->D", "ABC→D", " abc d "])
def test_a_split_is_read_as_people_type_it(text):
    assert find_split(text).name == "abc-d"


def test_an_unknown_split_lists_the_known():
    with pytest.raises(UserError, match="abc-d, d-d, abcd-d"):
        find_split("ab-d")


def test_joined_recipes_apply_in_order_at_the_first_ones_size(tmp_path):
    mine = tmp_path / "mine.toml"
    mine.write_text('extends = "no-shift"\nat.tiny.wm.seed = 1\nat.paper.wm.seed = 2\n')
    assert changed(load_recipe(f"tiny + {mine}")) == {"wm.shift": (0.05, 0), "wm.seed": (0, 1)}
    assert (load_recipe(mine).wm.seed, load_recipe(f"small+{mine}").wm.seed) == (2, 0)
    assert load_recipe("tiny+no-shift+half-shift").wm.shift == 0.025
    (both := tmp_path / "c++.toml").write_text('extends = "tiny+mine.toml"')
    assert load_recipe(both) == load_recipe(f"tiny+{mine}")
    for text, message in [
        ("at.wm = 1", r"\[at.small.wm\]"),
        ("at.smal.wm.seed = 1", "'smal'.*small"),
        (as_saved(TINY), "extends paper, which would replace"),
    ]:
        mine.write_text(text)
        with pytest.raises(UserError, match=message):
            load_recipe(f"{mine}+no-shift")
