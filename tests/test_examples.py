import json
import re
import shutil

from support import ROOT


def test_the_database_example_does_what_its_readme_says(project):
    shutil.copytree(
        ROOT / "examples/database", project.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.db")
    )
    lines = re.findall(r"^    headrace (.*?) +#", project.text("README.md"), re.MULTILINE)
    create, _, insert, read, query = (project.command(*line.split()) for line in lines)
    assert 'name="ADDRESS"' in create.stderr
    assert 'id=4 why="NOT NULL constraint failed: ADDRESS.STREET_NAME"' in insert.stderr
    assert [(row["ID"], row["POSTAL_CODE"]) for row in json.loads(read.stdout)] == [
        (1, "00501"),
        (2, "00501"),
        (3, "4810"),
    ]
    assert re.findall('street="(.*)"', query.stderr) == ["Mill Lane", "Weir Road"]
