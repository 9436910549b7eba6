"""The errors of every future on one camera, gathered a few clips at a time."""

from collections import defaultdict

from dreamformer.dreaming.errors import Errors, decibels
from dreamformer.dreaming.futures import SHUFFLED, Futures
from dreamformer.interfaces.data_source import Frames
from dreamformer_schemas.dream import DreamError, ErrorsAhead

LAST_FRAME = "last frame"


class ErrorCurves:
    def __init__(self, camera: str, first: int, region: tuple[slice, ...] = ()) -> None:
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

    def psnr(self, future: int | str) -> float:
        """Over all the predicted frames."""
        return float(decibels(Errors.joined(self.parts[future]).overall.mean()))

    def summary(self) -> DreamError:
        return DreamError(dream=self.psnr(0), last_frame=self.psnr(LAST_FRAME))

    def ahead(self) -> ErrorsAhead:
        errors = {key: Errors.joined(parts) for key, parts in self.parts.items()}
        shuffled = errors.get(SHUFFLED)
        return ErrorsAhead(
            dreams=[each.curve() for key, each in errors.items() if isinstance(key, int)],
            last_frame=errors[LAST_FRAME].curve(),
            shuffled=shuffled.curve() if shuffled else None,
            gain=errors[0].gain_over(shuffled) if shuffled else None,
        )
