"""Known mistakes in the released archives."""

import re
from collections.abc import Iterator

from dreamformer_plugins.calvin.dataset.folders import SplitFolder

Span = tuple[int, int]  # start, stop
Scenes = dict[str, Span]

# The corrected scene_info.npy of each archive, under its number of training frames.
RELEASED_SCENES: dict[int, Scenes] = {
    512_077: {"D": (0, 611_099)},
    1_795_045: {"B": (0, 598_910), "C": (598_910, 1_191_339), "A": (1_191_339, 1_795_045)},
    2_307_122: {
        "D": (0, 611_099),
        "B": (611_099, 1_210_009),
        "C": (1_210_009, 1_802_438),
        "A": (1_802_438, 2_406_144),
    },
}
DEBUG_VALIDATION = [(553_567, 555_242)]
SETTINGS = ".hydra/merged_config.yaml"
OLD_LABELS = (
    "Copies of ABC and ABCD from before 16 September 2022 have wrong labels. The corrected ones "
    "are the lang_* folders under 'Language Embeddings' in CALVIN's dataset/README.md: keep those "
    "in the unpacked data, and move lang_annotations and any other older lang_* folder out of it."
)


def scene_of(scenes: Scenes, span: Span) -> str | None:
    """The one scene that holds a whole episode."""
    touched = {name: (a, b) for name, (a, b) in scenes.items() if a < span[1] and span[0] < b}
    if len(touched) != 1:
        return None
    name, (start, stop) = touched.popitem()
    return name if start <= span[0] and span[1] <= stop else None


def released_scenes(episodes: list[Span]) -> Scenes:
    """The true ones, if these are the training episodes of a released archive."""
    return RELEASED_SCENES.get(sum(stop - start for start, stop in episodes), {})


def wrong_scenes(scenes: Scenes, episodes: list[Span]) -> str | None:
    """Why a scene_info.npy cannot be trusted, if it contradicts the corrected ones."""
    letters = {span: name for known in RELEASED_SCENES.values() for name, span in known.items()}
    claims: list[tuple[Span, str | None, str | None]]
    claims = [(span, name, letters.get(span)) for name, span in scenes.items()]
    released = released_scenes(episodes)
    claims += [(span, scene_of(scenes, span), scene_of(released, span)) for span in episodes]
    for (start, stop), claimed, correct in claims:
        if claimed and correct and claimed != correct:
            return (
                f"puts frames {start}-{stop - 1} in scene {claimed}, and CALVIN's corrected file "
                f"puts them in {correct}, so the scenes count as unknown. Replace the file as the "
                f"changelog in CALVIN's README says, or state the scenes with --assume-scenes. "
                f"Neither mends the labels. {OLD_LABELS}"
            )
    return None


def notices(folder: SplitFolder, episodes: list[Span]) -> Iterator[str]:
    if folder.subset == "validation" and episodes == DEBUG_VALIDATION:
        yield (
            f"{folder.where} is the debug set's, an episode of D's training split. It is not held "
            f"out from task_D_D or task_ABCD_D."
        )
    if SETTINGS not in folder.names:
        return
    try:
        settings = folder.read(SETTINGS)
    except (ValueError, OSError) as error:
        yield f"{folder.where / SETTINGS} cannot be read: {error}. DreamFormer does not need it."
        return
    if re.search(rb"use_nullspace: *false", settings, re.IGNORECASE):
        yield (
            f"{folder.where / SETTINGS} has use_nullspace: false, as copies from before 7 February "
            f"2022 do. Only CALVIN's own evaluator uses that file; set it to true there."
        )
