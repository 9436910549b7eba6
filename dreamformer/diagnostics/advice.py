"""What a diagnosis means, and what to try."""

from collections.abc import Iterator

from dreamformer_schemas.diagnosis import ReplaySuccess, WorldModelDiagnosis

TRUSTED_JUDGE = 0.75  # of the recordings; below that, its verdicts on dreams say little
GOOD_REPLAY = 0.85  # of the judge's rate on the recordings
FEWEST_LABELS, MOST_NAMED = 5, 6


def advise(
    held_out: bool,
    model: WorldModelDiagnosis | None,
    replay: ReplaySuccess | None,
    agent: dict[str, float],
) -> tuple[str, ...]:
    found = [
        *(
            []
            if held_out
            else ["Training frames stand in for held-out ones, so this looks too good."]
        ),
        *(_of_latent(model) if model else ()),
        *(_of_replay(replay) if replay else ()),
        *_of_agent(agent),
    ]
    return tuple(found or ["None of these figures shows a fault."])


def _of_latent(model: WorldModelDiagnosis) -> Iterator[str]:
    for camera, view in model.views.items():
        if view.reconstruction < view.last_frame:
            yield (
                f"The latent says less about {camera} than an earlier frame does. Train the "
                "tokenizer for longer, or make it larger."
            )
    if lost := [name for name, x in model.probes.items() if x.probe > 0.8 * x.constant > 0]:
        yield (
            f"A linear probe cannot read {_listed(lost)} from the latent, so the latent may "
            "lack it. An angle that wraps round defeats such a probe anyway. Try larger pictures, "
            "or a larger tokenizer."
        )


def _of_replay(replay: ReplaySuccess) -> Iterator[str]:
    if replay.recorded < TRUSTED_JUDGE:
        yield (
            f"The judge sees the task done in only {replay.recorded:.0%} of the recordings, so its "
            "verdicts on dreams say little. It needs more labels, or a better latent."
        )
        return
    if replay.dreamt < GOOD_REPLAY * replay.recorded:
        yield (
            f"Under their own actions, {replay.dreamt:.0%} of the demonstrations succeed in the "
            f"dream, against {replay.recorded:.0%} in the recordings: actions do too little to "
            "objects. Train the dynamics for longer, and on their own rollouts "
            "(wm.rollout_steps)."
        )
    elif weak := [
        task
        for task, rates in replay.tasks.items()
        if rates.labels >= FEWEST_LABELS and rates.dreamt < 0.6 * rates.recorded
    ]:
        yield f"The world model mostly fails to dream {_listed(weak)}. Record more of that."
    if replay.failures and replay.failures.dreamt > 0.2:
        yield (
            f"{replay.failures.dreamt:.0%} of a policy's real failures succeed in the dream, so "
            "scores in dreams are too high. Record more attempts with `data collect --policy`."
        )
    if replay.shuffled > max(0.2, replay.dreamt / 2):
        yield (
            f"Another demonstration's actions succeed in {replay.shuffled:.0%} of the dreams, so "
            "the model may dream success whatever is done. Add failures to its data: `data collect "
            "--policy` records a policy's own."
        )


def _of_agent(figures: dict[str, float]) -> Iterator[str]:
    names = "reward", "reward_of_expert_actions", "reward_of_standing_still"
    if set(names) <= figures.keys():
        own, expert, still = (figures[name] for name in names)
        if expert <= still:
            yield (
                "The expert's actions earn no more than standing still, so imagination cannot "
                "teach the agent. Mend the world model first."
            )
        elif own < (expert + still) / 2:
            yield (
                "The agent's reward is nearer that of standing still than the expert's. Train it "
                "for longer, or raise agent.cloning_weight."
            )


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" if names[MOST_NAMED:] else ""
    return ", ".join(names[:MOST_NAMED]) + more
