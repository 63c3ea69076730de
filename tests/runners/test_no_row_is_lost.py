"""Rows in equal rows out plus error rows, and the output does not depend on how the work was shared."""

from hypothesis import given, settings
from hypothesis import strategies as st
from support import step, values

CELLS = ["", "0", "1", "2", "5", "-3", "x", "1,1", '"open', "9223372036854775807"]
STEPS = {
    "read": step("read_csv", path="./in.csv", separator=",", fields={"id": "long", "n": "long"}),
    "double": step("calculate", fields={"twice": "in.n * 2"}),
    "test": step("filter", condition="10 // in.n > 2"),
    "mark": step("calculate", fields={"big": "true"}),
    "write": step("write_csv", path="./out.csv"),
    "bad": step("dummy"),
}
HOPS = ["read -> double", "double -> test", "test.true -> mark", "mark -> write", "test.false -> write"]
HOPS += [f"{name}.error -> bad" for name in ("read", "double", "test")]


@settings(max_examples=40)
@given(st.lists(st.sampled_from(CELLS), max_size=40), st.integers(1, 8), st.integers(1, 4))
def test_every_row_leaves_by_one_gate_in_its_place(project, cells, batch_rows, parallelism):
    project.write("in.csv", "id,n\n" + "".join(f"{at},{cell}\n" for at, cell in enumerate(cells)))
    engine = [f"batch_rows={batch_rows}", f"parallelism={parallelism}"]
    gates = project.run(project.flow(STEPS, *HOPS), engine=engine)

    assert len(cells) == gates["read.out"] + gates["read.error"] == gates["write.out"] + gates["bad.out"]
    assert gates["read.out"] == gates["double.out"] + gates["double.error"]
    assert gates["double.out"] == gates["test.true"] + gates["test.false"] + gates["test.error"]
    written = {"": ",,", "1": "1,2,true", "2": "2,4,true", "5": "5,10,", "-3": "-3,-6,"}
    lines = [f"{at},{written[cell]}\n" for at, cell in enumerate(cells) if cell in written]
    assert project.text("out.csv") == "id,n,twice,big\n" + "".join(lines)
    blamed = [{"0": "test", CELLS[-1]: "double"}.get(cell, "read") for cell in cells if cell not in written]
    assert values(project.rows("bad"), "error_step") == blamed
