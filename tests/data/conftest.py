"""Small data sets in CALVIN's layout."""

import random
import shutil
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
from huggingface_hub.errors import LocalEntryNotFoundError

from dreamformer.data import writer


class Calvin:
    """Builds data sets. A frame's content follows from its number and the seed."""

    @staticmethod
    def robot(number, seed=0):
        robot = np.zeros(15)
        robot[:6] = np.sin(number / 9 + np.arange(6) + seed) * 0.1
        robot[3] = (robot[3] + 2 * np.pi) % (2 * np.pi) - np.pi  # near pi, with both signs
        robot[14] = 1 if number // 5 % 2 else -1
        return robot

    def frame(self, number, seed=0, sizes=(12, 8)):
        rng = np.random.default_rng([number, seed])
        now, then = self.robot(number, seed), self.robot(number + 1, seed)
        motion = then[:6] - now[:6]
        turn = np.arctan2(np.sin(motion[3:]), np.cos(motion[3:]))
        return {
            "rel_actions": np.r_[motion[:3] / 0.02, turn / 0.05, then[14]],
            "robot_obs": now,
            "scene_obs": rng.normal(size=24),
            "rgb_static": rng.integers(256, size=(sizes[0], sizes[0], 3), dtype=np.uint8),
            "rgb_gripper": rng.integers(256, size=(sizes[1], sizes[1], 3), dtype=np.uint8),
            "depth_static": np.zeros((2, 2), np.float32),
        }

    def split(self, folder, episodes, scenes=None, labels=None, **frame):
        """Episodes and scenes have inclusive ends; labels are (first, last, task)."""
        folder.mkdir(parents=True)
        for first, last in episodes:
            for number in range(first, last + 1):
                np.savez(folder / f"episode_{number:07d}.npz", **self.frame(number, **frame))
        np.save(folder / "ep_start_end_ids.npy", np.array(episodes))
        np.save(folder / "ep_lens.npy", np.squeeze([b - a + 1 for a, b in episodes]))
        if scenes:
            self.scenes(folder, scenes)
        if labels:
            self.labels(folder / "lang_annotations", labels)
        return folder

    @staticmethod
    def scenes(folder, scenes):
        info = {f"calvin_scene_{name}": list(np.array(ends)) for name, ends in scenes.items()}
        np.save(folder / "scene_info.npy", info)

    @staticmethod
    def labels(folder, labels):
        folder.mkdir(exist_ok=True)
        language = {
            "ann": [f"do {task}" for *_, task in labels],
            "task": [task for *_, task in labels],
            "emb": np.ones((len(labels), 1, 384), np.float32),
        }
        indx = [(np.int64(first), np.int64(last)) for first, last, _ in labels]
        content = {"language": language, "info": {"episodes": [], "indx": indx}}
        np.save(folder / "auto_lang_ann.npy", content)

    @staticmethod
    def zip(root, path, top="any name/", method=zipfile.ZIP_DEFLATED, offset=0):
        """With the members shuffled, and starting `offset` bytes into a sparse file."""
        files = sorted(file for file in root.rglob("*") if file.is_file())
        random.Random(0).shuffle(files)
        with path.open("wb") as out:
            out.seek(offset)
            with zipfile.ZipFile(out, "w", method) as archive:
                for file in files:
                    archive.write(file, top + file.relative_to(root).as_posix())
        return path


@pytest.fixture(scope="session")
def calvin():
    return Calvin()


@pytest.fixture(scope="session")
def pristine_root(calvin, tmp_path_factory):
    root = tmp_path_factory.mktemp("calvin") / "task"
    calvin.split(
        root / "training",
        [(140, 159), (100, 119), (120, 129)],
        scenes={"B": (100, 129), "A": (130, 159)},
        labels=[(145, 154, "lift"), (100, 109, "push"), (105, 114, "push")],
    )
    calvin.split(root / "validation", [(100, 109)], labels=[(102, 106, "lift")], seed=1)
    return root


@pytest.fixture
def root(pristine_root, tmp_path):
    """Three unsorted training episodes, two of which abut, and one of validation."""
    return shutil.copytree(pristine_root, tmp_path / "tâche [D] copy")


@pytest.fixture
def in_process(monkeypatch):
    """Spares a test the start of worker processes."""
    monkeypatch.setattr(
        writer, "run_jobs", lambda prepare, jobs, workers: ((n, prepare()(n)) for n in jobs)
    )


@pytest.fixture
def hub(monkeypatch):
    """Stands in for Hugging Face. `sets` has a folder under each name and revision."""
    hub = SimpleNamespace(sets={}, asked=[])

    def download(name, *, repo_type, revision):
        assert repo_type == "dataset"
        hub.asked.append((name, revision))
        if (name, revision) not in hub.sets:
            raise LocalEntryNotFoundError("not there")
        return str(hub.sets[name, revision])

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    return hub
