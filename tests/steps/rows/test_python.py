import pytest
from support import numbers, step, values

SMALL = ["batch_rows=4"]


def python(body, **settings):
    return step("python", code=f"import polars as pl\n\ndef transform(rows, context):\n    {body}\n", **settings)


def run(project, middle, count=10, **call):
    project.run(project.flow({"a": numbers(count), "it": middle}, "a -> it", parameters={"k": 3}), engine=SMALL, **call)
    return project.rows("it")


def test_it_sees_all_rows_at_once_unless_told_otherwise(project):
    body = "return rows.lazy().select(size=pl.len() * context.params['k'])"
    assert run(project, python(body)) == [{"size": 30}]
    assert values(run(project, python(body, mode="batch")), "size") == [12, 12, 6]


def test_state_is_kept_between_batches_and_lines_can_be_logged(project):
    body = "context.state['n'] = context.state.get('n', 0) + 1; context.log(f'call\\n{context.state}'); return rows"
    run(project, python(body, mode="batch"))
    assert "it: call\\n{'n': 3}\n" in project.log


@pytest.mark.parametrize("mode", ["whole", "batch"])
def test_no_rows_still_give_a_header(project, mode):
    steps = {
        "a": numbers(0),
        "it": python("return rows.rename({'n': 'm'})", mode=mode),
        "sink": step("write_csv", path="./out.csv"),
    }
    project.run(project.flow(steps, "a -> it", "it -> sink"))
    assert project.text("out.csv") == "m\n"


def test_it_may_have_more_gates(project):
    assert run(project, python("return {'out': rows[:1], 'others': rows[1:]}", gates=["others"]), 3) == [{"n": 0}]
    assert values(project.rows("it.others"), "n") == [1, 2]


def test_changing_its_frame_changes_no_other_steps_rows(project):
    steps = {"a": numbers(1), "it": python("rows[0, 'n'] = 7; return rows", mode="batch"), "other": step("dummy")}
    project.run(project.flow(steps, "a -> it", "a -> other"))
    assert (project.rows("it"), project.rows("other")) == ([{"n": 7}], [{"n": 0}])


def test_an_error_shows_the_users_own_lines(project):
    flow = project.yaml("""
        steps:
          a: {type: generate}
          it:
            type: python
            code: |
              def share(n):
                  return 1 / n

              def transform(rows, context):
                  return share(0)
        hops: [a -> it]
        """)
    assert project.fail(flow).splitlines()[:3] == [
        "main.flow.yaml:8: step it, setting code: ZeroDivisionError: division by zero",
        "    return 1 / n",
        "Called from main.flow.yaml:11: return share(0)",
    ]
    project.write("mine.py", "def transform(rows, context):\n    return rows['nope']\n")
    said = project.fail(project.flow({"a": numbers(1), "it": step("python", file="./mine.py")}, "a -> it"))
    assert said.startswith("mine.py:2: step it, setting file: ColumnNotFoundError")


def test_checking_finds_bad_syntax_and_runs_nothing(project):
    assert "this is not valid Python" in project.objections([{"n": 1}], python("return ("))
    assert "defines no function transform" in project.objections([{"n": 1}], step("python", code="x = 1"))
    assert project.objections([{"n": 1}], step("python", code="open('ran', 'w')\ntransform = print")) == ""
    assert project.files() == set()


def test_declared_fields_are_checked_before_the_run_and_in_it(project):
    steps = {"a": numbers(1), "it": python("return rows", fields={"n": "date"}), "f": step("filter", condition="in.m")}
    assert 'no field "m"' in project.faults(project.flow(steps, "a -> it", "it -> f"))[0]
    assert 'gave "n" as a long, and `fields` has a date' in project.fail(
        project.flow({**steps, "f": step("dummy")}, "a -> it")
    )


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("pass", "End it with `return rows`"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("return rows if rows['n'][0] else rows.with_columns(x=1)", "gave the fields n, and it first gave n, x"),
        (
            "return rows.with_columns(pl.col('n').cast(pl.String if rows['n'][0] else pl.Int8))",
            "as a string, and it first gave a long",
        ),
        ("return pl.DataFrame({'o': [object()]})", "holds Python objects"),
    ],
)
def test_a_wrong_result_is_explained(project, body, said):
    assert said in project.fail(
        project.flow({"a": numbers(9), "it": python(body, mode="batch")}, "a -> it"), engine=SMALL
    )


def test_more_rows_than_memory_are_refused_with_the_way_out(project):
    flow = project.flow({"a": numbers(500_000), "it": python("return rows")}, "a -> it")
    assert "set `mode: batch`" in project.fail(flow, engine=["memory=2MB"], capture=0)


def test_batches_that_unite_with_their_source_come_after_it(project):
    steps = {
        "a": numbers(6),
        "it": python("return rows.filter(pl.col('n') % 2 == 1) * -1", mode="batch", fields={"n": "long"}),
    }
    for engine in ([], SMALL):
        project.run(project.flow({**steps, "both": step("dummy")}, "a -> it", "it -> both", "a -> both"), engine=engine)
        assert values(project.rows("both"), "n") == [0, 1, 2, 3, 4, 5, -1, -3, -5]


@pytest.mark.parametrize("secret", ["hunter2'\"\\x", "hunter2-correct-horse-battery-staple-and-more"])
def test_a_secret_is_masked_as_python_and_polars_print_it(project, monkeypatch, secret):
    monkeypatch.setenv("PW", secret)
    it = python("context.log(pl.DataFrame({'pw': [context.params['pw']]})); int(context.params['pw'])")
    said = project.fail(project.flow({"a": numbers(1), "it": it}, "a -> it", parameters={"pw": {"secret": "PW"}}))
    assert "***" in said
    assert "***" in project.log
    assert "hunter2" not in said + project.log


def test_a_file_can_import_a_module_beside_it(project):
    project.write("code/beside_the_file.py", "SIZE = 2")
    project.write(
        "code/mine.py", "from beside_the_file import SIZE\ndef transform(rows, context):\n    return rows[:SIZE]"
    )
    assert len(run(project, step("python", file="./code/mine.py"))) == 2
    assert "must take two arguments" in project.objections([{"n": 1}], step("python", code="def transform(rows): pass"))
