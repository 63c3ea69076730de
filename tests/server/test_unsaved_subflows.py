"""Checks and previews take unsaved subflows in place of their files, within the limits of all who wrote them."""

import pytest
from server_support import flow_text
from support import rows, step

THROUGH = {"inner": step("subflow", flow="./inner.flow.json"), "out": step("output")}, "inner -> out"


def giving(source):
    return flow_text({"a": source, "out": step("output")}, "a -> out")


def outer(path):
    return {"flow": "outer.flow.json", "text": flow_text({"part": step("subflow", flow=path)})}


@pytest.mark.parametrize("path", ["./deep/middle.flow.json", "deep/middle.flow.json", "./link/middle.flow.json"])
def test_a_subflow_with_no_file_is_found_inside_a_saved_one_however_that_is_named(site, path):
    site.admin.save("deep/middle.flow.json", *THROUGH)
    if not (link := site.folder / "link").exists():
        link.symlink_to("deep")
    asked = outer(path) | {"subflows": {"deep/inner.flow.json": giving(rows({"n": 7}))}}
    assert site.dev.post("drafts/preview", **asked, gate="part")["rows"] == [{"n": 7}]


def test_a_text_has_the_limits_of_its_files_author_only_if_the_flow_holds_it(site, tmp_path):
    (outside := tmp_path / "outside.csv").write_text("n\n1\n")
    reading = giving(step("read_csv", path=str(outside)))
    site.dev.save("theirs.flow.json", {})
    subflows = {"theirs.flow.json": reading, "mine.flow.json": reading, "broken.flow.json": "{"}
    assert site.admin.post("drafts/preview", **outer("./mine.flow.json"), subflows=subflows, gate="part")["total"] == 1
    why = site.admin.post("drafts/preview", 422, **outer("./theirs.flow.json"), subflows=subflows, gate="part")
    assert "dev last saved theirs.flow.json" in why
    why = site.dev.post("drafts/preview", 422, **outer("./mine.flow.json"), subflows=subflows, gate="part")
    assert "outside the project's allowed folders" in why
    [finding] = site.dev.post("drafts/check", **outer("./broken.flow.json"), subflows=subflows)["findings"]
    assert finding["file"] == "broken.flow.json"


def test_a_watcher_in_a_subflow_makes_the_outer_flow_always_on(site):
    asked, watching = outer("./source.flow.json"), giving(step("watch_files"))
    for text, is_always_on in ((giving(rows({"n": 1})), False), (watching, True)):
        checked = site.dev.post("drafts/check", **asked, subflows={"source.flow.json": text})
        assert checked["is_always_on"] is is_always_on
    site.dev.put("flows/watching.flow.json", version=None, text=asked["text"])
    version = None
    for text, is_always_on in ((giving(rows({"n": 1})), False), (watching, True)):
        site.dev.put("flows/source.flow.json", version=version, text=text)
        listed = {each["flow"]: each for each in site.dev.get("flows")}
        assert listed["watching.flow.json"]["is_always_on"] is is_always_on
        version = site.dev.get("flows/source.flow.json")["version"]
