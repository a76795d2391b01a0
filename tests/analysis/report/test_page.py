import html
import json
import os
import re
import shutil
import subprocess

import pytest

from lm_eval_ext.analysis.report import page
from lm_eval_ext.api import Verdict
from support.made_runs import page_data, scored, write_run

MARKUP = [
    "</script><script>document.title = 'broken'</script>",
    "<img src=x onerror=\"document.title = 'broken'\">",
    "<!--<script>",
    "{{ 7 * 7 }} &amp; \\u003c \u2028 \ud800 \x00",
]
PROBE = """<script>
const seen = {title: document.title, foreign: document.querySelectorAll("img").length};
const choose = (values) => {
  form.reset();
  for (const [name, value] of Object.entries(values)) filters[name].value = value;
  form.dispatchEvent(new Event("input"));
  return count.textContent;
};
const replies = [...list.querySelectorAll(".result:first-child > div:first-of-type pre")];
seen.replies = replies.slice(0, 4).map((reply) => reply.textContent);
seen.counts = [choose({}), choose({right: 0, wrong: 1}), choose({right: 1, wrong: 0}), choose({search: "QUESTION 77"})];
choose({});
more.click();
seen.shown = list.childElementCount;
document.querySelector("[data-error]").click();
seen.counts.push(count.textContent);
document.body.textContent = JSON.stringify(seen);
</script>"""


@pytest.fixture
def runs(tmp_path):
    def verdicts(every):
        return [
            Verdict(f"{n:03}{MARKUP[1]}", float(right), error=None if right else MARKUP[1], **text)
            for n in range(120)
            for right in [n % every > 0]
            for text in [{"question": f"Question {n}", "reply": MARKUP[n % 4], "part": MARKUP[n % 2]}]
        ]

    return [write_run(tmp_path / f"<img src={every}>", {"task": verdicts(every)}, logs=True) for every in (4, 3)]


def in_browser(path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        pytest.skip("needs chromium")
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--disable-component-update"]
    flags += ["--no-first-run", f"--user-data-dir={path.parent / 'profile'}", "--dump-dom"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    result = subprocess.run([browser, *flags, path.as_uri()], capture_output=True, encoding="utf-8", errors="replace")
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_markup_stays_text_wherever_the_data_is_cut(runs, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "DATA_CHUNK_CHARACTERS", 7)
    text, data = page_data(tmp_path, *runs)
    assert set(MARKUP) <= set(data["texts"])
    assert "<img" not in text and "<!--" not in text
    assert not re.search(r"https?://", text)


def test_the_page_runs_under_its_own_security_policy(tmp_path):
    # Chromium's --dump-dom crashes on half a surrogate pair, so this run is plain.
    page_data(tmp_path, write_run(tmp_path / "run", {"task": scored([1, 0] * 30)}))
    assert in_browser(tmp_path / "report.html").count("<article") == 40


def test_filters_work_and_markup_stays_text_even_without_that_policy(runs, tmp_path):
    text = re.sub(r'<meta http-equiv="Content-Security-Policy".*', "", page_data(tmp_path, *runs)[0])
    (tmp_path / "probed.html").write_text(text.replace("</body>", PROBE))
    seen = json.loads(html.unescape(re.search("<body>(.*}).*</body>", in_browser(tmp_path / "probed.html"), re.S)[1]))
    assert (seen["title"], seen["foreign"]) == ("Evaluation: <img src=4>, <img src=3>", 0)
    assert (seen["replies"], seen["shown"]) == (MARKUP, 80)
    assert seen["counts"] == [f"{count} of 120" for count in (120, 30, 20, 1, 60)]


def test_long_texts_keep_both_ends_within_the_pages_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MAX_ALL_TEXT", 50_000)
    verdicts = [Verdict(str(n), 0, question=f"start {n} {'x' * 20_000} end") for n in range(50)]
    texts = page_data(tmp_path, write_run(tmp_path / "run", {"a": verdicts}, logs=True))[1]["texts"]
    long = [text for text in texts if text.startswith("start")]
    assert len(long) == 50 and all(text.endswith(" end") and "left out" in text for text in long)
    assert sum(map(len, texts)) < 55_000
