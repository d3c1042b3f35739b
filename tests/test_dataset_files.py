"""Getting a dataset's files: downloads from a server on this machine, and imports from folders and archives."""

import hashlib
import io
import shutil
import tarfile
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from test_datasets import write_captions, write_release

from ontal_bench import UserError
from ontal_bench.datasets import fetch
from ontal_bench.datasets.catalog import dataset_names, find_dataset
from ontal_bench.datasets.importing import import_files

CONTENT = b"right" * 100


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves `root`, after first answering with each of `mishaps`. Waits are recorded instead of waited."""
    state = SimpleNamespace(root=tmp_path / "served", mishaps=[], requests=[], waits_s=[])
    state.root.mkdir()

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            state.requests.append(self.path)
            if not state.mishaps:
                return super().do_GET()
            mishap = state.mishaps.pop(0)
            if mishap == "no answer":
                return None
            self.send_response(200 if mishap == "half an answer" else mishap)
            self.send_header("Content-Length", str(len(CONTENT)))
            if mishap == 429:
                self.send_header("Retry-After", "7")
            self.end_headers()
            self.wfile.write(CONTENT[:50] if mishap == "half an answer" else CONTENT)

    monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(sleep=state.waits_s.append))
    running = ThreadingHTTPServer(("127.0.0.1", 0), lambda *arguments: Handler(*arguments, directory=state.root))
    threading.Thread(target=running.serve_forever, args=[0.01]).start()
    state.url = f"http://127.0.0.1:{running.server_port}"
    yield state
    running.shutdown()
    running.server_close()


@pytest.fixture
def download_one(server, monkeypatch):
    (server.root / "muses").mkdir()
    (server.root / "muses" / "muses_v1.0.json").write_bytes(CONTENT)
    monkeypatch.setattr(fetch, "checksums", lambda _: {"muses_v1.0.json": hashlib.sha256(CONTENT).hexdigest()})
    return lambda: fetch.download(find_dataset("muses"), None, mirror=server.url)


def test_downloads_are_verified_and_not_repeated(server, download_one):
    cache, served = find_dataset("muses").cache, server.root / "muses" / "muses_v1.0.json"
    served.unlink()
    with pytest.raises(UserError, match="404"):
        download_one()
    assert len(server.requests) == 1
    served.write_bytes(b"wrong")
    with pytest.raises(UserError, match="SHA256"):
        download_one()
    assert not list(cache.iterdir())
    served.write_bytes(CONTENT)
    assert [download_one(), download_one()] == [1, 0]
    (cache / served.name).write_bytes(b"damaged")
    assert download_one() == 1 and (cache / served.name).read_bytes() == CONTENT


def test_a_download_outlasts_a_busy_server(server, download_one):
    server.mishaps += ["half an answer", 429, 503, "no answer", 500]
    assert download_one() == 1
    assert (len(server.requests), server.waits_s) == (6, [7, 2, 4, 8])


@pytest.mark.parametrize("mishap", [502, "no answer", "half an answer"])
def test_a_download_gives_up_in_the_end(server, download_one, mishap):
    server.mishaps += [mishap] * 20
    with pytest.raises(UserError, match="run the command again"):
        download_one()
    assert len(server.requests) == 7 and not list(find_dataset("muses").cache.iterdir())


def test_a_real_fold_downloads_with_the_shipped_checksums(cli, server, data_root):
    (server.root / "gtea").symlink_to(data_root / "gtea")
    assert cli("data", "download", "gtea", "--fold", 3, "--mirror", server.url, "--json").json["ok"]
    cli("run", "--method", "matr", "--dataset", "gtea").assert_refused("Folds 1, 2, 4 are missing", "--fold 3")


def test_files_that_two_datasets_share_are_downloaded_once(server, monkeypatch):
    captions = {f"captions/{path.name}": path for path in write_captions(server.root).iterdir()}
    (server.root / "multithumos").mkdir()
    (server.root / "multithumos" / "multithumos.json").write_text("{}")

    def checksums(dataset):
        name = dataset.options["annotations"]
        files = captions | {name: next(server.root.glob(f"*/{name}"))}
        return {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in files.items()}

    monkeypatch.setattr(fetch, "checksums", checksums)
    datasets = map(find_dataset, ["multithumos-captions", "thumos14-captions"])
    assert [fetch.download(dataset, None, mirror=server.url) for dataset in datasets] == [12, 1]
    assert len(server.requests) == 13


def test_every_public_file_has_an_address():
    for dataset in map(find_dataset, dataset_names()):
        for name in fetch.checksums(dataset):
            assert fetch.public_url(dataset, name).startswith("https://raw.githubusercontent.com/")
    url = fetch.public_url(find_dataset("hapt"), "RawData/labels.txt")
    assert url.endswith("/HAPT%20Data%20Set%20%281%29/RawData/labels.txt")


def test_import_finds_files_that_were_dropped_into_one_folder(cli, tmp_path):
    write_release(tmp_path, "thumos14-actionformer")
    for file in list((tmp_path / "thumos14-actionformer").glob("*/*")):
        file.rename(tmp_path / file.name)
    assert cli("data", "import", "thumos14-actionformer", "--from", tmp_path, "--json").json["ok"]
    assert cli("data", "check", "--dataset", "thumos14-actionformer", "--json").json["ok"]


@pytest.mark.parametrize(
    ("name", "archive", "source"),
    [
        ("thumos14", "zip", "downloads/thumos_dataset.zip"),
        ("thumos14", "zip", "downloads"),
        ("thumos14-testra", "gztar", "downloads/thumos_dataset.tar.gz"),
        ("thumos14-testra", None, "unpacked"),
    ],
)
def test_import_reads_archives_and_subfolders(cli, tmp_path, name, archive, source):
    write_release(tmp_path, name, steps=32)
    (tmp_path / "unpacked" / "some").mkdir(parents=True)
    (tmp_path / name).rename(tmp_path / "unpacked" / "some" / "data")
    (tmp_path / "unpacked" / "some" / "circle").symlink_to(tmp_path / "unpacked")
    if archive:
        shutil.make_archive(tmp_path / "downloads" / "thumos_dataset", archive, tmp_path / "unpacked")
        (tmp_path / "downloads" / "another.zip").write_text("cut short")
    [fold] = cli("data", "import", name, "--from", tmp_path / source, "--json").json["folds"]
    assert fold["test"] == {"videos": 1, "steps": 32, "instances": 1}


def test_import_writes_only_the_datasets_own_files(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        for name in ["../../up.npy", "muses_i3d_features/good.npy", "muses_i3d_features/._good.npy", "run.sh"]:
            archive.addfile(tarfile.TarInfo(name), io.BytesIO())
        link = tarfile.TarInfo("muses_i3d_features/link.npy")
        link.type, link.linkname = tarfile.SYMTYPE, "../run.sh"
        archive.addfile(link)
    assert import_files(find_dataset("muses"), tmp_path / "a.tar") == 1
    assert sorted(path.name for path in tmp_path.rglob("*") if not path.is_dir()) == ["a.tar", "good.npy"]


def test_import_refuses_doubt_damage_and_a_full_disk(tmp_path, monkeypatch):
    dataset, path = find_dataset("muses"), tmp_path / "a.zip"

    def write(*names):
        with zipfile.ZipFile(path, "w") as archive:
            for name in names:
                archive.writestr(name, CONTENT)

    write("i3d/v.npy", "tsn/v.npy")
    with pytest.raises(UserError, match=r"i3d, .*tsn"):
        import_files(dataset, path)
    write("v.npy")
    path.write_bytes(path.read_bytes().replace(b"right", b"wrong", 1))
    with pytest.raises(UserError, match=r"a\.zip/v\.npy.*CRC"):
        import_files(dataset, path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10))
    with pytest.raises(UserError, match="ONTAL_CACHE"):
        import_files(dataset, path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(UserError, match=r"Cannot read .*a\.zip"):
        import_files(dataset, path)
    assert not list(dataset.cache.rglob("*.npy"))
