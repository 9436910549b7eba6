"""A policy follows typed instructions, on film."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import count
from pathlib import Path

from dreamformer.evaluation.environment import Environment, as_recipe_overrides
from dreamformer.evaluation.protocol import select_chains, step_limit
from dreamformer.evaluation.runner import Driver
from dreamformer.evaluation.subject import Choice, Subject, open_subject
from dreamformer.evaluation.videos import GREEN, PLAIN, pace, picture
from dreamformer.interfaces.benchmark import Chain
from dreamformer.interfaces.policy import LONGEST_TEXT, Goal
from dreamformer.run.hub import writable
from dreamformer.runtime.images import Picture, write_video
from dreamformer.runtime.progress import progress
from dreamformer.runtime.spelling import suggest
from dreamformer_schemas.base import UserError
from dreamformer_schemas.results import Attempt, RolloutResult

MOST_STEPS = 100_000


def rollout(
    run_path: Path | str,
    texts: Sequence[str] = (),
    *,
    policy: str | None = None,
    scene: str | None = None,
    chain: int | None = None,
    steps: int | None = None,
    seed: int | None = None,
    out: Path | None = None,
    simulator: str | None = None,
    sim_root: Path | None = None,
    renderer: str | None = None,
    checkpoint: int | None = None,
    overrides: Sequence[str] = (),
    device: str = "auto",
) -> RolloutResult:
    """Give each text in turn for `steps` steps, with no reset in between.

    It begins at a random start in `scene`, or else at the start of `chain`, by default one that
    suits the texts. With no texts it gives the chain's own. `out` is a new .mp4 file, or a folder
    to add a video to.
    """
    _check_texts(texts, scene)
    if scene is not None and chain is not None:
        raise UserError("A chain has its own scene. Give --scene or --chain, not both.")
    run_path, overrides = writable(Path(run_path)), as_recipe_overrides(overrides, simulator)
    choice = Choice(run_path, policy, None, checkpoint, overrides, sim_root, renderer, device)
    with open_subject(choice, "A rollout", "eval.sim") as subject:
        seed = subject.settings.seed if seed is None else seed
        return _film(subject, texts, scene, chain, steps, seed, out or run_path / "rollouts")


def _film(
    subject: Subject,
    texts: Sequence[str],
    scene: str | None,
    chain: int | None,
    steps: int | None,
    seed: int,
    out: Path,
) -> RolloutResult:
    env, benchmark = subject.env, subject.env.benchmark
    if scene is None:
        chain = benchmark.chain_for(texts) if chain is None else chain
        scene, (start,) = benchmark.chain_scene, select_chains(benchmark, chain, 1)
    else:
        scene = scene.upper()
        start = _random_start(env, scene, seed)
    goals = [Goal(text) for text in texts] or [Goal(env.sentence(t), t) for t in start.tasks]
    steps = step_limit(benchmark, subject.settings) if steps is None else steps
    if not 0 < steps * len(goals) <= MOST_STEPS:
        raise UserError(f"A rollout takes 1 to {MOST_STEPS:,} steps in all. Change --steps.")
    _free_path(out, goals[0].text)
    benchmark.check_renderer(env.renderer)

    policy = subject.load()
    driver, attempts = Driver(env, scene, policy), list[Attempt]()
    path = _free_path(out, goals[0].text)
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(driver.simulator):
        driver.start(start, seed)
        write_video(path, _follow(env, driver, goals, steps, attempts), pace(env)[1])
        done = {task for attempt in attempts for task in attempt.tasks_done}
        metrics = driver.measure(done >= set(start.tasks)) if start.tasks else {}
    return RolloutResult(
        simulator=env.name,
        scene=scene,
        chain=chain,
        video=str(path),
        instructions=tuple(attempts),
        metrics=metrics,
    )


def _check_texts(texts: Sequence[str], scene: str | None) -> None:
    if not all(text.strip() for text in texts) or (scene is not None and not texts):
        raise UserError('An instruction is blank. Say what to do: --text "open the drawer".')
    if (longest := max(map(len, texts), default=0)) > LONGEST_TEXT:
        raise UserError(
            f"An instruction has {longest:,} characters, and the limit is {LONGEST_TEXT}. Give "
            "each short instruction a --text of its own."
        )


def _follow(
    env: Environment, driver: Driver, goals: Sequence[Goal], steps: int, attempts: list[Attempt]
) -> Iterator[Picture]:
    """Yield the film, and add to `attempts` what was done under each text."""
    simulator, (stride, _) = driver.simulator, pace(env)
    with progress("Following", steps * len(goals)) as report:
        for number, goal in enumerate(goals):
            start, done = simulator.snapshot(), dict[str, int]()
            for step in driver.follow(goal.text, goal.task, steps):
                for task in sorted(env.benchmark.tasks_done(start, simulator.snapshot())):
                    done.setdefault(task, step)
                if (steps - step) % stride == 0 or driver.ended:
                    note = f"{env.name}, done: {', '.join(done) or 'nothing'}"
                    yield picture(env, simulator, goal.text, note, GREEN if done else PLAIN)
                report(number * steps + step)
            attempts.append(Attempt(text=goal.text, tasks_done=done, steps=step))
            if driver.ended:
                return


def _random_start(env: Environment, scene: str, seed: int) -> Chain:
    benchmark = env.benchmark
    if not benchmark.has_play:
        raise UserError(f"{env.name} has no random starts. Use --{benchmark.noun} for --scene.")
    if scene not in benchmark.scenes:
        raise UserError(f"There is no scene {scene!r}. {suggest(scene, benchmark.scenes)}")
    with closing(benchmark.simulator(scene, benchmark.renderers[-1])) as simulator:
        frames = benchmark.play(simulator, scene, 1, {}, seed).frames
    return Chain(0, (), {name: frames[name][0] for name in benchmark.state_fields})


def _free_path(out: Path, text: str) -> Path:
    if out.is_dir() or not (out.suffix or out.exists()):
        words = "-".join(re.findall(r"[a-z0-9]+", text.lower()))[:60] or "rollout"
        return next(path for n in count(1) if not (path := out / f"{words}_{n}.mp4").exists())
    if out.exists():
        raise UserError(f"{out} exists, and is left as it is. Give --out a new name, or a folder.")
    if out.suffix.lower() != ".mp4":
        raise UserError(
            f"The video is an MP4 file. Give --out a name that ends in .mp4, not {out}."
        )
    return out
