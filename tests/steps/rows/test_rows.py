from support import rows


def test_a_value_is_read_from_its_text(project):
    flow = """
    steps:
      it:
        type: rows
        rows:
          - {zip: 00501, country: no, n: 1, x: 1, s: "1", day: 2024-01-31, price: 1.10, tags: [a], at: {k: 1}}
          - {zip: 10115, n: ~, x: 2.5, tags: [], at: {j: true}}
        fields: {price: decimal(5,2)}
    """
    project.run(project.yaml(flow))
    assert [list(row.values()) for row in project.rows("it")] == [
        ["00501", "no", 1, 1.0, "1", "2024-01-31", "1.10", ["a"], {"k": 1, "j": None}],
        ["10115", None, None, 2.5, None, None, None, [], {"k": None, "j": True}],
    ]


def test_json_values_come_through_unchanged(project):
    records = [{"n": 2**62, "x": 1 / 3, "s": "😀\u2028\0", "nested": [[1], None], "none": None, "empty": {}}]
    project.run(project.flow({"it": rows(*records)}))
    assert project.rows("it") == records


def test_a_value_that_is_not_of_its_declared_type_is_refused(project):
    [fault] = project.faults(project.flow({"it": rows({"n": "1.5"}, fields={"n": "long"})}))
    assert fault.endswith('step it, setting rows.n: "1.5" is not a long')
