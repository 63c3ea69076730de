"""The list of what a run has written, and the download of each file."""

from support import numbers, step


def outputs(caller, run, **query):
    return caller.get(f"runs/{run['run_id']}/outputs", **query)["outputs"]


def fetch(caller, run, path, status=None, part="content"):
    return caller.get(f"runs/{run['run_id']}/outputs/{part}", status, path=path)


def written(site, count, by="dev", **writer):
    site.flow({"source": numbers(count), "out": step("write_csv", **writer)}, "source -> out")
    return getattr(site, by).run("main.flow.json")


def test_a_run_hands_out_its_own_file_and_never_a_later_one(site):
    first = written(site, 2, path="./out/a.csv")
    content = site.text("out/a.csv")
    shared = {"step": "out", "rows": 2, "is_file": True, "size": len(content), "why_unavailable": None}
    assert outputs(site.analyst, first) == [{**shared, "target": "out/a.csv", "state": "unchanged"}]
    assert outputs(site.operator, first) == [{**shared, "target": None, "state": None}]
    assert outputs(site.analyst, first, offset=1) == []
    assert fetch(site.analyst, first, "out/a.csv") == content
    assert fetch(site.analyst, first, "out/a.csv", part="preview")["total"] == 2
    [entry] = [each for each in site.admin.get("audit") if each["action"] == "download_output"]
    assert (entry["user"], entry["subject"]) == ("analyst", f"{first['run_id']} out/a.csv")

    site.write("other.csv", "n\n1\n")
    assert "no file" in fetch(site.analyst, first, "other.csv", 404)
    second = written(site, 2, path="./out/a.csv")
    assert [outputs(site.dev, run)[0]["state"] for run in (first, second)] == ["changed", "unchanged"]
    for part in ("content", "preview"):
        assert "replaced since this run" in fetch(site.dev, first, "out/a.csv", 409, part)
    (site.folder / "out/a.csv").unlink()
    assert outputs(site.dev, second)[0]["state"] == "removed"
    assert "deleted since this run" in fetch(site.dev, second, "out/a.csv", 410)


def test_a_file_that_was_appended_to_is_not_the_runs_own(site):
    written(site, 1, path="./log.csv")
    run = written(site, 3, path="./log.csv", mode="append")
    assert [(each["rows"], each["state"]) for each in outputs(site.dev, run)] == [(3, "appended")]
    assert "other runs" in fetch(site.dev, run, "log.csv", 409)


def test_an_output_beyond_the_allowed_folders_needs_run_code(site, tmp_path):
    run = written(site, 1, by="admin", path=(path := str(tmp_path.resolve() / "far.csv")))
    assert [outputs(caller, run)[0]["state"] for caller in (site.dev, site.coder)] == ["forbidden", "unchanged"]
    assert "outside" in fetch(site.dev, run, path, 403)
    assert fetch(site.coder, run, path) == (tmp_path / "far.csv").read_text()
    run = written(site, 1, by="admin", path="./.hidden.csv")
    assert "hidden" in fetch(site.admin, run, ".hidden.csv", 403)
