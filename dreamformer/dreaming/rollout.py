"""The one rollout, for training in imagination, planning, dreaming and diagnosing."""

import torch
from torch import Tensor

from dreamformer.interfaces.sequence_model import Act, Choice, Dynamics, Rollout, States
from dreamformer.nn.noise import Noise


def rollout(
    dynamics: Dynamics,
    observed: States,
    start: int,
    act: Act,
    steps: int,
    noise: Noise,
    copies: int = 1,
) -> Rollout:
    """The observed state at `start`, then `steps` imagined ones. Each row has `copies`."""
    carry = dynamics.start(observed, start, steps, copies)
    states, choices = [observed.between(start, start + 1).repeated(copies)], []
    for step in range(steps):
        choices.append(act(states[-1], step))
        state, carry = dynamics.step(states[-1], choices[-1].action, carry, noise)
        states.append(state)
    log_probs = [each.log_prob for each in choices if each.log_prob is not None]
    return Rollout(
        States.joined(states),
        torch.cat([each.action for each in choices], dim=1),
        torch.cat(log_probs, dim=1) if log_probs else None,
    )


def replay(
    dynamics: Dynamics, observed: States, start: int, actions: Tensor, noise: Noise, copies: int = 1
) -> Rollout:
    """Under these actions (B * copies, steps, A)."""

    def act(_: States, step: int) -> Choice:
        return Choice(actions[:, step : step + 1])

    return rollout(dynamics, observed, start, act, actions.shape[1], noise, copies)
