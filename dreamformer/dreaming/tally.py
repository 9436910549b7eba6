"""The errors of every future on one camera, gathered a few clips at a time."""

from collections import defaultdict

from dreamformer.dreaming.errors import Errors, decibels
from dreamformer.dreaming.futures import SHUFFLED, Futures
from dreamformer.interfaces.data_source import Frames
from dreamformer_schemas.dream import DreamError, ErrorsAhead

LAST_FRAME = "last frame"


class Tally:
    def __init__(self, camera: str, first: int, region: tuple[slice, ...]) -> None:
        """It scores that region of the frames from `first` on."""
        self.camera, self.first, self.region = camera, first, region
        self.parts: dict[int | str, list[Errors]] = defaultdict(list)

    def add(self, truth: Frames, futures: Futures) -> None:
        real = truth[self.camera][self.region]
        last, after = real[:, self.first - 1 : self.first], real[:, self.first :]
        self.parts[LAST_FRAME].append(Errors.of(last, after, last))
        for key, views in futures.items():
            guess = views[self.camera][self.region][:, self.first :]
            self.parts[key].append(Errors.of(guess, after, last))

    def summary(self) -> DreamError:
        own, last = (Errors.joined(self.parts[key]).overall.mean() for key in (0, LAST_FRAME))
        return DreamError(dream=float(decibels(own)), last_frame=float(decibels(last)))

    def ahead(self) -> ErrorsAhead:
        errors = {key: Errors.joined(parts) for key, parts in self.parts.items()}
        shuffled = errors.get(SHUFFLED)
        return ErrorsAhead(
            dreams=[each.curve() for key, each in errors.items() if isinstance(key, int)],
            last_frame=errors[LAST_FRAME].curve(),
            shuffled=shuffled.curve() if shuffled else None,
            gain=errors[0].gain_over(shuffled) if shuffled else None,
        )
