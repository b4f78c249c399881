"""Downloads, from generated files and from a loopback server. No test here asks for a published address."""

import gzip
import hashlib
import io
import threading
import zipfile
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from fairbench.data import catalogue, diabetes, download as downloading
from fairbench.data.description import Download
from fairbench.data.download import addresses, download
from fairbench.errors import InputError
from tools.tables import prepare

STUDENT = b'sex;age;G1;G2;G3\n"F";17;"9";"9";9\n"M";18;"9";"9";10\n'
PREPARED = b"sex,age,G1,G2,result\nF,17,9,9,fail\nM,18,9,9,pass\n"
ADULT_ROW = b"30, Private, 1, 11th, 7, Divorced, Sales, Unmarried, White, Male, 0, 0, 40, Peru, >50K\n"
ADULT = {"adult.data": ADULT_ROW, "adult.test": b"|title\n" + ADULT_ROW}
PAGE = b"<!DOCTYPE html><html><body>Service unavailable</body></html>"
ZIP_PATH = "/student+performance.zip"


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


NESTED = zipped({"readme.txt": b"", "student.zip": zipped({"data/student-por.csv": STUDENT})})
BROKEN = {
    "truncated": NESTED[:-30],
    "page": PAGE,
    "empty": b"",
    "truncated inner file": zipped({"student-por.csv": STUDENT[:-3]}),
    "truncated inner zip": zipped({"student.zip": zipped({"student-por.csv": STUDENT})[:-9]}),
    "another zip": zipped({"other.csv": STUDENT}),
    "flipped bits": (lambda good: good[:50] + bytes(8) + good[58:])(zipped({"student-por.csv": STUDENT})),
}


@pytest.fixture(autouse=True)
def generated_checksums(monkeypatch):
    shipped = catalogue.entry

    def entry(name):
        description = shipped(name)
        files = {"student": {"student-por.csv": STUDENT}, "adult": ADULT}[name]
        checksums = {file: hashlib.sha256(content).hexdigest() for file, content in files.items()}
        published = Download(url=description.download.url, checksums=checksums)
        file = shipped("diabetes").file if name == "student" else description.file
        return description.model_copy(update={"download": published, "file": file})

    monkeypatch.setattr(catalogue, "entry", entry)
    monkeypatch.setattr(diabetes, "prepare", prepare.student)  # it stands in for the one table that is not bundled


class Handler(BaseHTTPRequestHandler):
    """Answers a path with its bytes, its status, or a function of the handler."""

    def do_GET(self):
        self.server.asked.append(self.path)
        answer = self.server.answers.get(self.path, 404)
        with suppress(ConnectionError):
            if callable(answer):
                answer(self)
            elif isinstance(answer, int):
                self.send_error(answer)
            else:
                self.reply(answer, {"Content-Length": len(answer)})

    def reply(self, content, headers, status=200):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.answers, running.asked, running.finished = {}, [], threading.Event()
        running.url = f"http://127.0.0.1:{running.server_port}"
        thread = threading.Thread(target=running.serve_forever, args=(0.005,))
        thread.start()
        yield running
        running.finished.set()
        running.shutdown()
        thread.join()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def test_a_mirror_fills_the_cache_once(server, cache):
    server.answers[ZIP_PATH] = NESTED
    path = download("student", mirror=server.url + "/")
    assert gzip.decompress(path.read_bytes()) == PREPARED
    assert [file for file in cache.rglob("*") if file.is_file()] == [path]
    assert (catalogue.state("student"), catalogue.locate("student").file) == ("cached", str(path))
    assert download("student", mirror=server.url) == path
    assert server.asked == [ZIP_PATH]


def test_a_mirror_may_keep_the_published_path_and_redirect(server):
    server.answers["/uci/static/public/320" + ZIP_PATH] = lambda handler: handler.reply(b"", {"Location": "/new"}, 302)
    server.answers["/new"] = NESTED
    download("student", mirror=server.url + "/uci")
    assert server.asked == ["/uci" + ZIP_PATH, "/uci/static/public/320" + ZIP_PATH, "/new"]


def test_the_default_address_is_the_published_one():
    assert addresses(catalogue.entry("adult"), None) == ["https://archive.ics.uci.edu/static/public/2/adult.zip"]


@pytest.mark.parametrize("mirror", ["", "some/folder", "file:///data", "http://[", "http://me:secret@127.0.0.1"])
def test_a_mirror_must_be_a_web_address(mirror):
    with pytest.raises(InputError, match="--mirror takes") as caught:
        addresses(catalogue.entry("student"), mirror)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("kind", BROKEN)
def test_a_broken_file_is_a_checksum_error_and_caches_nothing(kind, server, cache, tmp_path):
    server.answers[ZIP_PATH] = BROKEN[kind]
    folder = write(tmp_path / "files", {"student.zip": BROKEN[kind]})
    for origin in ({"mirror": server.url}, {"source": folder / "student.zip"}, {"source": folder}):
        with pytest.raises(InputError, match=r"checksum.*student-por\.csv"):
            download("student", **origin)
    assert not cache.exists()


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (404, "404"),
        (503, "503"),
        (lambda handler: None, "Cannot download"),
        (lambda handler: handler.reply(NESTED[:99], {"Content-Length": len(NESTED)}), "checksum"),
        (lambda handler: handler.reply(b"ff\r\n" + NESTED[:99], {"Transfer-Encoding": "chunked"}), "checksum"),
        (lambda handler: handler.reply(b"", {"Content-Length": 10**12}), "larger than the limit"),
        (lambda handler: handler.reply(bytes(20_000), {}), "larger than the limit"),
        (zipped({"student-por.csv": bytes(20_000)}), "larger than the limit"),
    ],
    ids=["404", "503", "hang up", "cut", "cut chunk", "huge promise", "huge body", "huge member"],
)
def test_a_failing_server(answer, message, server, cache, monkeypatch):
    monkeypatch.setattr(downloading, "MOST_BYTES", 10_000)
    server.answers[ZIP_PATH] = answer
    with pytest.raises(InputError, match=message):
        download("student", mirror=server.url)
    assert not cache.exists()


def test_a_silent_server_times_out(server, monkeypatch):
    monkeypatch.setattr(downloading, "SILENCE_SECONDS", 0.1)
    server.answers[ZIP_PATH] = lambda handler: server.finished.wait(10)
    with pytest.raises(InputError, match="timed out"):
        download("student", mirror=server.url)


def test_a_dripping_server_times_out(server, monkeypatch):
    def drip(handler):
        handler.reply(b"", {})
        while not server.finished.wait(0.01):
            handler.wfile.write(b"x")

    monkeypatch.setattr(downloading, "TOTAL_SECONDS", 0.1)
    server.answers[ZIP_PATH] = drip
    with pytest.raises(InputError, match="timed out"):
        download("student", mirror=server.url)


@pytest.mark.parametrize(
    ("files", "given"),
    [
        ({"any name": NESTED}, "any name"),
        ({"student-por (1).csv": STUDENT}, "student-por (1).csv"),
        ({"unpacked/student-por.csv": STUDENT}, "."),
        ({"a.zip": b"PK", "b.zip": zipped({"x": b""}), "student-por.csv": PAGE, "student.zip": NESTED}, "."),
    ],
)
def test_from_takes_a_zip_a_file_or_a_folder(files, given, tmp_path):
    path = download("student", write(tmp_path / "files", files) / given)
    assert gzip.decompress(path.read_bytes()) == PREPARED


def test_from_is_verified_even_when_cached_and_the_cache_survives(tmp_path):
    write(tmp_path, {"good": STUDENT, "bad": STUDENT + b"\n"})
    path = download("student", tmp_path / "good")
    with pytest.raises(InputError, match="checksum"):
        download("student", tmp_path / "bad")
    assert gzip.decompress(path.read_bytes()) == PREPARED


@pytest.mark.parametrize(
    "damage", [lambda good: b"", lambda good: good[:-4], lambda good: good[:20] + b"??" + good[22:], lambda good: PAGE]
)
def test_a_damaged_cache_is_noticed_and_fetched_again(damage, server):
    server.answers[ZIP_PATH] = NESTED
    path = download("student", mirror=server.url)
    path.write_bytes(damage(path.read_bytes()))
    assert catalogue.state("student") == "absent"
    with pytest.raises(catalogue.NotDownloaded, match=r"damaged.*fairbench download student"):
        catalogue.locate("student")
    assert gzip.decompress(download("student", mirror=server.url).read_bytes()) == PREPARED


def test_a_bundled_dataset_is_only_verified(server, cache, tmp_path):
    bundled = catalogue.locate("adult").file
    server.answers["/adult.zip"] = zipped(ADULT)
    assert str(download("adult", mirror=server.url)) == bundled
    assert str(download("adult", write(tmp_path, ADULT) / "adult.data")) == bundled
    server.answers["/adult.zip"] = zipped({"adult.data": ADULT_ROW})
    with pytest.raises(InputError, match=r"checksum.*adult\.test"):
        download("adult", mirror=server.url)
    assert not cache.exists()


def test_bad_usage(server, cache, tmp_path):
    with pytest.raises(InputError, match="no such file or folder"):
        download("student", tmp_path / "nowhere")
    with pytest.raises(InputError, match="not both"):
        download("student", tmp_path, server.url)
    cache.write_text("a file where the cache should be")
    with pytest.raises(InputError, match=r"Cannot write.*FAIRBENCH_CACHE"):
        download("student", write(tmp_path, {"good": STUDENT}) / "good")
