import re
import runpy
import shutil

import pytest
from formula_support import agrees, result
from support import ROOT, rows, step

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FLOWS = [flow for page in PAGES for flow in re.findall(r"```yaml\n(headrace: .*?)```", page.read_text(), re.DOTALL)]


@pytest.mark.parametrize("name", ["steps", "functions"])
def test_a_reference_page_is_what_make_docs_writes(name):
    page = runpy.run_path(str(ROOT / f"scripts/{name}_page.py"))["page"]()
    assert (ROOT / f"docs/{name}.md").read_text() == page + "\n"


@pytest.mark.parametrize(
    ("formula", "shown"), re.findall(r"^> (.*)\n(.*)", (ROOT / "docs/formulas.md").read_text(), re.M)
)
def test_every_formula_in_the_guide_gives_what_it_shows(formula, shown):
    assert agrees(result(formula), shown)


@pytest.mark.parametrize("flow", FLOWS, ids=range(len(FLOWS)))
def test_every_flow_in_the_docs_runs(project, flow):
    shutil.copy(ROOT / "examples/validate/movies.csv", project.folder)
    assert project.run(project.write("doc.flow.yaml", flow))["movies.out"] == 24


def shown_in(page, start):
    return re.search(rf"```\w+\n({start}.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


def test_the_python_example_runs(project):
    runpy.run_path(project.write("example.py", shown_in("python.md", "import polars")))
    assert "best.flow.yaml" in project.files()


def test_the_test_example_passes_in_the_starter_project(project):
    project.command("init")
    project.write("orders.test.yaml", shown_in("testing.md", "# orders"))
    assert "1 passed" in project.command("test").stdout


def test_the_job_example_sorts_files_by_how_their_jobs_went(project):
    project.flow(
        {"source": step("read_csv", path="$(source)")}, file="load.flow.yaml", parameters={"source": {"type": "path"}}
    )
    project.flow({"a": rows({"n": 1})}, file="alarm.flow.yaml")
    project.write("in/good.csv", "a,b\n1,2\n")
    project.write("in/bad.csv", "a,b\n1,2\n3,4\n5\n")
    project.run(project.write("all.flow.yaml", shown_in("jobs.md", "# all")))
    assert sorted(path.relative_to(project.folder).as_posix() for path in project.folder.glob("*/*.csv")) == [
        "done/good.csv",
        "failed/bad.csv",
    ]


def test_the_always_on_example_loads_a_file_and_moves_it(project):
    project.write("inbox/a.csv", "n\n1\n")
    flow = project.write("inbox.flow.yaml", shown_in("always-on.md", "# inbox"))
    [summary] = project.json("start", flow, "--until-idle")
    assert (summary["gates"]["load.out"], project.text("done/a.csv")) == (1, "n\n1\n")


def test_the_subflow_example_has_the_gates_that_it_claims(project):
    project.write("parts/good.flow.yaml", shown_in("flows.md", "# parts"))
    good = step("subflow", flow="./parts/good.flow.yaml", parameters={"least": 90})
    counts = project.run(project.flow({"a": rows({"score": 90}, {"score": 1}), "good": good}, "a -> good"))
    assert (counts["good.out"], counts["good.others"]) == (1, 1)


@pytest.mark.parametrize("start", ["# orders", "# report"])
def test_the_flows_that_need_a_server_pass_checking(project, start):
    project.command("check", project.write("doc.flow.yaml", shown_in("http.md", start)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
