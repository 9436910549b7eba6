"""A spec's action kinds and sensors: as stated, as the source has them, or as the data shows."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, get_args

import numpy as np

from dreamformer.data.action_evidence import Evidence
from dreamformer.data.action_kinds import Guess, followed, guess_kinds
from dreamformer.interfaces.data_source import DataSource
from dreamformer.runtime.spelling import suggest
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ActionDimension, ActionKind, DataSpec

KINDS: dict[str, ActionKind] = {kind: kind for kind in get_args(ActionKind)}
KINDS["velocity"] = "increment"
PRIVILEGED = re.compile(r"environment_state|^next\.")


class Description(NamedTuple):
    spec: DataSpec
    unclear: Sequence[str] = ()
    """The dimensions whose kinds in `spec` are no more than stand-ins."""
    shows_targets: bool = False
    """Whether the data shows absolute targets where its spec said nothing."""

    def question(self, option: str = "--actions ") -> str:
        return (
            f"The data does not show whether these action dimensions are increments or absolute "
            f"targets: {', '.join(self.unclear)}. State it with {option}'absolute' or "
            f"{option}'increment', or one by one, as in {option}'{self.unclear[0]}=absolute'."
        )

    def settled(self) -> DataSpec:
        if self.unclear:
            raise UserError(f"{self.question()} `train` and `data import` take that option.")
        return self.spec


def describe(
    source: DataSource,
    spec: DataSpec,
    actions: str | None = None,
    sensors: Sequence[str] = (),
    like: DataSpec | None = None,
) -> Description:
    """`spec` is the source's, perhaps with fewer fields. `actions` and `sensors` are the options'
    text. Where the source does not state a kind and its data does not show it, `like` decides.
    """
    known = source.states_kinds
    if sensors:
        spec = spec.changed(sensors=_sensors(sensors, spec))
    elif known and actions is None:
        return Description(spec)
    evidence = Evidence(source)
    guesses = guess_kinds(evidence, [each.name for each in spec.dimensions])
    if known:
        guesses = [Guess(each.kind, "shown") for each in spec.dimensions]
    stated = {} if actions is None else _stated(actions, spec, guesses)
    dimensions, unclear = [], []
    for number, (own, guess) in enumerate(zip(spec.dimensions, guesses, strict=True)):
        kind = stated.get(number, guess.kind)
        open_question = number not in stated and guess.basis != "shown"
        if like and not known and _serves(like, number, spec, None if open_question else kind):
            model = like.dimensions[number]
            if kind != "switch" or evidence.two_values(number) == model.limits:
                dimensions.append(model.model_copy(update={"name": own.name}))
                continue
        if open_question and guess.basis == "unclear":
            unclear.append(spec.action_names[number])
        kept = own.limits if known and own.kind == kind else None
        dimensions.append(_dimension(evidence, number, kind, kept, spec))
    return Description(spec.changed(actions=tuple(dimensions)), unclear)


def describe_unstated(source: DataSource, actions: str | None = None) -> Description:
    """For a spec with no `actions`, which stands for increments in [-1, 1] and switches of ±1.

    It is left so if the data agrees with that and fills that range. Otherwise it gets kinds.
    """
    spec = source.index.spec
    evidence = Evidence(source)
    guesses = guess_kinds(evidence, [""] * spec.action_size)
    declared = {n: Guess("switch", "shown") for n in spec.binary_actions}
    guesses = [declared.get(number, guess) for number, guess in enumerate(guesses)]
    if actions is not None:
        stated = _stated(actions, spec, guesses)
        guesses = [Guess(stated[n], "shown") if n in stated else g for n, g in enumerate(guesses)]
    others = [number for number in range(spec.action_size) if number not in declared]
    size = np.abs(evidence.raw[:, others]).max(initial=0)
    scaled = size <= 1 + 1e-5 and (size >= 0.5 or not size or source.index.origin.simulator)
    usual = (guesses[n].kind == "increment" or guesses[n].basis == "harmless" for n in others)
    unclear = [spec.action_names[n] for n, guess in enumerate(guesses) if guess.basis == "unclear"]
    if scaled and all(usual) and all(guesses[n].kind == "switch" for n in declared):
        if source.index.origin.simulator:  # whose actions these are, and which takes them so
            unclear = []
        stated_so = spec if actions is None else spec.changed(actions=spec.dimensions)
        return Description(stated_so, unclear)
    dimensions = [
        _dimension(evidence, n, g.kind, (-1, 1) if declared.get(n) == g else None, spec)
        for n, g in enumerate(guesses)
    ]
    shows_targets = Guess("absolute", "shown") in guesses
    return Description(spec.changed(actions=tuple(dimensions)), unclear, shows_targets)


def spelt_out(spec: DataSpec) -> str:
    """The kinds, in a line."""
    groups: dict[str, list[str]] = {}
    for name, each in zip(spec.action_names, spec.dimensions, strict=True):
        groups.setdefault(each.kind, []).append(name)
    return "; ".join(f"{kind}: {', '.join(names)}" for kind, names in groups.items())


def named(texts: Iterable[str], known: Iterable[str], what: str) -> tuple[str, ...]:
    """The fields that an option lists. The last part of a dotted name is enough, and so is none."""
    known, chosen = list(known), set()
    for name in (part.strip() for text in texts for part in text.split(",")):
        fitting = [name] if name in known else [k for k in known if k.endswith(f".{name}")]
        if len(fitting) != 1 and name != "none":
            raise UserError(f"There is no {what} {name!r}. {suggest(name, known)}")
        chosen.update(fitting)
    return tuple(name for name in known if name in chosen)


def _sensors(texts: Sequence[str], spec: DataSpec) -> tuple[str, ...]:
    sensors = named(texts, spec.vectors, "vector field")
    for name in sensors:
        if name == spec.reward or PRIVILEGED.search(name):
            raise UserError(
                f"{name} is the environment's state or an outcome, which no robot senses. Leave "
                "it out of --sensors."
            )
    return sensors


def _serves(like: DataSpec, number: int, spec: DataSpec, kind: ActionKind | None) -> bool:
    if like.action_size != spec.action_size:
        return False
    model = like.dimensions[number]
    readable = not model.follows or model.follows[1] < spec.vectors.get(model.follows[0], 0)
    return readable and kind in (None, model.kind)


def _dimension(
    evidence: Evidence,
    number: int,
    kind: ActionKind,
    limits: tuple[float, float] | None,
    spec: DataSpec,
) -> ActionDimension:
    own = spec.dimensions[number]
    if kind == "switch" and not (limits := limits or evidence.two_values(number)):
        raise UserError(
            f"The action dimension {spec.action_names[number]} does not take exactly two values, "
            "so it is not a switch. Call it absolute."
        )
    follows = None
    if kind == "absolute":
        sensed = own.follows and own.follows[0] in (spec.sensors or ())
        follows = own.follows if sensed else followed(evidence, number, spec.sensors or ())
    return ActionDimension(kind=kind, name=own.name, limits=limits, follows=follows)


def _stated(text: str, spec: DataSpec, guesses: Sequence[Guess]) -> dict[int, ActionKind]:
    """One kind for all but the switches, or a kind for each; then any of NAME=KIND and 0-5=KIND."""
    parts = [part.strip().rpartition("=") for part in text.split(",")]
    for *_, kind in parts:
        if kind.strip() not in KINDS:
            raise UserError(f"--actions: {kind!r} is no kind of action. {suggest(kind, KINDS)}")
    plain = [KINDS[kind] for _, equals, kind in parts if not equals]
    if len(plain) == spec.action_size:
        stated = dict(enumerate(plain))
    elif len(plain) <= 1:
        free = [n for n, guess in enumerate(guesses) if guess.kind != "switch"]
        stated = {number: kind for kind in plain for number in free}
    else:
        raise UserError(
            f"--actions gives {len(plain)} kinds for {spec.action_size} dimensions. Give one for "
            "each, or one for all."
        )
    for which, equals, kind in parts:
        if equals:
            stated |= dict.fromkeys(_numbers(which.strip(), spec), KINDS[kind.strip()])
    return stated


def _numbers(which: str, spec: DataSpec) -> range:
    if which in spec.action_names:
        return range(first := spec.action_names.index(which), first + 1)
    match = re.fullmatch("([0-9]{1,9})(?:-([0-9]{1,9}))?", which)
    if not match or not int(match[1]) <= int(match[2] or match[1]) < spec.action_size:
        raise UserError(
            f"--actions: there is no dimension {which!r}. Give a name, or numbers from 0 to "
            f"{spec.action_size - 1}. {suggest(which, spec.action_names)}"
        )
    return range(int(match[1]), int(match[2] or match[1]) + 1)
