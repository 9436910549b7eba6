"""A dream's error at each step: over the whole picture, and on the pixels that move."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dreamformer_schemas.dream import Curve
from dreamformer_schemas.results import Interval

MOVED = 25  # of 255: the change in some channel, since the last real frame, of a pixel that moves
RESAMPLES = 2000
FEWEST_CLIPS = 20  # with fewer, a bootstrap's interval is far too narrow


def decibels(error: ArrayLike) -> NDArray[np.float64]:
    """PSNR, from the mean squared error of uint8 values. It is no finer than their rounding."""
    return 10 * np.log10(255**2 / np.maximum(error, 1 / 12), dtype=np.float64)


def psnr(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> float:
    return float(decibels(np.square(first.astype(np.float32) - second).mean()))


@dataclass(frozen=True)
class Errors:
    """Each is (clips, steps)."""

    overall: NDArray[np.float64]  # the mean squared error
    moving: NDArray[np.float64]  # its sum over the pixels that move
    pixels: NDArray[np.float64]  # how many of them there are

    @classmethod
    def of(
        cls, guess: NDArray[np.uint8], truth: NDArray[np.uint8], last: NDArray[np.uint8]
    ) -> "Errors":
        """Frames (clips, steps, height, width, 3), and the one before them."""
        moves = np.abs(truth.astype(np.int16) - last).max(-1) > MOVED
        squared = np.square(guess.astype(np.float32) - truth).mean(-1, np.float64)
        return cls(squared.mean((2, 3)), (squared * moves).sum((2, 3)), moves.sum((2, 3), float))

    @classmethod
    def joined(cls, parts: list["Errors"]) -> "Errors":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def curve(self) -> Curve:
        sums = zip(self.moving.sum(0), self.pixels.sum(0), strict=True)
        return Curve(
            overall=decibels(self.overall.mean(0)).tolist(),
            moving=[float(decibels(error / pixels)) if pixels else None for error, pixels in sums],
        )

    def gain_over(self, other: "Errors") -> list[Interval | None] | None:
        """At each step, a 95% interval of the lead in dB on the pixels that move.

        It is a bootstrap over the clips, which the two share.
        """
        if (clips := len(self.moving)) < FEWEST_CLIPS:
            return None
        counts = np.random.default_rng(0).multinomial(clips, [1 / clips] * clips, RESAMPLES)
        pixels = np.maximum(counts @ self.pixels, 1)
        own, theirs = (decibels(counts @ each.moving / pixels) for each in (self, other))
        ends = zip(np.percentile(own - theirs, [2.5, 97.5], 0).T, self.pixels.sum(0), strict=True)
        return [(float(low), float(high)) if moves else None for (low, high), moves in ends]
