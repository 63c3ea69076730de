import csv
import json
import math
from datetime import UTC, date, datetime
from decimal import Decimal
from io import BytesIO, StringIO
from pathlib import Path
from xml.etree import ElementTree

import openpyxl
import pytest
from profile_support import profiled

from headrace.profiler.metrics import METRICS
from headrace.profiler.reports import json as json_report
from headrace.profiler.reports import report

FORMULAS = ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", " =1"]
TYPES = {
    "long": [-5, 12345678901234567, -5],
    "double": [0.1 + 0.2, math.nan, 1e308],
    "decimal": [Decimal("1.50"), Decimal("2.25"), None],
    "date": [date(2024, 1, 31), date(1800, 1, 1), date.max],
    "datetime": [datetime(2024, 1, 31, 10, tzinfo=UTC)] * 3,
    "text": ["a\x01<b>&", " x ", ""],
    "end": [datetime.max, datetime(9999, 12, 31, 20), None],
    "boolean": [True, False, True],
    "list": [[1], [], None],
    "void": [None] * 3,
}


def rendered(fields, suffix, **options):
    return report(profiled(fields, **options), Path(f"report{suffix}"))


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".html", ".xml", ".csv", ".xlsx"])
def test_any_one_metric_makes_a_report(suffix):
    whole = profiled(TYPES)
    for metric in METRICS:
        fields = {
            name: {key: each[key] for key in ("type", metric) if key in each} for name, each in whole["fields"].items()
        }
        assert len(report(whole | {"fields": fields}, Path(f"report{suffix}"))) > 100


@pytest.mark.parametrize("suffix", [".html", ".json", ".xml", ".csv", ".xlsx"])
def test_the_same_rows_give_the_same_bytes(suffix):
    assert rendered(TYPES, suffix) == rendered(TYPES, suffix)


def test_xml_has_an_element_for_each_figure():
    root = ElementTree.fromstring(rendered(TYPES, ".xml"))
    assert (root.get("version"), root.findtext("input_record_count")) == ("1", "3")
    assert root.findtext("fields/field[@name='long']/sum") == "12345678901234557"
    values = [each.text for each in root.findall("fields/field[@name='text']/top_values/top_value/value")]
    assert values == [None, " x ", "a\\u0001<b>&"]
    assert root.find("fields/field[@name='void']/mode") is None


@pytest.mark.parametrize(("suffix", "separator"), [(".csv", ","), (".tsv", "\t")])
def test_delimited_text_has_a_line_for_each_field_and_no_formula(suffix, separator):
    text = rendered({"n": [-5, -5], **{each: [each] * 2 for each in FORMULAS}}, suffix).decode()
    number, *others = csv.DictReader(StringIO(text), delimiter=separator)
    assert (number["min"], number["min_length"], json.loads(number["top_values"])) == (
        "-5",
        "",
        [{"value": -5, "count": 2}],
    )
    assert [(row["field"], row["mode"]) for row in others] == [(f"'{each}",) * 2 for each in FORMULAS]


def test_a_workbook_has_a_summary_and_the_frequent_values_as_cells_of_their_type():
    book = openpyxl.load_workbook(BytesIO(rendered(TYPES | {"=A1": ["=1+1"] * 3}, ".xlsx")))
    assert book.sheetnames == ["Summary", "Frequent values", "Alerts"]
    lines = list(book["Summary"].values)
    top = next(at for at, line in enumerate(lines) if line[0] == "field")
    summary = {line[0]: dict(zip(lines[top], line, strict=True)) for line in lines[top + 1 :]}
    assert lines[1][:2] == ("input_record_count", 3)
    assert [summary["long"]["min"], summary["long"]["max"], summary["decimal"]["sum"]] == [
        -5,
        "12345678901234567",
        3.75,
    ]
    assert [summary["date"]["first"], summary["date"]["min"]] == [datetime(2024, 1, 31), "1800-01-01"]
    assert summary["double"]["min"] == "0.30000000000000004"
    frequent = list(book["Frequent values"].values)
    assert (frequent[1][:4], frequent[-1]) == (("long", 1, -5, 2), ("=A1", 1, "=1+1", 3, 1))
    assert "f" not in {cell.data_type for sheet in book for line in sheet for cell in line}


@pytest.mark.parametrize("number", [float("nan"), float("inf")])
def test_a_number_that_json_cannot_hold_is_refused_and_not_written_as_null(number):
    with pytest.raises(ValueError, match="not JSON compliant"):
        json_report.rendered({"mean": number}, ".json")
