import pytest

from lm_eval_ext.results.writing import write_results
from support.browser import CHROMIUM, chromium
from support.made_runs import command


# Playwright's event loop runs in this thread while the browser is open, so it must end before any test that starts one.
@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium on PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens a report at an address. The test fails if the page has an error or asks for anything but itself."""
    pages, problems = [], []

    def open_page(path, address="", width=1280, **options):
        page = browser.new_page(viewport={"width": width, "height": 800}, **options)
        pages.append(page)
        page.set_default_timeout(15_000)
        page.on("pageerror", problems.append)
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda sent: sent.url.startswith(("data:", path.as_uri())) or problems.append(sent.url))
        page.goto(path.as_uri() + address)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not problems


@pytest.fixture
def report(tmp_path):
    """Writes a report with the given arguments, and returns its path."""

    def write(*arguments):
        result = command("report", *arguments, "--output", tmp_path / "report.html")
        assert result.exit_code == 0, result.output
        return tmp_path / "report.html"

    return write


@pytest.fixture
def live_run(evaluate, tmp_path):
    """Evaluates a model on the bundled samples, saves the run, and returns its folder."""

    def run(model, tasks, name="run", metadata=(), **arguments):
        results = evaluate(model, tasks, metadata={"data_dir": "sample", **dict(metadata)}, **arguments)
        write_results(results, tmp_path / name / "results.json")
        return tmp_path / name

    return run
