"""What the API has for the editor's sake."""

import io
import json
import re
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import polars as pl
import pytest
from server_support import flow_text
from support import ROOT, rows, step, wait_until

from headrace.server.routes import editor

TEXT = """\
headrace: 1
steps:
  a: {type: rows, rows: [{2: 1.50, 1: "1.50", day: 2024-01-31, none: ~}]}  # as it was
"""


def pairs(**values):
    return {"entries": [{"key": key, "value": value} for key, value in values.items()]}


def test_a_tree_keeps_order_digits_and_quotes_and_writes_back_as_the_same_text(site):
    tree = site.dev.post("drafts/edit", flow="a.flow.yaml", text=TEXT)["tree"]
    row = pairs(**{"2": "1.50", "1": {"quoted": "1.50"}, "day": "2024-01-31", "none": None})
    assert tree == pairs(headrace="1", steps=pairs(a=pairs(type="rows", rows={"items": [row]})))
    assert site.dev.post("drafts/write", flow="a.flow.yaml", text=TEXT, tree=tree) == TEXT
    anew = site.dev.post("drafts/write", flow="a.flow.yaml", text="headrace: 1\n", tree=tree)
    assert site.dev.post("drafts/edit", flow="a.flow.yaml", text=anew)["tree"] == tree


def test_a_text_that_yaml_would_change_has_no_tree(site):
    text = "headrace: 1\nsteps:\n  a: {type: filter, condition: ! in.ok}\n"
    assert site.dev.post("drafts/edit", flow="a.flow.yaml", text=text)["tree"] is None


def test_the_tree_that_a_viewer_gets_has_no_password(site):
    site.admin.save("told.flow.json", {}, services={"api": {"type": "bearer", "token": "hunter2"}})
    site.admin.put("services/api", settings={"type": "bearer", "token": "hunter2"})
    for path in ("flows/told.flow.json", "project"):
        assert "hunter2" in json.dumps(site.dev.get(path)["tree"])
        assert "hunter2" not in json.dumps(site.viewer.get(path))


def test_every_step_has_an_icon_and_shows_first_only_settings_that_it_has(site):
    icons = json.loads((ROOT / "editor/node_modules/@tabler/icons/tabler-nodes-outline.json").read_text())
    for help in site.viewer.get("steps"):
        assert help["icon"] in icons.keys() - {"puzzle"}
        assert set(help["shown_first"]) <= {setting["name"] for setting in help["settings"]}


def test_detection_takes_parameters_and_gives_plain_names_where_they_do_not_clash(site):
    site.write("odd.csv", "Gross Sales,Net-1,net 1,Day\n1,2,3,01/31/2024\n")
    text = flow_text({}, parameters={"file": {"type": "path", "default": "./odd.csv"}})
    found = site.dev.post("drafts/detect", flow="a.flow.json", text=text, path="$(file)", plain_names=True)["step"]
    assert found["fields"] == {
        "gross_sales": {"type": "long", "column": "Gross Sales"},
        "Net-1": "long",
        "net 1": "long",
        "day": {"type": "date", "column": "Day", "format": "%m/%d/%Y"},
    }


def test_a_formula_is_computed_for_samples_row_by_row(site):
    source = rows({"n": 0, "tags": ["a"]}, {"n": 9007199254740993, "tags": []}, {"n": None, "tags": None})
    asked = {"flow": "a.flow.json", "text": flow_text({"a": source, "b": step("dummy")}, "a -> b")}
    page = site.dev.post("drafts/preview", **asked, gate="a", as_text=True)
    asked |= {"step": "b", "cursor": 0, "samples": {"fields": page["fields"], "rows": page["rows"]}}

    def results(formula, user=site.dev):
        found = user.post("drafts/complete", **asked, formula=formula, earlier=[["one", "1"]])["results"]
        return [each["text"] + "!" * each["is_error"] for each in found]

    assert results("(in.n // in.n) * in.n") == [
        "division by zero: 0 // 0!",
        "9007199254740993",
        "nil",
    ]
    assert results("data.size(in.tags) + results.one") == ["2", "1", "nil"]
    assert results("in.m") == results("1", site.blind) == []


def test_a_step_whose_settings_have_a_fault_is_still_told_the_fields_of_its_input(site):
    steps = {"a": rows({"n": 1}), "b": rows({"m": "x"}), "c": step("calculate", fields={"new": None})}
    asked = {"flow": "a.flow.json", "text": flow_text(steps, "a -> c", "b -> c")}
    found = site.dev.post("drafts/complete", **asked, step="c", formula="in.", cursor=3)["suggestions"]
    assert [(each["text"], each["detail"]) for each in found] == [("n", "long"), ("m", "string")]
    assert [each["name"] for each in site.dev.post("drafts/check", **asked)["schemas"]["c.in"]] == ["n", "m"]


def test_an_unsaved_subflow_is_by_whoever_asks(site):
    site.admin.save("inner.flow.json", {"out": step("dummy")})
    site.admin.save("outer.flow.json", {"part": step("subflow", flow="./inner.flow.json")})
    inner = flow_text({"out": step("python", code="def transform(rows, context): return rows")})
    asked = {"flow": "outer.flow.json", "subflows": {"inner.flow.json": inner}}
    assert "lacks the grant `run_code`" in str(site.dev.post("drafts/check", **asked)["findings"])
    assert "run_code" not in str(site.coder.post("drafts/check", **asked)["findings"])


def test_a_changed_text_stays_confined_until_someone_with_run_code_saves_it(site):
    site.dev.save("theirs.flow.json", steps := {"a": step("read_file", path="/etc/hostname")})
    asked = {"flow": "theirs.flow.json", "text": flow_text(steps, layout={}), "gate": "a"}
    assert "dev last saved theirs.flow.json" in site.admin.post("drafts/preview", 422, **asked)


def test_a_preview_that_is_to_run_no_code_finds_it_in_subflows_too(site):
    code = step("python", code="def transform(rows, context): return rows")
    site.admin.save("coded.flow.json", {"a": rows({"n": 1}), "b": code, "out": step("output")}, "a -> b", "b -> out")
    asked = {"flow": "a.flow.json", "text": flow_text({"part": step("subflow", flow="./coded.flow.json")})}
    assert site.admin.post("drafts/preview", 409, **asked, gate="part", runs_code=False) == "step part/b runs code"
    assert site.admin.post("drafts/preview", **asked, gate="part")["rows"] == [{"n": 1}]


def test_a_slow_preview_does_not_hold_up_the_end_of_the_server(own_site):
    code = (
        "import pathlib, time\ndef transform(rows, context):\n    pathlib.Path('begun').touch()\n    time.sleep(60)\n"
    )
    text = flow_text({"a": rows({"n": 1}), "b": step("python", code=code)}, "a -> b")
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(own_site.start().admin.post, "drafts/preview", 422, flow="a.flow.json", text=text, gate="b")
        wait_until((own_site.folder / "begun").exists)
        own_site.stop()
    assert "died" in asked.result()


@pytest.fixture(scope="module")
def captured(site):
    records = [{"n": 2, "price": "1.50", "word": "=a"}, {"n": 3, "price": None, "word": "b"}, {"n": 1, "word": "A"}]
    site.admin.save("kept.flow.json", {"a": rows(*records, {"n": 4}, fields={"price": "decimal(5,2)"})})
    return f"/api/runs/{site.admin.run('kept.flow.json', capture=3)['run_id']}"


def test_captured_rows_are_downloaded_as_they_are_searched_and_sorted(site, captured):
    assert (
        site.analyst.get(f"{captured}/file/a", format="csv", search="a", sort="n") == "n,price,word\n1,,A\n2,1.50,'=a\n"
    )
    answer = site.client.get(f"{captured}/file/a.out?format=parquet", headers=site.analyst.headers)
    assert answer.headers["content-disposition"] == 'attachment; filename="a.out-3-of-4-rows.parquet"'
    assert pl.read_parquet(io.BytesIO(answer.content))["price"].to_list() == [Decimal("1.50"), None, None]
    assert 'there is no field "m"' in site.analyst.get(f"{captured}/file/a", 422, sort="m")
    assert not list((site.state / "scratch").iterdir())


def test_a_profile_of_captured_rows_says_that_they_are_not_all(site, captured):
    site.analyst.get(f"{captured}/report", 404, gate="a")
    site.analyst.post(f"{captured}/profile/a")
    answer = site.client.get(f"{captured}/report?gate=a", headers=site.analyst.headers)
    assert re.search(r"The 3 rows that were kept of 4 at a\.out of run \d+", answer.text)
    assert answer.headers["content-security-policy"].startswith("sandbox allow-scripts;")


@pytest.mark.parametrize(("capture", "status"), [(1, 200), (0, 404)])
def test_a_run_leaves_its_profile_unless_it_is_to_keep_no_rows(site, capture, status):
    site.admin.save("look.flow.json", {"a": rows({"n": 1}), "b": step("profile")}, "a -> b")
    site.analyst.get(f"runs/{site.admin.run('look.flow.json', capture=capture)['run_id']}/report", status)


def test_only_the_editors_own_files_are_served(site):
    script = re.search(r'src="(/assets/[^"]+)"', site.nobody.get("/"))[1]
    assert "immutable" in site.client.get(script).headers["cache-control"]
    for name in ("..%2Findex.html", "%2E%2E", "*"):
        site.nobody.get(f"/assets/{name}", 404)


def test_an_install_with_no_editor_says_why(tmp_path, monkeypatch):
    monkeypatch.setattr(editor, "BUILT", tmp_path)
    (tmp_path / "missing.txt").write_text("<npm> failed.")
    assert b"This install has no editor: &lt;npm&gt; failed.\nInstall Node.js" in editor.show_editor().body
