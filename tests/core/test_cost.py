import pytest

from dreamformer.cost import cost_table
from dreamformer.registry import installed
from support import fails, succeeds


def test_cost_gives_table_iv():
    rows = {row["method"]: row for row in succeeds("cost", "--horizon", 32)["rows"]}
    assert {name: (row["cached_tokens"], row["attention_pairs"]) for name, row in rows.items()} == {
        "DINO-WM": (588, 3_687_936),
        "CompACT": (32, 32_768),
        "IRIS": (512, 262_144),
        "DreamFormer": (32, 1_024),
        "Continuous GPT": (32, 1_024),
        "RSSM": (0, 0),
        "GAIA-1": (15_860, 610 * 15_860 * 32),  # its paper's sequence length
        "IRIS, as built": (340, 17 * 340 * 32),
        "WorldDreamer": (0, 2 * 10 * 4 * (64 * 16) ** 2),  # clips, passes, patches, their pairs
    }
    registered = {part.name for part in installed().of_kind("sequence_model")}
    assert {row["part"] for row in rows.values()} == registered | {None}
    assert (
        rows["WorldDreamer"]["rollout_pairs"] == 3 * 10 * 4 * (64 * 16) ** 2
    )  # 15 new frames each
    assert (rows["IRIS"]["causal_pairs"], rows["DreamFormer"]["causal_pairs"]) == (131_328, 528)
    ours = rows["DreamFormer"]
    counts = ours["rollout_cached_tokens"], ours["rollout_pairs"], ours["context_pairs"]
    assert counts == (47, 992, 1128 - 992)


def test_cost_without_context_counts_a_window_that_is_still_filling():
    rows = {row.method: row for row in cost_table(horizon=5, context=0).rows}
    dino, ours = rows["DINO-WM"], rows["DreamFormer"]
    (iris,) = (row for row in cost_table(horizon=3, context=20).rows if row.part == "iris")
    assert iris.rollout_pairs == 2 * 340 * 341 // 2  # its full window, again for each frame
    assert (ours.rollout_cached_tokens, ours.rollout_pairs) == (4, 1 + 2 + 3 + 4)
    assert (dino.rollout_cached_tokens, dino.rollout_pairs) == (588, 196**2 * (1 + 2 + 3 + 3))


@pytest.mark.parametrize(
    ("option", "value"), [("--horizon", 0), ("--horizon", 10**30), ("--context", -1)]
)
def test_cost_refuses_sizes_that_cannot_be(option, value):
    assert f"{option} {value}: give a number from" in fails("cost", option, value)
