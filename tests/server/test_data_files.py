"""Listing, uploading, previewing, downloading and deleting data files."""

import gzip
import io
import os
import threading
import zipfile
from contextlib import contextmanager, suppress
from urllib.parse import unquote

import httpx2
import polars as pl
import pytest
from server_support import serving
from support import wait_until

SALES = b"Day;Price\n27.07.2025;1,5\n28.07.2025;2\n"


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("outside").resolve()).joinpath("private.csv").write_text("n\n1\n")
    return folder


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    return tmp_path_factory.mktemp("exports").resolve()


@pytest.fixture(scope="module")
def site(tmp_path_factory, outside, exports):
    with serving(tmp_path_factory) as site:
        site.write("headrace.yaml", f"server: {{allowed_folders: [./data, ./later, {exports}], max_upload: 3MB}}\n")
        for name in ("top.csv", "data/.env", "data/a.sql", "data/a.flow.yaml", "data/headrace.yaml"):
            site.write(name, "kept")
        (site.folder / "data/out").symlink_to(outside)
        (site.folder / "data/code.csv").symlink_to(site.folder / "data/a.sql")
        yield site.start()


def upload(caller, path, content, status=None, **params):
    return caller.send("PUT", "files/content", status=status, params={"path": path, **params}, content=content)


def download(caller, path):
    return caller.client.get("/api/files/content", params={"path": path}, headers=caller.headers)


def names(caller, path, **query):
    return [each["name"] for each in caller.get("files/folder", path=path, **query)["entries"]]


@contextmanager
def half_sent(site, path, is_finished=True):
    """An upload that waits in the middle. It gives the list that will hold its status."""
    may_go_on, statuses = threading.Event(), []

    def halves():
        yield b"n\n" * 10_000
        may_go_on.wait(60)
        if not is_finished:
            raise InterruptedError
        yield b"1\n"

    def send():
        with suppress(InterruptedError, httpx2.TransportError):
            options = {"params": {"path": path}, "content": halves(), "headers": site.dev.headers}
            statuses.append(site.client.put("/api/files/content", **options).status_code)

    (thread := threading.Thread(target=send)).start()
    try:
        wait_until(lambda: any((site.folder / path).parent.glob(".headrace-*.tmp")))
        yield statuses
    finally:
        may_go_on.set()
        thread.join()


@pytest.mark.parametrize("name", ["a.csv", 'für "50%"; a+b #1?.csv', "売上\u3000一.csv", "page.html", "$(x)\\.svg"])
def test_a_file_comes_back_as_an_attachment_with_its_name_and_bytes(site, name):
    path, content = f"data/round/{name}", b"<script>\r\n\xff" * 100_000
    assert upload(site.dev, path, content)["size"] == 1_100_000
    assert name in names(site.dev, "data/round")
    answer = download(site.dev, path)
    assert (answer.content == content, answer.headers["content-type"]) == (True, "application/octet-stream")
    kind, _, encoded = answer.headers["content-disposition"].partition("; filename*=utf-8''")
    assert (kind, unquote(encoded), set(encoded) & set('";\\ ')) == ("attachment", name, set())
    site.dev.delete("files", path=path)
    assert download(site.dev, path).status_code == 404
    logged = [(each["action"], each["status"]) for each in site.admin.get("audit") if each["subject"] == path]
    assert logged == [("download_file", 404), ("delete_file", 204), ("download_file", 200), ("upload_file", 201)]


@pytest.mark.parametrize(
    ("path", "why"),
    [
        ("data/a.sql", "a flow or a script"),
        ("data/a.FLOW.yaml", "a flow or a script"),
        ("data/code.csv", "a flow or a script"),
        ("data/.env", "hidden"),
        ("data/headrace.yaml", "belongs to Headrace"),
        ("data/../.headrace/server.db", "belongs to Headrace"),
        ("data/out/private.csv", "outside"),
        ("../private.csv", "outside"),
    ],
)
def test_no_user_reaches_code_or_private_files(site, outside, path, why):
    for caller in (site.dev, site.admin):
        assert why in caller.get("files/content", 403, path=path)
        assert why in caller.get("files/preview", 403, path=path)
        assert why in upload(caller, path, b"new", 403, replace=True)
        assert why in caller.delete("files", 403, path=path)
        assert why in caller.send("PUT", "files/folder", status=403, params={"path": path})
    assert (site.text("data/a.sql"), (outside / "private.csv").read_text()) == ("kept", "n\n1\n")


def test_only_run_code_opens_the_project_beyond_the_allowed_folders(site, exports):
    top = site.dev.get("files/folder")
    assert [each["name"] for each in top["entries"]] == ["data"]
    assert (top["may_add"], top["allowed_folders"]) == (False, ["data", "later", str(exports)])
    assert "outside" in site.dev.get("files/content", 403, path="top.csv")
    assert "outside" in upload(site.dev, "new.csv", b"", 403)
    assert site.coder.get("files/content", path="top.csv") == "kept"
    assert not {"out", ".env", "a.sql", "a.flow.yaml", "headrace.yaml"} & set(names(site.admin, "data"))
    assert {"a.sql", "a.flow.yaml"} <= set(names(site.dev, "data", with_code=True))
    assert names(site.dev, "later") == []
    for path in ("later/a.csv", f"{exports}/a.csv"):
        assert upload(site.blind, path, SALES)["path"] == path
        assert download(site.dev, path).content == SALES
    assert "not inside" in site.dev.delete("files", 422, path="later")
    assert "a flow" in upload(site.dev, "data/new.flow.yaml/a.csv", b"", 403)


def test_a_file_is_replaced_only_on_request_and_never_becomes_a_program(site):
    site.write("data/old.csv.gz", "old").chmod(0o700)
    assert "there already" in upload(site.dev, "data/old.csv.gz", b"new", 409)
    assert site.dev.get("files/upload-check", path="data/old.csv.gz", size=3) == {"unused_path": "data/old (2).csv.gz"}
    upload(site.dev, "data/old.csv.gz", b"#!/bin/sh", replace=True)
    assert site.text("data/old.csv.gz") == "#!/bin/sh"
    assert (site.folder / "data/old.csv.gz").stat().st_mode & 0o777 == 0o600
    site.write("data/tool", "#!/bin/sh").chmod(0o755)
    assert "is a program" in upload(site.admin, "data/tool", b"", 403, replace=True)


def test_an_upload_past_the_limit_leaves_nothing(site):
    upload(site.dev, "data/most.bin", bytes(3_000_000))
    assert "3.0 MB" in site.dev.get("files/upload-check", 413, path="data/big/a.bin", size=3_000_001)
    for content in (bytes(3_000_001), iter([bytes(3_000_000), b"1"])):
        assert "max_upload" in upload(site.dev, "data/big/a.bin", content, 413)
    assert not [path for path in (site.folder / "data").iterdir() if path.name == "big" or path.suffix == ".tmp"]


def test_an_upload_appears_whole_or_not_at_all(site):
    site.dev.send("PUT", "files/folder", params={"path": "data/in"})
    folder = site.folder / "data/in"
    with half_sent(site, "data/in/cut.csv", is_finished=False):
        assert [path.name for path in folder.iterdir() if not path.name.startswith(".")] == []
    wait_until(lambda: not any(folder.iterdir()))
    with half_sent(site, "data/in/a.csv") as statuses:
        site.write("data/in/a.csv", "first")
    assert (statuses, list(folder.iterdir()), site.text("data/in/a.csv")) == ([409], [folder / "a.csv"], "first")
    assert "not empty" in site.dev.delete("files", 409, path="data/in")
    site.dev.delete("files", path="data/in/a.csv")
    site.dev.delete("files", path="data/in")
    assert not folder.exists()


def test_a_download_makes_no_file_untrusted_and_a_restart_clears_a_killed_upload(own_site):
    site = own_site
    site.write("in/a.csv", "n\n")
    site.start().dev.get("files/content", path="in/a.csv")
    assert not (site.state / "strangers").exists()
    with half_sent(site, "in/b.csv"):
        assert (site.state / "strangers").exists()
        site.process.kill()
        site.process.wait()
    site.start()
    assert [path.name for path in (site.folder / "in").iterdir()] == ["a.csv"]


def test_a_folder_is_paged_searched_and_sorted(site):
    for number in range(5):
        os.utime(site.write(f"data/many/Day {number}.csv", "n"), (0, 86400 * number))
    site.write("data/many/zone/a.csv", "n")
    os.mkfifo(site.folder / "data/many/pipe.csv")
    first = site.dev.get("files/folder", path="data/many", limit=4)
    assert [each["name"] for each in first["entries"]] == ["zone", "Day 0.csv", "Day 1.csv", "Day 2.csv"]
    assert (first["entries"][2]["size"], first["entries"][2]["modified"]) == (1, "1970-01-02T00:00:00Z")
    assert names(site.dev, "data/many", offset=first["next_offset"]) == ["Day 3.csv", "Day 4.csv"]
    assert names(site.dev, "data/many", order="newest", limit=2) == ["zone", "Day 4.csv"]
    assert names(site.dev, "data/many", search="3 day") == ["Day 3.csv"]
    for route in ("content", "preview"):
        assert "not a file" in site.dev.get(f"files/{route}", 422, path="data/many/pipe.csv")


def previewed(site, name, content):
    site.write(f"data/seen/{name}", content)
    return site.dev.get("files/preview", path=f"data/seen/{name}")


def test_a_table_is_previewed_as_its_reader_gives_it(site):
    rows = [{"Day": "2025-07-27", "Price": "1.5"}, {"Day": "2025-07-28", "Price": "2.0"}]
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as packed:
        packed.writestr("inner/a.csv", SALES)
    for name, content in {"a.csv": SALES, "a.csv.gz": gzip.compress(SALES), "a.zip": archive.getvalue()}.items():
        found = previewed(site, name, content)
        assert (found["reader"], found["rows"], found["is_complete"]) == ("read_csv", rows, True)
        assert found["text"] == SALES.decode()
    pl.DataFrame({"n": range(2**62, 2**62 + 101)}).write_parquet(parquet := io.BytesIO())
    found = previewed(site, "a.parquet", parquet.getvalue())
    assert (found["total"], found["is_complete"], found["text"]) == (100, False, None)
    assert found["rows"][1] == {"n": str(2**62 + 1)}


def test_only_the_start_of_a_compressed_file_is_unpacked(site):
    found = previewed(site, "cut.csv.gz", gzip.compress(b"a,b\n" + b"1,word\n" * 10**6, 1)[:-20])
    assert (found["total"], found["rows"][99], found["is_complete"]) == (100, {"a": "1", "b": "word"}, False)


@pytest.mark.parametrize(
    ("name", "head", "record"),
    [
        ("big.csv", "a,b\n", '1,"]\n{}"\n'),
        ("big.json", '{{"about": {{}}, "rows": [', '{{"a": 1, "b": "]\\n{}"}},'),
        ("big.jsonl", "", '{{"a": 1, "b": "]\\n{}"}}\n'),
        ("big.xml", "<all><rows>", "<row><a>1</a><b>]\n{}</b></row>"),
    ],
)
def test_only_the_start_of_a_large_file_is_read(site, name, head, record):
    found = previewed(site, name, head.format() + record.format(word := "word" * 200) * 2000 + "\0 damaged")
    assert (found["rows"], found["is_complete"]) == ([{"a": "1", "b": f"]\n{word}"}] * 100, False)
    assert "error row" not in " ".join(found["notes"])


@pytest.mark.parametrize(
    ("name", "content", "text", "note"),
    [
        ("notes.txt", b"Dear all\r\nIt works.", "Dear all\nIt works.", ""),
        ("empty.csv", b"", "", ""),
        ("app.log", b"INFO a thing, it happened\n", "INFO a thing, it happened\n", ""),
        ("wide.txt", "Köln".encode("utf-16"), "Köln", "charset"),
        ("logo.png", b"\x89PNG\r\n\x1a\n\0\0", None, ""),
        ("cut.xlsx", b"PK\x03\x04\0\0", None, "damaged"),
    ],
)
def test_what_is_no_table_is_previewed_as_text_if_it_is_text(site, name, content, text, note):
    found = previewed(site, name, content)
    assert (found["reader"], found["rows"], found["text"]) == (None, [], text)
    assert note in " ".join(found["notes"])
