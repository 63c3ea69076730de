from playwright.sync_api import expect

LOAD = """\
headrace: 1
steps:
  first: {type: list_files, path: ./one/*.csv, only_new: true}
  second: {type: list_files, path: ./two/*.csv, only_new: true}
  names: {type: select, fields: [name]}
  result: {type: write_csv, path: ./new.csv, mode: replace}
hops:
  - first -> names
  - second -> names
  - names -> result
"""
CALLER = "headrace: 1\nsteps:\n  job: {type: run_flow, flow: ./load.flow.yaml}\n"
TEST = "headrace: 1\ntests:\n  one file: {expect: {first: {count: 1}}}\n"


def loaded(site, folder):
    """A flow that has read one file from each of two folders."""
    site.write(f"{folder}/load.flow.yaml", LOAD)
    site.write(f"{folder}/one/a.csv", "")
    site.write(f"{folder}/two/b.csv", "")
    site.admin.run(f"{folder}/load.flow.yaml")
    assert site.text(f"{folder}/new.csv").split() == ["name", "a.csv", "b.csv"]
    return f"{folder}/load.flow.yaml"


def reads_only(site, flow, folder, name):
    site.write(f"{folder}/one/{name}", "")
    assert site.admin.run(flow)["status"] == "FINISHED_OK"
    return site.text(f"{folder}/new.csv").split() == ["name", name]


def rename_step(editor, old, new):
    editor.menu(editor.step(old), "Rename…")
    editor.answer(new)
    expect(editor.step(new)).to_be_visible()


def test_tabs_and_unsaved_work_follow_a_moved_flow_whose_users_are_shown_before_it_is_deleted(site, open_editor):
    flow = loaded(site, "m")
    site.write("m/caller.flow.yaml", CALLER)
    site.write("m/load.test.yaml", TEST)
    editor = open_editor(site).open("m/caller.flow.yaml")
    rename_step(editor, "job", "nightly")
    editor.open(flow)
    rename_step(editor, "second", "other")
    window = type(editor)(editor.page.context.new_page(), site).open(flow)

    editor.menu(editor.flow_in_tree(flow), "Rename or move…")
    editor.field("Name").fill("m/caller")
    expect(editor.dialog.get_by_role("alert")).to_contain_text("m/caller.flow.yaml is there already")
    editor.field("Name").fill("m/daily/sales")
    changes = editor.dialog.get_by_role("region", name="What will change")
    expect(changes).to_contain_text("m/load.test.yaml → m/daily/sales.test.yaml")
    expect(changes).to_contain_text("./load.flow.yaml → ./daily/sales.flow.yaml")
    editor.check_screen("rename-flow")
    editor.press("Rename")
    moved = "m/daily/sales.flow.yaml"
    for each in (editor, window):
        expect(each.page.get_by_role("toolbar", name="Flow").get_by_title(moved)).to_be_visible()
        expect(each.step("other")).to_be_visible()
        expect(each.page.get_by_role("navigation", name="Open tabs").get_by_title(flow)).to_have_count(0)
    window.page.close()
    editor.mishaps += window.mishaps
    editor.save()
    assert reads_only(site, moved, "m", "c.csv")
    editor.open("m/caller.flow.yaml").save()
    assert "nightly: {type: run_flow, flow: ./daily/sales.flow.yaml}" in site.text("m/caller.flow.yaml")

    editor.go().menu(editor.flow_in_tree(moved), "Delete the file…")
    users = editor.dialog.get_by_role("region", name="What uses it").get_by_role("row")
    expect(users).to_have_text(["Flowm/caller.flow.yamlstep nightly", "Testm/daily/sales.test.yamlall its tests"])
    editor.check_screen("delete-flow")
    users.get_by_role("link").click()
    expect(editor.step("nightly")).to_be_visible()
    expect(editor.page.get_by_role("dialog")).to_have_count(0)

    site.admin.put("secrets/PASS", value="a long password")
    site.admin.put("services/shop", settings={"type": "database", "password": {"secret": "PASS"}})
    site.admin.put("parameter-sets/prod", values={"REGION": "us"})
    query = {"type": "read_sql", "database": "shop", "table": "t"}
    site.admin.save("q.flow.json", {"q": query}, schedule={"cron": "0 0 1 1 *", "parameter_sets": ["prod"]})
    for page, name, user in [
        ("secrets", "PASS", "Serviceshopsetting password"),
        ("services", "shop", "Flowq.flow.jsonstep q"),
        ("parameters", "prod", "Flowq.flow.jsonschedule"),
    ]:
        editor.go(f"settings/{page}").page.reload()
        editor.press(f"Delete {name}")
        expect(users).to_have_text([user])
        editor.press("Cancel")


def test_progress_follows_steps_that_are_swapped_typed_or_undone_when_the_flow_is_saved(site, open_editor):
    flow = loaded(site, "s")
    site.write("s/load.test.yaml", TEST)
    editor = open_editor(site).open(flow)

    for old, new in [("first", "spare"), ("second", "first"), ("spare", "second")]:
        rename_step(editor, old, new)
    editor.page.reload()
    editor.press("Save")
    expect(editor.dialog.get_by_role("region", name="What will change")).to_contain_text("s/load.test.yaml")
    editor.check_screen("rename-steps")
    editor.save()
    assert site.text("s/load.test.yaml") == TEST.replace("first", "second")
    assert reads_only(site, flow, "s", "c.csv")

    editor.press("YAML")
    editor.yaml.fill(site.text(flow).replace("first", "typed"))
    expect(editor.step("typed")).to_be_visible()
    editor.save()
    assert reads_only(site, flow, "s", "d.csv")
    editor.press("Undo")
    expect(editor.step("first")).to_be_visible()
    editor.save()
    assert reads_only(site, flow, "s", "e.csv")


def test_a_collapse_writes_its_file_only_when_the_flow_is_saved_and_keeps_the_progress(site, open_editor):
    flow, part = loaded(site, "c"), site.folder / "c/part.flow.yaml"
    editor = open_editor(site).open(flow)

    def collapse():
        editor.menu(editor.step("first"), "Collapse into a subflow…")
        editor.answer("part")
        expect(editor.step("part").locator(".gate")).to_have_count(1)

    collapse()
    editor.press("Undo")
    expect(editor.button("Saved")).to_be_visible()
    assert not part.exists()
    collapse()
    editor.step("part").dblclick()
    rename_step(editor, "first", "inner")
    rename_step(editor, "out", "files")
    editor.open(flow).press("Undo")
    expect(editor.page.get_by_role("img", name="unsaved")).to_have_count(0)
    editor.press("Redo")
    editor.page.reload()
    expect(editor.button("No problems")).to_be_visible()
    assert not part.exists()
    editor.save()
    assert "  inner: {type: list_files" in part.read_text()
    assert "  - part.files -> names\n" in site.text(flow)
    expect(editor.page.get_by_role("img", name="unsaved")).to_have_count(0)
    assert reads_only(site, flow, "c", "c.csv")


def test_a_flows_own_file_is_uploaded_disabled_and_replaces_nothing(site, open_editor):
    editor = open_editor(site, "dev").go()

    def upload(name, content):
        with editor.page.expect_file_chooser() as chooser:
            editor.go().press("Upload one…")
        chooser.value.set_files({"name": name, "mimeType": "text/plain", "buffer": content})

    site.write("mine.flow.yaml", CALLER)
    text = f"# Sent by mail.\n{LOAD}schedule: {{every: 1s}}\n"
    upload("mine.flow (1).yaml", text.encode())
    expect(editor.dialog).to_contain_text("mine.flow.yaml is there already")
    editor.answer("theirs")
    expect(editor.text("This flow is disabled")).to_be_visible()
    assert (site.text("mine.flow.yaml"), site.text("theirs.flow.yaml")) == (CALLER, text)
    assert site.dev.get("always-on/theirs.flow.yaml")["steps"]["first"]["status"] == "disabled"

    for content, reason in [
        (b"name: not a flow\n", "it needs the key `steps`"),
        (b"\xff\xfe", "is not UTF-8 text"),
        (b"headrace: 1\nsteps:\n  a: {type: python, code: pass}\n", "needs the grant `run_code`"),
    ]:
        upload("other.yml", content)
        expect(editor.text(reason)).to_be_visible()
    assert not (site.folder / "other.flow.yaml").exists()
