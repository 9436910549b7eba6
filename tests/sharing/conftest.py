import hashlib
import shutil
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import huggingface_hub
import pytest
from huggingface_hub import constants

from dreamformer.sharing.export import export
from support import ROOT

COMMIT = "ab" * 20


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """A released run with its own play and an evaluation, in a folder with a telling name."""
    home = tmp_path_factory.mktemp("home-of-zoë")
    return shutil.copytree(ROOT / "tests" / "fixtures" / "run_v1", home / "secret-run")


@pytest.fixture(scope="session")
def exported(original, tmp_path_factory):
    out = tmp_path_factory.mktemp("exported")
    export(original, out, license="mit")
    return out


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


@pytest.fixture
def copy(exported, tmp_path):
    return shutil.copytree(exported, tmp_path / "copy")


@pytest.fixture
def hub(copy, tmp_path, monkeypatch):
    """Serves `copy` as the model zoe/arm, to the real client with an empty cache."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            _, owner, name, _, _, file = self.path.split("/", 5)
            asked.append(file)
            found = (owner, name) == ("zoe", "arm") and (copy / file).is_file()
            self.content = (copy / file).read_bytes() if found else b""
            self.send_response(200 if found else 404)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha256(self.content).hexdigest())
            self.send_header("Content-Length", len(self.content))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(self.content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        fetch = huggingface_hub.hf_hub_download
        ours = {"endpoint": f"http://127.0.0.1:{server.server_port}", "token": False}
        ours["cache_dir"] = tmp_path / "cache"
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", partial(fetch, **ours))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        (tmp_path / "work").mkdir()
        monkeypatch.chdir(tmp_path / "work")
        yield SimpleNamespace(cache=ours["cache_dir"], asked=asked, commit=COMMIT)
        server.shutdown()
