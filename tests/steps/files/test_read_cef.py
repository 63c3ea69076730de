from functools import partial

import pytest
from support import values

HEAD = "CEF:0|Acme|Wall|1.0|100|scan|7|"


@pytest.fixture
def read(project):
    return partial(project.read, kind="read_cef", name="in.log")


def test_an_event_has_the_standards_names_and_types(read):
    line = r"<134>Sep 19 08:26:10 gate CEF:1|A\\|B\|C|1.0|007|a=b|High|"
    line += r"msg=x\=y z\nw|\\ dpt=443 cs1=007 cfp1=1.5 request=/?a=b rt=1706695200123"
    assert read(line)[0] == [
        {
            "version": 1,
            "deviceVendor": "A\\",
            "deviceProduct": "B|C",
            "deviceVersion": "1.0",
            "deviceEventClassId": "007",
            "name": "a=b",
            "severity": "High",
            "syslogPrefix": "<134>Sep 19 08:26:10 gate",
            "msg": "x=y z\nw|\\",
            "dpt": 443,
            "cs1": "007",
            "cfp1": 1.5,
            "request": "/?a=b",
            "rt": "2024-01-31T10:00:00.123Z",
        }
    ]


def test_keys_are_found_in_every_event(read):
    good, _ = read(f"{HEAD}src=a\n" * 40_000 + f"{HEAD}act=late name=x\n{HEAD[:-1]}")
    assert (good[-2]["act"], good[-2]["name_2"], good[-1]["src"], good[-1]["severity"]) == ("late", "x", None, "7")


def test_what_is_no_event_is_an_error_row(read):
    good, bad = read(f"hello\nCEF:0|a|b\n{HEAD}dpt=x\n{HEAD}words\n{HEAD}a=1 a=2\n{HEAD}dpt=1\n")
    assert (values(good, "dpt"), values(bad, "error_line")) == ([1], [1, 2, 3, 4, 5])
    assert values(bad, "error_field") == [None, None, "dpt", None, "a"]


def test_a_time_is_read_only_with_its_year_and_zone(read):
    [event], _ = read(f"{HEAD}rt=Jan 31 2024 10:00:00 GMT+01:00 start=Jan 31 10:00:00 end=Jan 31 2024 10:00:00.500 UTC")
    assert (event["rt"], event["start"], event["end"]) == (
        "2024-01-31T09:00:00Z",
        "Jan 31 10:00:00",
        "2024-01-31T10:00:00.500Z",
    )


def test_declared_fields_may_be_in_no_event(read):
    fields = {"port": {"type": "long", "column": "dpt"}, "severity": "long", "src": "string"}
    assert read(f"{HEAD}dpt=1", fields=fields) == ([{"port": 1, "severity": 7, "src": None}], [])


def test_a_key_that_the_sample_did_not_have_is_never_dropped(read):
    good, bad = read(f"{HEAD}src=a\n" * 40_000 + "".join(f"{HEAD}k{n}=1\n" for n in range(1200)), infer="sample")
    assert (len(good), len(bad), bad[0]["error_field"]) == (40_000, 1200, "k0")


def test_a_declared_key_is_found_in_every_spelling(project):
    events = "".join(f"CEF:0|v|p|1|c|n|5|{pair}\n" for pair in ("dpt=1", "DPT=2", "Dpt=3 dpt=4"))
    good, [bad] = project.read(events, kind="read_cef", name="in.cef", fields={"dpt": "long"})
    assert good == [{"dpt": 1}, {"dpt": 2}]
    assert "twice" in bad["error_message"]
