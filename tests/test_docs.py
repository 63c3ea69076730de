import re
import runpy
import shutil

import pytest
from formula_support import agrees, result
from support import ROOT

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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
