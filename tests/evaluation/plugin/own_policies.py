"""Policies for the line world that know nothing of DreamFormer."""

import numpy as np

WAYS = {"go left": -1, "go right": 1}


def walk(obs, goal, pace=1, api_key=None):
    print("a word that must not reach standard output")
    return [pace * WAYS.get(goal, 0), 0]


class Drunk:
    fields = ("hand",)
    fingerprint = "1"

    def __init__(self, most=1):
        self.most = most

    def reset(self):
        self.steps = 0

    def step(self, obs, goal):
        self.steps += 1
        return np.array([np.random.uniform(0.2, self.most) * WAYS.get(goal, 0), self.steps])


class Peeker:
    fields = ("secret",)

    def step(self, obs, goal):
        return np.tile(obs["secret"], 2)[None]


def load(most):
    return Drunk(most)


def chunks(obs, goal):
    return [[1, obs["hand"][0]], [2, obs["hand"][0]]]


def broken(obs, goal):
    return obs["secret"]


def wide(obs, goal):
    return np.zeros(7)


def silent(obs, goal):
    pass


drunk = Drunk()
