import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lm_eval_ext.benchmarks.mnms.execution import executor
from lm_eval_ext.benchmarks.mnms.execution.executor import PlanExecutor
from lm_eval_ext.benchmarks.mnms.execution.media import Media
from lm_eval_ext.benchmarks.mnms.execution.real import RealTools
from lm_eval_ext.benchmarks.mnms.execution.simulated import SimulatedTools
from lm_eval_ext.benchmarks.mnms.plans import as_program
from support.mnms import json_values, nodes, plans, program

MEDIA = Media(named=frozenset({"a.jpg", "a.flac"}))
FINE = program("return {0: count(objects=[1, 2])}")


def run(plan):
    return PlanExecutor(SimulatedTools(), MEDIA).run(plan, "code" if isinstance(plan, str) else "json")


@pytest.mark.parametrize(
    ("lines", "error"),
    [
        (["while True: pass"], TimeoutError),
        (["while True:", "    try: count(objects=[])", "    except Exception: pass"], RuntimeError),
        (["while True: print('x' * 10**5)"], MemoryError),
        (["return solve()"], RecursionError),
        (["return 'x' * 10**10"], MemoryError),
        (["rows = []", "while True: rows.append('x' * 10**6 + str(len(rows)))"], MemoryError),
        (["a = [1]", "for _ in range(40): a = [a, a]", "return count(objects=a)"], ValueError),
        (["import os"], ImportError),
        (["from json import loads"], ImportError),
        (["return __import__('os')"], PermissionError),
        (["exec('import os')"], PermissionError),
        (["return os.environ"], NameError),
        (["return input()"], NameError),
        (["raise SystemExit(1)"], RuntimeError),
        (["raise KeyboardInterrupt"], RuntimeError),
    ],
)
def test_a_runaway_program_fails_alone(lines, error):
    assert type(run(program(*lines)).error) is error
    assert run(FINE).outputs == {"0": {"number": 2}}


@pytest.mark.parametrize("real", [False, True])
def test_files_outside_the_media_folder_are_neither_read_nor_written(tmp_path, real):
    from PIL import Image

    media, secret = tmp_path / "media", tmp_path / "secret.jpg"
    media.mkdir()
    Image.new("RGB", (8, 8)).save(secret)
    (media / "link.jpg").symlink_to(secret)
    (tmp_path / "notes.txt").write_text("private")
    before = sorted(tmp_path.rglob("*"))
    executor = PlanExecutor(RealTools({}, {}) if real else SimulatedTools(), Media(media))
    calls = [
        ("image crop left", {"image": name}) for name in (str(secret), "../secret.jpg", "..\\secret.jpg", "link.jpg")
    ]
    calls += [("text generation", {"text": "../notes.txt"}), ("automatic speech recognition", {"audio": "/a.flac"})]
    for call in calls:
        assert type(executor.run(nodes(call), "json").error) is PermissionError
        assert type(executor.run(as_program(nodes(call)), "code").error) is PermissionError
    hiding = program("try: image_crop_left(image='../secret.jpg')", "except OSError: pass")
    writing = program(f"open({str(tmp_path / 'new')!r}, 'w').write('x')")
    assert [type(executor.run(code, "code").error) for code in (hiding, writing)] == [PermissionError] * 2
    assert sorted(tmp_path.rglob("*")) == before


def test_a_plans_images_are_bounded(monkeypatch):
    monkeypatch.setattr(executor, "MAX_IMAGE_BYTES", 10**6)
    crop = "image_crop(image='a.jpg', object={'bbox': [0, 0, %d, 500]})"
    assert "may take at most" in run(program("for _ in range(3): " + crop % 500)).message
    assert "may not reach beyond" in run(program(crop % 10**9)).message


def test_ordinary_python_runs(capsys):
    code = program(
        "found = object_detection('a.jpg')",
        "labels = [one['label'].upper() for one in found['objects'] if one['bbox'][0] < 10]",
        "print('working')",
        "try: get_year_fact(year='soon')",
        "except ValueError: total = count(objects=json.loads(json.dumps(labels)))",
        "return {'first': found, 'second': total}",
    )
    execution = run(code + "\nif __name__ == '__main__':\n    1 / 0")
    assert (execution.error, list(execution.outputs), execution.outputs["second"]) == (
        None,
        ["first", "second"],
        {"number": 1},
    )
    assert capsys.readouterr().out == ""


def test_node_ten_is_not_node_one():
    counts = [("count", {"objects": [0] * size}) for size in range(10)]
    plan = nodes(*counts, ("get location", {"city": "Rome"}), ("count", {"objects": "<node-10>.lon"}))
    assert run(plan).outputs["11"] == {"number": len("12.5")}


@pytest.mark.parametrize(
    ("calls", "error"),
    [
        ([("image captioning", {"image": "invented.jpg"})], FileNotFoundError),
        ([("image captioning", {"image": "a.flac"})], ValueError),
        ([("automatic speech recognition", {"audio": "a.jpg"})], ValueError),
        ([("image captioning", {"image": "2329676.jpg"})], type(None)),  # An official file needs no download.
        ([("count", {"objects": []}), ("text generation", {"text": "<node-0>.number"})], TypeError),
        ([("get date fact", {"date": "29 February"})], type(None)),
        ([("get weather", {"lon": "Rome", "lat": "Italy"})], ValueError),
        ([("tag", {"image": "a.jpg", "objects": "dogs"})], TypeError),
    ],
)
def test_the_simulation_refuses_what_real_tools_would(calls, error):
    assert type(run(nodes(*calls)).error) is error


@settings(max_examples=60)
@given(plans)
def test_a_plan_runs_alike_as_json_and_as_code(plan):
    as_json, as_code = run(plan), run(as_program(plan))
    assert (as_json.error is None) == (as_code.error is None)
    assert as_json.error or as_json.outputs == as_code.outputs


@given(st.lists(st.fixed_dictionaries({"id": json_values, "name": json_values, "args": json_values})) | json_values)
def test_json_that_is_no_plan_fails_without_raising(value):
    assert PlanExecutor(SimulatedTools(), MEDIA).run(value, "json").error


@pytest.mark.parametrize("plan", [[], program("pass"), program("return {}"), program("return {0: {'text': 'done'}}")])
def test_a_plan_without_a_tool_does_not_pass(plan):
    assert type(run(plan).error) is ValueError


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("tag", {"objects": [{"label": "a", "bbox": [1, 1, 9, 9]}]}),
        ("tag", {"objects": [{"label": "a", "bbox": [9, 9, 1, 1]}]}),
        ("tag", {"objects": [{"label": ["a"], "bbox": [1, 1, 9, 9]}]}),
        ("background blur", {"object": "dog"}),
        ("background blur", {"object": 3}),
        ("color pop", {"object": {"mask": "m.png"}}),
    ],
)
def test_simulated_painting_touches_no_pixel_and_refuses_what_the_real_tool_does(real_media, tool, arguments):
    plan = nodes((tool, {"image": "2329676.jpg", **arguments}))
    real, simulated = (
        PlanExecutor(t, Media(real_media)).run(plan, "json") for t in (RealTools({}, {}), SimulatedTools())
    )
    assert simulated.message == real.message
    assert all(image.getbbox() is None for image in simulated.images.values())
