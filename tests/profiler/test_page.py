"""The HTML report, in Chromium."""

from pathlib import Path

import pytest
from profile_support import profiled

from headrace.profiler.reports import report

MARKUP = "<img src=x onerror=alert(1)>\"'</script>"


@pytest.fixture
def show(browser, tmp_path):
    page, complaints = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: request.url.endswith("/report.html") or complaints.append(request.url))

    def shown(profile):
        (tmp_path / "report.html").write_bytes(report(profile, Path("report.html")))
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield shown
    page.close()
    assert complaints == []


def test_it_shows_figures_and_bars_in_proportion(show):
    page = show(profiled({"n": [1, 2, 2, 2, 2, 3, 3]}))
    card = page.locator("article")
    assert card.locator(".figures tr", has_text="Mean").locator("td").inner_text() == "2.1429"
    heights = [bar.bounding_box()["height"] for bar in card.locator(".bars i").all()]
    assert [round(4 * height / max(heights), 1) for height in heights] == [1, 4, 2]
    assert card.locator(".bars span").nth(1).get_attribute("title") == "2: 4 (57.1%)"


def test_markup_in_the_data_is_shown_as_text(show):
    profile = profiled({MARKUP: [MARKUP] * 2})
    reject = {"where": MARKUP, "line": 1, "field": MARKUP, "message": MARKUP, "text": MARKUP}
    drift = [{"field": MARKUP + "2", "kind": "field_gone", "message": MARKUP}]
    page = show(profile | {"title": MARKUP, "rejects": [reject], "compared_with": MARKUP, "drift": drift})
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    assert {page.locator(place).inner_text() for place in ("h1", "h3 bdi", ".rejects code", "#drift li div")} == {
        MARKUP
    }


def test_among_many_fields_one_is_found_by_name_or_by_its_alerts(show):
    fields = {f"field {n}": [n, n + 1, n + 2] for n in range(200)} | {"Currency": ["EUR"] * 3}
    page = show(profiled(fields))
    page.fill("#search", "FIELD 17")
    assert (page.locator("article:visible").count(), page.locator(".overview tbody tr:visible").count()) == (11, 11)
    page.fill("#search", "")
    page.check("#alerted")
    assert page.locator("article:visible h3 bdi").all_text_contents() == ["Currency"]


def test_many_alerts_of_one_kind_are_one_line(show):
    page = show(profiled({"id": [1, 2], **{f"spare {n}": [None, None] for n in range(40)}}))
    [line] = page.locator("#alerts li").all()
    assert (line.locator("b").inner_text(), line.locator("a").count()) == ("40 fields", 40)


@pytest.mark.parametrize(("width", "media"), [(1280, "screen"), (400, "screen"), (700, "print")])
def test_long_names_and_values_stay_within_the_page(show, width, media):
    page = show(profiled({"n" * 300: ["v" * 5000] * 3, "sum": [1e300, -123456789012345.6, 1e-300]}))
    page.set_viewport_size({"width": width, "height": 3000})
    page.emulate_media(media=media)
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator("nav").is_visible() == (media == "screen")
