from support import step, values


def test_the_index_counts_across_batches_and_a_bad_row_leaves_alone(project):
    steps = {"it": step("generate", count=5, fields={"q": "12 // (in.index - 3)"}), "bad": step("dummy")}
    project.run(project.flow(steps, "it.error -> bad"), engine=["batch_rows=2"])
    assert project.rows("it") == [{"q": -4}, {"q": -6}, {"q": -12}, {"q": 12}]
    assert values(project.rows("bad"), "index") == [3]


def test_with_no_settings_it_makes_one_row(project):
    project.run(project.flow({"it": step("generate")}))
    assert project.rows("it") == [{"index": 0}]


def test_large_rows_come_in_smaller_batches(project):
    steps = {
        "a": step("generate", count=1000, fields={"s": f'"{"x" * 1000}" .. in.index'}),
        "it": step("ledger", path="./ledger"),
    }
    project.run(project.flow(steps, "a -> it"), engine=["memory=8MB", "parallelism=2"])
    assert max(int(entry.removeprefix("stage:")) for entry in project.text("ledger").split()[:-2]) == 249
