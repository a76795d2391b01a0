import hashlib

import pytest

from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.wording import Literals

PROGRAM = """
raise SystemExit("This file must never run.")
GREETING = "Grüß Gott"
TURNS = [{"who": "user", "text": "Hello"}]
COMPUTED = [len(GREETING)]
def reply(name):
    return f"Dear {name}, send {{json}}."
"""


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


@pytest.fixture
def literals(tmp_path):
    (tmp_path / "prompts.py").write_text(PROGRAM, encoding="utf-8")
    return Literals(tmp_path / "prompts.py")


def test_a_literal_is_found_by_the_start_of_its_hash(literals):
    turns = [{"text": "Hello", "who": "user"}]
    assert literals[sha256("Grüß Gott")[:8]] == literals[digest("Grüß Gott")] == "Grüß Gott"
    assert literals[digest(turns)] == turns
    assert sha256("Good day") not in literals
    with pytest.raises(KeyError):
        literals[sha256("Good day")]


def test_an_f_string_is_found_whole_and_by_its_parts(literals):
    assert literals.template(sha256("Dear \0, send {json}.")).format("Ada") == "Dear Ada, send {json}."
    assert literals[sha256("Dear ")] == "Dear "


@pytest.mark.parametrize("variable", ["COMPUTED", "ABSENT"])
def test_a_variable_gives_only_a_literal(literals, variable):
    assert literals.assigned_to("GREETING") == "Grüß Gott"
    with pytest.raises(InputError, match=rf"prompts\.py does not set {variable} to a literal"):
        literals.assigned_to(variable)


def test_a_file_that_is_not_python_is_named(tmp_path):
    (tmp_path / "page.py").write_text("<html>Not found</html>")
    with pytest.raises(InputError, match=r"page\.py is not valid Python"):
        Literals(tmp_path / "page.py")
