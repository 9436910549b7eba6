"""What a stage shows as it goes: a note for its progress bar, and a file for `report`."""

from datetime import UTC, datetime
from pathlib import Path

from dreamformer.run import Run
from dreamformer.runtime.figures import brief, memory_in_words, rate_in_words
from dreamformer.runtime.files import read_json, write_json
from dreamformer_schemas.run import StageName, TrainingState
from dreamformer_schemas.watching import Memory, Status

STATUS = "status.json"
SECONDS_BETWEEN = 5
TERMS_SHOWN = 5


def last_status(run: Run, stage: StageName) -> Status | None:
    return read_json(path, Status) if (path := run.path / stage / STATUS).is_file() else None


class Monitor:
    """Follows one phase, from the state in which this command took it up."""

    def __init__(self, folder: Path, state: TrainingState) -> None:
        self.path, self.before = folder / STATUS, state
        self.status: Status | None = None

    def is_due(self, state: TrainingState) -> bool:
        """The first comes at once, so that a reader knows the phase of every logged line."""
        return not self.status or state.seconds - self.before.seconds >= SECONDS_BETWEEN

    def measure(self, state: TrainingState, memory: Memory) -> None:
        updates, seconds = state.step - self.before.step, state.seconds - self.before.seconds
        rate, self.before = updates / seconds if seconds > 0 else 0, state
        self.status = Status(
            state=state, time=datetime.now(UTC), updates_per_second=rate, peak_memory=memory
        )

    def write(self) -> None:
        assert self.status
        write_json(self.path, self.status)

    def note(self, terms: dict[str, float]) -> str:
        assert self.status
        main = [f"{name} {brief(value)}" for name, value in terms.items() if "/" not in name]
        speed = rate_in_words(self.status.updates_per_second)
        memory = memory_in_words(self.status.peak_memory)
        return f"{', '.join(main[: 1 + TERMS_SHOWN])}; {speed}; peak memory {memory}"
