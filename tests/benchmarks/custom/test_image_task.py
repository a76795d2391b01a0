import json
import shutil

import openpyxl
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_ext import catalog
from lm_eval_ext.api import Reply, RunContext, drive
from lm_eval_ext.benchmarks.custom.choices import chosen_option
from lm_eval_ext.errors import InputError
from lm_eval_ext.results.writing import write_results
from lm_eval_ext.runner.saved import score_saved
from support.judges import chat_server, fenced, use_own_cache
from support.loopback import serving
from support.made_runs import command

OPTIONS = ("red", "a blue one", "B")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "set/pictures").mkdir(parents=True)
    for colour in ("red", "blue"):
        PIL.Image.new("RGB", (8, 4), colour).save(tmp_path / f"set/pictures/{colour}.png")
    return tmp_path / "set"


def load(folder, name, text, **options):
    (folder / name).write_text(text)
    return catalog.load_task("custom_images", {"data_dir": str(folder / name), **options})


def one_row(**fields):
    return json.dumps({"image": "pictures/red.png", "question": "Colour?", "answer": "red", **fields})


def test_a_workbook_runs_on_an_api_with_a_judge_and_is_scored_again_and_reported(evaluate, folder, monkeypatch):
    use_own_cache(monkeypatch, folder.parent / "cache")
    book = openpyxl.Workbook()
    book.active.append(["Photo", "Question", "A", "B", "Answer", "Category"])
    book.active.append(["pictures/red.png", "Colour?", "blue", "red", "B", "choice"])
    book.active.append(["pictures\\blue.png", "Colour?", "blue", "red", "blue", "choice"])
    book.active.append(["pictures/red.png", "<image>\nName the colour.", None, None, "Red", "open"])
    book.save(folder / "questions.xlsx")
    sent = []

    def respond(request):
        sent.append(body := request.rfile.read(int(request.headers["Content-Length"])).decode())
        request.send(json.dumps({"choices": [{"message": {"content": "(B)" if "letter" in body else "Red"}}]}).encode())

    with serving(respond) as url, chat_server() as (judge, rated):
        options = {"data_dir": str(folder), "columns": {"image": "Photo"}, **judge}
        arguments = {"model_args": f"model=m,base_url={url}", "metadata": {"custom_images": options}}
        results = evaluate("local-chat-completions", "custom_images", apply_chat_template=True, **arguments)
    row = results["results"]["custom_images"]
    assert (row["score,none"], row["score[choice],none"], row["score[open],none"]) == (2 / 3, 1 / 2, 1)
    assert sum("data:image/" in body for body in sent) == 3
    assert {fenced(body["messages"][0]["content"], "task") for body in rated} - {None} == {"Name the colour."}
    path = folder.parent / "results.json"
    write_results({key: results[key] for key in ("results", "lm_eval_ext", "samples")}, path)
    assert score_saved("custom_images", path)["results"] == results["results"]
    assert command("report", path, "--output", folder.parent / "report.html").exit_code == 0


def test_the_prompt_has_the_images_and_lettered_options(folder):
    images = ["pictures/blue.png", str(folder / "pictures/red.png")]
    task = load(folder, "a.jsonl", one_row(image=images, options=["red", "blue"], system="Look closely."))
    prompts = []
    drive(task.converse(task.items[0], RunContext()), lambda wave: (prompts.extend(wave), [Reply("A")])[1])
    assert [image.load().getpixel((0, 0)) for image in prompts[0].images] == [(0, 0, 255), (255, 0, 0)]
    assert [message["content"] for message in prompts[0].content] == [
        "Look closely.",
        "Colour?\n\nA. red\nB. blue\n\nReply with the letter of the right option.",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "image,question,A,B,C,answer\npictures/red.png,Colour?,blue,red,,b\n",
        "image;question;Option A;Option B;answer\npictures/red.png;Colour?;blue;red;Red.\n",
        "image;question;choices;answer\npictures/red.png;Colour?;['blue', 'red'];(B)\n",
    ],
)
def test_options_are_read_from_a_table_as_from_json(folder, text):
    clean = load(folder, "a.jsonl", one_row(options=["blue", "red"]))
    assert (load(folder, "a.csv", text).provenance, clean.items[0].reference) == (clean.provenance, "B")


def test_the_data_is_signed_by_its_pixels_and_not_by_its_place(folder):
    before = load(folder, "a.jsonl", one_row()).provenance
    moved = shutil.copytree(folder, folder.with_name("moved"))
    assert load(moved, "a.jsonl", one_row()).provenance == before
    shutil.copyfile(moved / "pictures/blue.png", moved / "pictures/red.png")
    assert load(moved, "a.jsonl", one_row()).provenance != before


def test_an_image_is_shown_as_a_viewer_shows_it(folder):
    def shown(image, name, **saving):
        image.save(folder / name, **saving)
        task = load(folder, "a.jsonl", one_row(image=name))
        return task.image(task.items[0]).load()

    turned = PIL.Image.Exif()
    turned[0x0112] = 6
    assert shown(PIL.Image.new("RGB", (8, 4)), "phone.jpg", exif=turned).size == (4, 8)
    assert shown(PIL.Image.new("RGBA", (2, 2), (0, 0, 0, 0)), "clear.png").getpixel((0, 0)) == (255, 255, 255)
    assert shown(PIL.Image.new("I;16", (2, 2), 0x4000), "scan.png").getpixel((0, 0)) == (64, 64, 64)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"image": "absent.png"}, "line 1: there is no image at"),
        ({"image": "a" * 5000}, "line 1"),
        ({"image": ""}, "must be the path of an image"),
        ({"image": "https://example.invalid/a.png"}, "not an address"),
        ({"image": "a.jsonl", "options": ["red", "blue"]}, "is none of JPEG"),
        ({"options": ["blue", "green"]}, "names none of the options"),
        ({"options": ["B", "A"], "answer": "A"}, "names A and B"),
        ({"options": ["red", "blue"], "answer": 1}, "names none"),
        ({"options": "red, blue"}, "2 to 26 options"),
        ({"options": "['red' 'blue' 'tan', 'green']"}, "2 to 26 options"),
        ({"option1": "red", "option2": "blue"}, "'option1' would not be shown"),
        ({}, "needs a judge"),
    ],
)
def test_bad_rows_are_refused_before_a_model_loads(folder, fields, message):
    with pytest.raises(InputError, match=message):
        task = load(folder, "a.jsonl", one_row(**fields))
        task.check(task.items)
        task.check_scoring()


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        *(("b", "B"), ("(A)", "A"), ("**C.**", "C"), ("A. red", "A"), ("Red.", "A"), ("A blue one", "B")),
        *(("Answer: B", "B"), ("The answer is (C).", "C"), ("Answer: a blue one", "B"), ("B\nIt is blue.", "B")),
        *(
            ("The square is red.", "A"),
            ("\\boxed{B}", "B"),
            ("Option A is wrong.", None),
            ("The answer is A, B.", None),
        ),
        *(("", None), ("D", None), ("A green one.", None), ("A or B", None), ("A. red\nB. a blue one", None)),
        *(("Answer: A green one", None), ("Option A is bad, so option B.", None), ("Answer: A or B", None)),
    ],
)
def test_a_reply_chooses_one_option_or_none(reply, letter):
    assert chosen_option(reply, OPTIONS) == letter


@given(st.text("ABDabn (.):*\nAnswer"))
def test_no_reply_chooses_an_option_that_is_not_there(reply):
    assert chosen_option(reply, OPTIONS) in (None, "A", "B", "C")


def test_the_sample_needs_no_judge_and_has_the_fields_that_the_task_file_lists():
    task = catalog.load_task("custom_images", {"data_dir": "sample"})
    task.check(task.items)
    assert list(task.doc(task.items[0])) == list(catalog.definition("custom_images").metadata.fields)
