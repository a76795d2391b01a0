"""Tests what the page does with any run: its safety, its address, its search and its layout."""

import json

import pytest

from lm_eval_ext.analysis.report import page as report_page
from lm_eval_ext.analysis.report import text_table
from lm_eval_ext.api import Difference, Explanation, Step, Turn, Verdict
from support.made_runs import command, page_data, scored, write_run
from support.report_pages import FAINT_TEXTS, disagreeing_counts, listed, score_row, search, texts

MARKUP = [
    "</script><script>document.title = 'broken'</script>",
    "<img src=x onerror=\"document.title = 'broken'\">",
    "<!--<script>",
    "{{ 7 * 7 }} &amp; \\u003c \u2028 \ud800 \x00",
]


@pytest.fixture
def runs_with_markup(tmp_path):
    tag = MARKUP[1]
    turns = [Turn(tag, [tag], [Step(tag, [f"{tag}()"], [tag])])] * 2
    explanation = Explanation(turns, Difference(f"{tag}(x)", tag, "y"), [{"name": tag, "description": tag}], [tag])
    verdicts = [Verdict(f"{n}{tag}&#", 0, part=MARKUP[n % 2], error=tag, reply=MARKUP[n]) for n in range(4)]
    verdicts.append(Verdict("dialogue", 0, part=tag, failed_turn=1, reason=tag, explanation=explanation))
    return [write_run(tmp_path / f"<img src={number}>", {"task": verdicts}, logs=True) for number in (1, 2)]


@pytest.fixture(scope="module")
def three_runs(tmp_path_factory):
    """A report on 120 items, of which the runs fail every second, every fourth and every fifth."""
    folder = tmp_path_factory.mktemp("three")

    def tasks(every):
        verdicts = [
            Verdict(f"q{n}", float(n % every > 0), error=None if n % every else "too_late", question=question)
            for n in range(120)
            for question in [f"Is number{n}. a {'red' if n % 2 else 'green'} and ripe fruit?"]
        ]
        return {"apples": verdicts[:100], "pears": verdicts[100:]}

    names, groups = {"halves": 2, "quarters": 4, "fifths": 5}, {"fruit": {"apples": 0.5, "pears": 0.5}}
    runs = [write_run(folder / name, tasks(every), groups, logs=True) for name, every in names.items()]
    command("report", *runs, "--output", folder / "report.html")
    return folder / "report.html"


def test_markup_stays_text_wherever_the_data_is_cut(runs_with_markup, tmp_path, monkeypatch):
    monkeypatch.setattr(report_page, "DATA_CHUNK_CHARACTERS", 7)
    html, data = page_data(tmp_path, *runs_with_markup)
    assert set(MARKUP) <= set(data["texts"])
    assert not [text for text in ("<img", "<!--", "http://", "https://") if text in html]


def test_markup_stays_text_even_without_the_security_policy(runs_with_markup, report, visit):
    page = visit(report(*runs_with_markup), bypass_csp=True)
    replies = page.locator(".result:first-child > .labelled pre")
    assert json.loads(replies.evaluate_all("nodes => JSON.stringify(nodes.map(node => node.textContent))")) == MARKUP
    assert not disagreeing_counts(page)
    page.click("article h3 a")
    assert listed(page) == 1
    assert (page.title(), page.locator("img").count()) == ("Evaluation: <img src=1>, <img src=2>", 0)


def test_long_texts_keep_both_ends_within_the_pages_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(text_table, "MAX_ALL_TEXT", 50_000)
    verdicts = [Verdict(str(n), 0, question=f"start {n} {'x' * 20_000} end") for n in range(50)]
    html, data = page_data(tmp_path, write_run(tmp_path / "run", {"a": verdicts}, logs=True))
    long = [text for text in data["texts"] if text.startswith("start")]
    assert len(long) == 50 and all(text.endswith(" end") and "left out" in text for text in long)
    assert sum(map(len, data["texts"])) < 55_000 and "Texts are cut beyond" in html


def test_a_damaged_log_leaves_the_earlier_report_in_place(tmp_path, report):
    run = write_run(tmp_path / "run", {"a": scored([1, 0])}, logs=True)
    before = report(run).read_text()
    (run / "samples_a_1.jsonl").write_text('{"item": "q0000", "verdicts": 3}\n')
    result = command("report", run, "--output", tmp_path / "report.html")
    assert (result.exit_code, "samples_a_1.jsonl, line 1" in result.stderr) == (2, True)
    assert (tmp_path / "report.html").read_text() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["report.html", "run"]


def test_any_run_can_be_the_reference_and_each_row_marks_its_best(three_runs, visit):
    page = visit(three_runs)
    row = score_row(page, "apples")
    assert [texts(cell, ".standing") for cell in row.locator(".cell").all()] == [[], ["close"], ["best"]]
    assert texts(row, ".change .better") == ["▲ +0.250 from A", "▲ +0.300 from A"]
    page.select_option("#reference", "B")
    page.reload()
    assert (texts(row, ".change .worse"), texts(row, ".change .quiet")) == (["▼ -0.250 from B"], ["+0.050 from B"])
    assert page.input_value("#reference") == "B"


def test_the_address_holds_the_filters_through_reload_and_back(three_runs, visit):
    page = visit(three_runs, "#reference=C")

    def state():
        return [page.input_value(f"[name={name}]") for name in ("task", "wrong", "search")], listed(page)

    score_row(page, "apples").locator("a").click()
    page.select_option("[name=wrong]", "B")
    page.locator("[name=search]").press_sequentially("number4")
    page.click("nav >> text=Scores")
    page.reload()
    assert state() == (["apples", "B", "number4"], 4)
    page.go_back()
    assert state() == (["apples", "B", ""], 25)
    page.click("#clear")
    assert (state(), page.url.partition("#")[2]) == ((["", "", ""], 120), "reference=C")
    page.go_back()
    page.go_back()
    assert state() == (["apples", "", ""], 100)


def test_each_item_has_a_link_that_opens_it_alone(three_runs, visit):
    address = visit(three_runs).get_attribute("article h3 a:has(:text-is('q1'))", "href")
    page = visit(three_runs, address)
    assert texts(page, "article h3 a") == ["q1"]
    assert 0 < page.locator("article").bounding_box()["y"] < 400


def test_search_finds_tasks_error_types_and_words_apart(three_runs, visit):
    page = visit(three_runs)
    queries = {"PEARS": 20, "too_late": 72, "fruit red": 60, "pears green": 10, '"red and"': 60, '"red ripe"': 0}
    assert {query: search(page, query) for query in queries} == queries


def test_filters_compare_runs_and_counts_agree_with_their_lists(three_runs, visit):
    page = visit(three_runs)
    addresses = {"right=B&wrong=A": 30, "right=A&wrong=B": 0, "differ=1": 66, "error=too_late&run=C": 24, "run=B": 30}
    for address, expected in addresses.items():
        page.goto(f"{three_runs.as_uri()}#{address}")
        assert listed(page) == expected, address
    assert not disagreeing_counts(page)


def test_a_new_filter_starts_at_the_top_and_the_bar_never_hides_the_focus(three_runs, visit):
    page = visit(three_runs)
    page.click("#more")
    assert page.locator("article").count() == 50
    page.locator("article h3 a").last.focus()
    gap = "document.activeElement.getBoundingClientRect().top - form.getBoundingClientRect().bottom"
    for _ in range(20):
        page.keyboard.press("Shift+Tab")
        assert page.evaluate(gap) >= 0
    page.select_option("[name=task]", "apples")
    assert 0 < page.locator("article").first.bounding_box()["y"] < 200


def test_a_failing_turn_marks_only_the_calls_that_differ(tmp_path, report, visit):
    turn = Turn("Go.", ["cd(a=1,b=2)", "mv(a=1,b=2)"], [Step(calls=["cd(b=2, a=1)", "mv(a=1, b=3)"])])
    verdict = Verdict("1", 0, failed_turn=0, explanation=Explanation([turn], Difference("mv(b)", "2", "3")))
    page = visit(report(write_run(tmp_path / "run", {"a": [verdict]}, logs=True)))
    assert texts(page, ".turn.failed .differs") == ["mv(a=1,b=2)", "mv(a=1, b=3)"]
    assert texts(page, ".differs mark") == ["b=2", "b=3"]


def test_a_phone_shows_every_score_beside_its_runs_name(three_runs, visit):
    page = visit(three_runs, width=390)
    assert score_row(page, "apples").locator(".name").bounding_box()["width"] > 350
    cells = score_row(page, "apples").locator(".cell")
    assert [cell.inner_text().split()[1:3] for cell in cells.all()] == [
        ["halves", "0.500"],
        ["quarters", "0.750"],
        ["fifths", "0.800"],
    ]
    assert page.evaluate("[...document.querySelectorAll('html, .card')].every(n => n.scrollWidth <= n.clientWidth)")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_enough_contrast_and_links_are_underlined(runs_with_markup, tmp_path, report, visit, scheme):
    others = [write_run(tmp_path / str(n), {"a": scored([1] * 6 * n + [0] * (36 - 6 * n))}) for n in range(6)]
    page = visit(report(*runs_with_markup, *others), color_scheme=scheme)
    assert page.evaluate(FAINT_TEXTS) == []
    assert page.evaluate("[...document.links].every(link => getComputedStyle(link).textDecorationLine === 'underline')")


def test_a_gold_call_by_position_is_not_marked_against_its_equal_by_name(tmp_path, report, visit):
    turns = [Turn("Go.", ["cd('docs')", "rm('a')"], [Step(calls=["cd(folder='docs')", "rm(name='b')"])])]
    functions = [
        {"name": name, "parameters": {"properties": {key: {}}}} for name, key in (("cd", "folder"), ("rm", "name"))
    ]
    verdict = Verdict("q", 0.0, failed_turn=0, explanation=Explanation(turns, functions=functions))
    page = visit(report(write_run(tmp_path / "run", {"a": [verdict]}, logs=True)))
    assert texts(page, ".differs") == ["rm('a')", "rm(name='b')"]
