"""The page in real Chromium, opened from its file with no network."""

import shutil
from dataclasses import replace

import pytest

from insulator_detector.inspection.records import PathPoint, RailPlace, Skipped
from insulator_detector.reports import pictures

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("Chromium is not installed")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1400, "height": 900}, offline=True) as context:
        context.set_default_timeout(120_000)
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("request", lambda r: r.url.startswith(("file:", "blob:")) or faults.append(r.url))
        yield page
        assert faults == []


@pytest.fixture
def line(flight):
    flight.string(flight.at(0), "broken", "broken")
    flight.string(flight.at(300), "flashover")
    flight.string(flight.at(600), "broken?")
    flight.string(flight.at(900))
    flight.string(None, examined=False)
    flight.records += [PathPoint(n * 10**9, 47.0002, 8 + n / 1e3) for n in range(12)]
    flight.towers = flight.assets(T10=0, T9=300, T11=600, T12=900)
    flight.report(assets=flight.towers)
    return flight


def show(page, flight):
    page.goto(flight.written.page.as_uri())


def listed(page):
    return page.locator("#list tbody tr").evaluate_all("rows => rows.map(row => row.dataset.id)")


def test_a_review_by_keyboard_survives_a_reload_and_is_unsaved_until_imported(page, line, tmp_path):
    show(page, line)
    for key in "arraun":
        page.keyboard.press(key)
    page.keyboard.type("bring a ladder\n")
    page.keyboard.press("j")
    page.keyboard.press("m")
    page.select_option("#missed-class", "flashover")
    crop = page.locator(".stage image").bounding_box()
    page.mouse.move(crop["x"] + crop["width"] * 0.25, crop["y"] + crop["height"] * 0.25)
    page.mouse.down()
    page.mouse.move(crop["x"] + crop["width"] * 0.5, crop["y"] + crop["height"] * 0.75)
    page.mouse.up()

    page.reload()
    expect(page.locator("#save")).to_contain_text("6 unsaved")
    expect(page.locator("#tiles b")).to_have_text(["2", "1", "1", "1"])
    foreseen = page.evaluate("data.items.map(i => [i.id, i.status, `${i.rule?.priority ?? ''}`])")
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(tmp_path / "verdicts.json")
    expect(page.locator("#import pre")).to_contain_text(f"--assets {line.towers} --verdicts")
    expect(page.locator("#save")).to_contain_text("6 unsaved")

    rows = line.report(verdicts=[tmp_path / "verdicts.json"])
    assert sorted(foreseen) == sorted([n, r["status"], r["priority"]] for n, r in rows.items())
    assert [rows[f"may-{n}"]["verdict"] for n in (1, 4, 6, 8)] == [
        "accepted; rejected",
        "rejected",
        "not reviewed",
        "missed defect",
    ]
    assert rows["may-6"]["note"] == "bring a ladder"
    page.reload()
    expect(page.locator("#save")).to_have_text("No unsaved verdicts")
    expect(page.locator("#tiles b")).to_have_text(["2", "1", "1", "1"])
    box = page.evaluate("data.verdicts['may-8'].missed[0].box_xyxy")
    assert box == pytest.approx([500, 300, 600, 400], abs=1)


def test_filtering_sorting_the_map_and_links(page, line):
    show(page, line)
    assert listed(page) == ["may-1", "may-4", "may-6", "may-8", "may-9"]
    page.get_by_role("button", name="Asset").click()
    assert listed(page) == ["may-9", "may-4", "may-1", "may-6", "may-8"]
    page.click("#tiles [data-status=defect] b")
    assert listed(page) == ["may-4", "may-1"]
    page.select_option("#class", "broken")
    assert listed(page) == ["may-1"]
    page.fill("#search", "T9")
    expect(page.locator("#count")).to_have_text("No rows, filtered from 5")

    page.goto("about:blank")
    page.goto(f"{line.written.page.as_uri()}#may-7")
    expect(page.locator("#detail h2")).to_have_text("T11")
    # The first tower is the westernmost thing, at the fitted view's margin.
    page.evaluate("map.draw()")
    size = page.locator("canvas").bounding_box()
    page.click("canvas", position={"x": 65, "y": size["height"] / 2 + 7})
    expect(page.locator("#detail h2")).to_contain_text("T10")


def test_the_box_lies_on_its_pixels(page, line):
    show(page, line)
    image = page.locator(".stage image").bounding_box()
    box = page.locator(".stage rect.defect:not(.aside)").bounding_box()
    scale = 400 / image["width"]
    centre = [
        (box[at] + box[size] / 2 - image[at]) * scale
        for at, size in (("x", "width"), ("y", "height"))
    ]
    assert centre == pytest.approx([70, 100], abs=1)
    decoded = """async (shown) => {
        const image = Object.assign(new Image(), { src: shown.href.baseVal });
        await image.decode();
        return image.naturalWidth;
    }"""
    assert page.locator(".stage image").evaluate(decoded) == 400


def test_names_stay_text(page, new_flight):
    name = "</script><!--<b id=bold>\"'{{7*7}}"
    flight = new_flight(source=name, model_name=name)
    flight.string(flight.at(0), "broken", camera=name)
    flight.records.append(Skipped(name, name))
    flight.report(assets=flight.assets(**{name: 0}), verdicts=flight.verdicts({1: {"note": name}}))
    show(page, flight)
    expect(page.locator("#detail h2")).to_contain_text(name)
    expect(page.locator("header p")).to_have_text(name)
    expect(page.locator("#note")).to_have_value(name)
    expect(page.locator("#bold")).to_have_count(0)


def test_print_has_a_card_for_each_row_that_needs_work_and_a_line_for_the_rest(page, line):
    show(page, line)
    assert b"/Subtype /Image" in page.pdf()
    page.evaluate("onbeforeprint()")
    page.emulate_media(media="print")
    expect(page.locator("#printed article:visible")).to_have_count(3)
    expect(page.locator("#printed tbody tr:visible")).to_have_count(2)
    expect(page.locator("button:visible")).to_have_count(4)


def test_a_phone_needs_no_sideways_scrolling(page, line):
    page.set_viewport_size({"width": 375, "height": 700})
    show(page, line)
    widths = "[document.documentElement, $('.scroll')].map(e => e.scrollWidth - e.clientWidth)"
    assert page.evaluate(widths) == [0, 0]
    page.click("[data-id=may-4]")
    page.get_by_role("button", name="Reject").click()
    page.get_by_role("button", name="Close").click()
    expect(page.locator("[data-id=may-4]")).to_contain_text("no defect detected")


def test_a_railway_without_gps_and_an_empty_inspection(page, new_flight):
    train, empty = new_flight("train", railway=True), new_flight("empty")
    train.string(None, "broken", rail=RailPlace("L7", "2", 12.345, 1.0, 3))
    train.report()
    show(page, train)
    expect(page.locator("#list tbody")).to_contain_text("km 12.345L7, track 2, post 3")
    expect(page.locator("canvas")).to_be_visible()
    empty.report()
    show(page, empty)
    page.keyboard.press("a")
    expect(page.locator("#summary")).to_contain_text("nothing was examined")
    expect(page.locator("#map")).to_contain_text("No map")


def test_a_long_list_keeps_one_page_of_rows_and_its_pictures_within_bounds(
    page, flight, monkeypatch
):
    flight.string(flight.at(0), "broken")
    string, finding = flight.records
    for n in range(3, 600, 2):
        # Bytes after a JPEG's end make it larger, and unlike every other.
        seen = replace(finding.evidence, crop_jpeg=finding.evidence.crop_jpeg + b"%9999d" % n)
        flight.records += [
            replace(string, id=n),
            replace(finding, id=n + 1, string_id=n, evidence=seen),
        ]
    monkeypatch.setattr(pictures, "PAGE_BYTES", 1_000_000)
    flight.report()
    assert flight.written.page.stat().st_size < 1_700_000
    show(page, flight)
    expect(page.locator("#list tbody tr image")).to_have_count(50)
    expect(page.locator("footer")).to_contain_text("299 pictures are shrunk")
    page.click("#forward")
    page.keyboard.press("k")
    expect(page.locator("#count")).to_have_text("1 to 50 of 300")
