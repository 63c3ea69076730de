import json

from playwright.sync_api import expect

FLOW = """\
headrace: 1
parameters:
  least: {type: long, default: 2}
  source: {type: path, default: ./numbers.csv}
steps:
  numbers: {type: read_csv, path: $(source)}
  # Small ones are noise.
  big: {type: filter, condition: in.n >= params.least}
  double:
    type: calculate
    fields: {n: in.n * 2}
  result: {type: write_csv, path: ./result.csv}
hops:
  - numbers -> big
  - big.true -> double
  - big.false -> result
  - double -> result
"""
TYPED = """\
headrace: 1
parameters: {version: 1.10, day: 2024-01-31, tags: [a], none: {type: long, default: null}, least: 5}
steps:
  a:
    type: generate
    fields:
      kinds: '"#{typeof params.version} #{typeof params.day} #{typeof params.tags} #{typeof params.none}"'
  b:
    type: python
    code: |
      def transform(rows, context):
          return rows.with_columns(least=context.params.get("le" + "ast", 0))
  c: {type: write_csv, path: ./v$(version).csv}
hops: [a -> b, b -> c]
"""


def test_a_selection_collapses_into_a_subflow_that_is_stepped_into_downloaded_and_uploaded(site, open_editor):
    site.write("g/numbers.csv", "n\n1\n2\n3\n")
    site.write("g/main.flow.yaml", FLOW)
    editor = open_editor(site).open("g/main.flow.yaml")
    editor.step("big").click()
    editor.step("double").click(modifiers=["Control"])
    editor.menu(editor.step("double"), "Collapse into a subflow…")
    editor.answer("clean")
    expect(editor.steps).to_have_text(["numbers", "clean", "result"])
    expect(editor.button("No problems")).to_be_visible()

    editor.step("clean").dblclick()
    expect(editor.steps).to_have_text(["big", "double", "in", "false", "out"])
    editor.check_screen("subflow")
    editor.step("double").dblclick()
    editor.field("n").fill("in.n * 10")
    expect(editor.column(0)).to_have_text(["20", "30"])
    editor.press("Done")
    editor.save()
    assert "  # Small ones are noise.\n  big: {type: filter," in site.text("g/clean.flow.yaml")
    editor.page.get_by_role("toolbar").get_by_role("link", name="main").click()
    with editor.page.expect_download() as download:
        editor.menu(editor.step("clean"), "Download as JSON")
    editor.press("Run…")
    editor.field("least").fill("3")
    editor.press("Save and run")
    editor.ends()
    assert site.text("g/result.csv") == "n\n1\n2\n30\n"
    assert "noise" not in site.text("g/main.flow.yaml")

    assert json.loads(download.value.path().read_text())["flow"] == "g/clean.flow.yaml"
    site.write("other/host.flow.yaml", "headrace: 1\nsteps: {}\n")
    editor.open("other/host.flow.yaml")
    with editor.page.expect_file_chooser() as chooser:
        editor.canvas_menu("Upload a subflow…")
    chooser.value.set_files(download.value.path())
    expect(editor.field("Flow")).to_have_value("./g/clean.flow.yaml")
    editor.press("Done")
    expect(editor.step("clean").locator(".gate")).to_have_count(3)
    assert site.text("other/g/clean.flow.yaml") == site.text("g/clean.flow.yaml")


def test_collapsed_steps_are_given_their_parameters_as_they_were(site, open_editor):
    site.write("typed.flow.yaml", TYPED)
    editor = open_editor(site).open("typed.flow.yaml")
    editor.page.keyboard.press("Control+a")
    editor.menu(editor.step("b"), "Collapse into a subflow…")
    editor.answer("whole")
    expect(editor.steps).to_have_text(["whole"])
    editor.run()
    assert site.text("v1.10.csv") == "kinds,least\ndouble date list void,5\n"


def test_flows_that_are_dropped_become_jobs_whose_runs_and_reports_are_reached_from_the_parent(site, open_editor):
    site.write("j/numbers.csv", "n\n1\n2\n3\n")
    site.write("j/child.flow.yaml", FLOW)
    site.command("profile", "j/numbers.csv", "--save-job", "j/look.flow.yaml")
    site.write("parent.flow.yaml", "headrace: 1\nsteps: {}\n")
    editor = open_editor(site).open("parent.flow.yaml")
    editor.drag(editor.flow_in_tree("j/child.flow.yaml"), (500, 250))
    expect(editor.field("Flow 1")).to_have_value("./j/child.flow.yaml")
    expect(editor.field("source")).to_have_attribute("placeholder", "./numbers.csv")
    editor.press("least as a formula")
    editor.field("least").fill("1 + 2")
    editor.check_screen("job-step")
    editor.press("Done")
    editor.drag(editor.flow_in_tree("j/look.flow.yaml"), (500, 450))
    expect(editor.field("Job")).to_have_value("./j/look.flow.yaml")
    editor.press("Done")
    expect(editor.page.locator(".step-type")).to_have_text(["run_flow", "run_profile"])
    editor.run()
    assert site.text("j/result.csv") == "n\n1\n2\n6\n"

    editor.page.get_by_role("tab", name="Jobs (2)").click()
    editor.check_screen("jobs")
    editor.page.get_by_role("row", name="j/look.flow.yaml").get_by_role("link").click()
    editor.press("Profile report")
    expect(editor.page.frame_locator("iframe").get_by_role("heading", level=1)).to_contain_text("numbers.csv")
    editor.press("Close")
    editor.page.get_by_role("link", name="A job of run").click()
    expect(editor.steps).to_have_text(["child", "look"])
