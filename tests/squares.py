"""A toy world, in which an action moves a square."""

import numpy as np

from dreamformer.data.writer import new_store
from dreamformer.dreaming.prediction import predict
from dreamformer_schemas.data import DataSpec, Label

SIDE, SIZE, SPEED = 12, 4, 3
SPEC = DataSpec(cameras={"eye": (SIDE, SIDE)}, action_size=2)


def moved(place, action):
    return (place + SPEED * action).clip(0, SIDE - SIZE)


def picture(place):
    cells = np.arange(SIDE)
    down, across = ((np.minimum(cells + 1, p + SIZE) - np.maximum(cells, p)).clip(0) for p in place)
    return np.uint8(255 * np.outer(down, across)[..., None].repeat(3, -1))


def episode(rng, frames):
    actions, places = np.float32(rng.uniform(-1, 1, (frames, 2))), [rng.uniform(0, SIDE - SIZE, 2)]
    for action in actions[:-1]:
        places.append(moved(places[-1], action))
    return {"eye": np.stack([picture(place) for place in places]), "action": actions}


def write(path):
    rng = np.random.default_rng(0)
    with new_store(path, SPEC) as store:
        for subset, frames in (("training", 1200), ("validation", 40)):
            labels = [Label(start=0, stop=20, text="wander")]
            store.add(episode(rng, frames), labels, subset=subset)
    return path


def dream_errors(model):
    """Squared errors of the third frame of new clips, dreamt from the first: under their own
    actions, under other clips', and by repeating the first frame."""
    rng = np.random.default_rng(1)
    each = [episode(rng, 3) for _ in range(64)]
    clips = {name: np.stack([clip[name] for clip in each]) for name in each[0]}
    others = clips | {"action": np.roll(clips["action"], 1, axis=0)}
    guesses = [predict(model, given, 1)["eye"][:, -1] for given in (clips, others)]
    truth = clips["eye"][:, -1] / 255
    return [np.square(guess / 255 - truth).mean() for guess in (*guesses, clips["eye"][:, 0])]
