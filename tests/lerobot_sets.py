"""Small LeRobot data sets, in which every picture says which frame it is."""

import io
import json
from dataclasses import dataclass, field
from fractions import Fraction

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

CAMERA, STATE, WORLD = (
    "observation.images.top",
    "observation.state",
    "observation.environment_state",
)
SIZE = (32, 48)
BITS = 12
HARD_TO_SEEK = "keyint=7:bframes=2:b-adapt=0:scenecut=0:open-gop=1"


def picture(episode, frame):
    """Stripes that spell its number in binary, which no codec blurs."""
    bits = (episode * 128 + frame) >> np.arange(BITS) & 1
    row = np.repeat(40 + 170 * bits, SIZE[1] // BITS).astype(np.uint8)
    return np.broadcast_to(row[None, :, None], (*SIZE, 3)).copy()


def numbers(pictures):
    """The (episode, frame) that each picture shows."""
    stripes = pictures.mean((1, 3)).reshape(len(pictures), BITS, -1).mean(2) > 125
    return [divmod(int(code), 128) for code in stripes @ (1 << np.arange(BITS))]


def motion(episode, length):
    """Two joints in degrees, each a step behind its target, and a gripper of 0 or 1."""
    rng, time = np.random.default_rng(episode), np.arange(length + 1)[:, None]
    path = 40 * np.sin(time * rng.uniform(0.1, 0.2, 2) + rng.uniform(0, 6, 2))
    gripper = np.arange(length) >= length // 2
    return path[:-1].astype("f4"), np.c_[path[1:], gripper].astype("f4")


def write_video(path, pictures, fps=10, container=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=container or {}) as out:
        stream = out.add_stream("libx264", Fraction(fps), {"x264-params": HARD_TO_SEEK})
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = *pictures[0].shape[:2], "yuv420p"
        for each in pictures:
            out.mux(stream.encode(av.VideoFrame.from_ndarray(each, format="rgb24")))
        out.mux(stream.encode())


def png(array):
    Image.fromarray(array).save(buffer := io.BytesIO(), "png")
    return {"bytes": buffer.getvalue(), "path": None}


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def edit_table(path, **columns):
    """Each column becomes a function of its values, or goes if that is None."""
    table = pq.read_table(path).to_pydict()
    for name, change in columns.items():
        table[name] = change and change(table.get(name))
    pq.write_table(pa.table({k: v for k, v in table.items() if v is not None}), path)


@dataclass
class Recording:
    version: str = "v3.0"
    video: bool = True
    lengths: tuple = (20, 25, 30)
    sentences: tuple = ("lift the cup", "wipe the table")
    fps: int = 10
    cameras: dict = field(default_factory=lambda: {CAMERA: 2})  # with the episodes in each file
    first: int = 0  # what is added to an episode's number in its motion and its pictures

    def write(self, root):
        (root / "meta").mkdir(parents=True)
        joined = self.version == "v3.0"
        (self._joined if joined else self._separate)(root)
        kind = "video" if self.video else "image"
        features = {
            **{name: {"dtype": kind, "shape": [*SIZE, 3]} for name in self.cameras},
            STATE: {"dtype": "float32", "shape": [2]},
            WORLD: {"dtype": "float32", "shape": [1]},
            "action": {"dtype": "float32", "shape": [3], "names": {"motors": ["a", "b", "jaw"]}},
            "next.reward": {"dtype": "float32", "shape": [1]},
            "timestamp": {"dtype": "float32", "shape": [1]},
            "task_index": {"dtype": "int64", "shape": [1]},
        }
        many = "chunk-{chunk_index:03d}/file-{file_index:03d}"
        chunk, one = "chunk-{episode_chunk:03d}", "episode_{episode_index:06d}"
        info = {
            "codebase_version": self.version,
            "fps": self.fps,
            "total_episodes": len(self.lengths),
            "chunks_size": 2,
            "splits": {"train": f"0:{len(self.lengths)}"},
            "features": features,
            "data_path": f"data/{many if joined else f'{chunk}/{one}'}.parquet",
            "video_path": f"videos/{{video_key}}/{many}.mp4"
            if joined
            else f"videos/{chunk}/{{video_key}}/{one}.mp4",
        }
        (root / "meta/info.json").write_text(json.dumps(info))
        return root

    def pictures(self, episode):
        return [picture(episode + self.first, frame) for frame in range(self.lengths[episode])]

    def _table(self, episode):
        length = self.lengths[episode]
        state, action = motion(episode + self.first, length)
        pictures = [] if self.video else [png(each) for each in self.pictures(episode)]
        return pa.table(
            {name: pictures for name in self.cameras if pictures}
            | {
                STATE: pa.FixedSizeListArray.from_arrays(state.ravel(), 2),
                WORLD: np.full(length, episode, "f4"),
                "action": action.tolist(),
                "next.reward": np.linspace(0, 1, length),
                "timestamp": np.arange(length, dtype="f4") / self.fps,
                "frame_index": np.arange(length),
                "episode_index": np.full(length, episode),
                "task_index": np.full(length, episode % len(self.sentences)),
            }
        )

    def _separate(self, root):
        for number in range(len(self.lengths)):
            chunk, name = f"chunk-{number // 2:03d}", f"episode_{number:06d}"
            _save(self._table(number), root / f"data/{chunk}/{name}.parquet")
            for camera in self.cameras if self.video else ():
                path = root / f"videos/{chunk}/{camera}/{name}.mp4"
                write_video(path, self.pictures(number), self.fps)
        tasks = [{"task_index": n, "task": text} for n, text in enumerate(self.sentences)]
        for name, rows in (("tasks", tasks), ("episodes", self._listings())):
            (root / f"meta/{name}.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in rows))

    def _joined(self, root):
        listings = self._listings()
        for file, group in _groups(listings, 2):
            tables = [self._table(each["episode_index"]) for each in group]
            _save(pa.concat_tables(tables), root / f"data/chunk-000/file-{file:03d}.parquet")
            for each in group:
                each |= {"data/chunk_index": 0, "data/file_index": file}
        for camera, count in self.cameras.items() if self.video else ():
            for file, group in _groups(listings, count):
                pictures = []
                for each in group:
                    place = {"chunk_index": 0, "file_index": file}
                    place["from_timestamp"] = len(pictures) / self.fps
                    pictures += self.pictures(each["episode_index"])
                    place["to_timestamp"] = len(pictures) / self.fps
                    each |= {f"videos/{camera}/{key}": value for key, value in place.items()}
                path = root / f"videos/{camera}/chunk-000/file-{file:03d}.mp4"
                write_video(path, pictures, self.fps)
        for file, group in _groups(listings, 2):
            shard = root / f"meta/episodes/chunk-000/file-{file:03d}.parquet"
            _save(pa.Table.from_pylist(group), shard)
        tasks = {"task_index": range(len(self.sentences)), "__index_level_0__": self.sentences}
        _save(pa.table({k: list(v) for k, v in tasks.items()}), root / "meta/tasks.parquet")

    def _listings(self):
        said = [self.sentences[n % len(self.sentences)] for n in range(len(self.lengths))]
        return [
            {"episode_index": number, "length": length, "tasks": [said[number], "valid"]}
            for number, length in enumerate(self.lengths)
        ]


def _groups(items, count):
    return enumerate(items[first : first + count] for first in range(0, len(items), count))


def _save(table, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, row_group_size=16)
