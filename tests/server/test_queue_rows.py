from always_on_support import READ, WATCH
from served_flow import AlwaysOnFlow
from support import step, values, wait_until


def loading(site, name, text):
    site.write(f"{name}/a.csv", text)
    steps = {
        "watch": WATCH | {"path": f"./{name}/*.csv"},
        "read": READ | {"fields": {"n": "long", "source_file": "string"}},
        "share": step("calculate", fields={"m": "6 // in.n"}),
        "out": step("write_csv", path=f"./{name}.csv"),
    }
    return AlwaysOnFlow(site, name, steps, "watch -> read", "read -> share", "share -> out")


def ids_at(flow, queue):
    return values(flow.site.dev.get(f"queues/{flow.name}", queue=queue)["details"], "id")


def test_chosen_rows_are_downloaded_retried_and_dropped_and_later_rows_are_spared(site):
    flow = loading(site, "chosen", "n,source_file\n0,a\n1,b\n0,=c\n0,d\n")
    route = f"queues/{flow.name}"
    flow.do("start")
    wait_until(lambda: flow.waiting == {"share.error": 3})
    page = site.analyst.get(route, queue="share.error", offset=1, limit=1)
    assert [(each["file"], each["line"]) for each in page["details"]] == [("chosen/a.csv", 4)]
    first, second, _ = ids_at(flow, "share.error")

    text = site.analyst.post(f"queue-files/{flow.name}", queue="share.error", rows=[second], format="csv")
    heading, line = text.splitlines()
    assert heading.startswith("source_file_,source_line,error_message,n,source_file")
    assert line.startswith("chosen/a.csv,4,division by zero: 6 // 0,0,'=c")
    assert "no such rows" in site.analyst.post(f"queue-files/{flow.name}", 404, queue="share.error", rows=[])

    flow.do("stop", "share")
    assert site.operator.post(route, verb="retry", queue="share.error", rows=[first]) == {"rows": 1, "left": 0}
    for rows, count in (([], 0), ([second], 1), ([second], 0)):
        assert site.dev.post(route, verb="empty", queue="share.error", rows=rows)["rows"] == count
    [seen] = (each for each in flow.state["queues"] if each["queue"] == "share.error")
    flow.do("start", "share")
    wait_until(lambda: flow.waiting == {"share.error": 2})
    assert "2 rows now" in site.dev.post(route, 422, verb="empty", queue="share.error", most=1)
    assert site.dev.post(route, verb="empty", queue="share.error", up_to=seen["newest"], most=1)["rows"] == 1
    assert values(site.dev.get(route, queue="share.error")["rows"], "source_file") == ["a"]
    flow.do("stop")


def test_a_correction_says_what_became_of_the_record(site):
    flow = loading(site, "corrected", "n,source_file\n1,a\ntwo,b\nthree,c\n")
    flow.do("start")
    wait_until(lambda: flow.waiting == {"read.error": 2})
    first, second = ids_at(flow, "read.error")
    assert site.operator.post(f"queues/{flow.name}", verb="retry", queue="read.error") == {"rows": 0, "left": 2}

    def correct(row, text, status=None):
        return site.dev.post(f"corrections/{flow.name}", status, queue="read.error", row=row, text=text)

    rejected = correct(first, "zwei,b")
    assert (rejected["outcome"], '"zwei" is not a long' in rejected["reason"]) == ("rejected", True)
    assert correct(first, "2,b")["outcome"] == "accepted"
    assert "no longer waits" in correct(first, "2,b", 422)
    flow.do("stop")
    assert correct(second, "3,c")["outcome"] == "waiting"
    site.dev.ended(flow.do("once")["run"]["run_id"])
    assert (flow.lines(), "zwei" in str(site.admin.get("audit"))) == (["1,a,6", "2,b,3", "3,c,2"], False)
