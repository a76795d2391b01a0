import base64
import json
import os
import shutil
import tracemalloc

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from lm_eval_ext import catalog
from lm_eval_ext.benchmarks.reform import file_index
from lm_eval_ext.benchmarks.reform.datasets import all_datasets
from lm_eval_ext.errors import InputError, Unavailable
from support.reform import data_file, editing, encoded, in_file_order, load_task, pixels


def contents_of(task):
    return [(item.id, item.questions, pixels(item.image.load())) for item in task.items]


def test_the_declarations_agree_with_the_catalog(shared):
    for entry in json.loads((shared / "benchmarks/reform/catalog.json").read_text())["datasets"]:
        dataset = all_datasets()[entry["id"]]
        assert sorted(f"huggingface_data/{name}" for name in dataset.files) == sorted(entry["files"].values())
        assert (dataset.formulation, dataset.header) == (entry["formulation"], entry["header"])
        # FUNSD's file was revised after its size was listed.
        megabytes = (dataset.id != "funsd" and entry["size"]["megabytes"]) or {}
        sizes = {
            entry["files"][role].replace("huggingface_data", "reform"): round(1e6 * n) for role, n in megabytes.items()
        }
        for suffix in ("", "_likelihood")[: len(entry["methods"])]:
            assert catalog.definition(f"reform_{dataset.id}{suffix}").metadata.downloads == sizes
        assert load_task(dataset.id).builder.count == entry["duplication"]
        for method, suffix in ("generation", ""), ("likelihood", "_likelihood"):
            group = catalog.leaves(f"reform_{entry['dimension'].lower()}{suffix}")
            assert (f"reform_{dataset.id}{suffix}" in group) == (method in entry["methods"])


def test_the_totals_weigh_eight_and_six_dimensions_equally():
    assert list(catalog.group("reform").weights.values()) == [1] * 8
    assert list(catalog.group("reform_likelihood").weights.values()) == [1] * 6
    assert (len(catalog.leaves("reform")), len(catalog.leaves("reform_likelihood"))) == (61, 42)


def test_a_real_record_of_the_hub_loads(recorded, folder):
    record = json.loads((recorded / "flickr30k_first_record.json").read_text())
    data_file(folder, "flickr30k").write_text(json.dumps({"dataset_name": "flickr30k", "data": [record]}))
    (item,) = load_task("flickr30k", folder).items
    assert (item.image.load().size, len(item.questions[0].gold)) == ((500, 375), 5)


SAVED_AS = {
    "pretty with CRLF": lambda data: json.dumps(data, indent=2).replace("\n", "\r\n").encode(),
    "a byte-order mark": lambda data: json.dumps(data).encode("utf-8-sig"),
    "UTF-16": lambda data: json.dumps(data).encode("utf-16"),
    "escaped slashes": lambda data: json.dumps(data).replace("/", "\\/").encode(),
    "lines of records": lambda data: "\n\n".join(map(json.dumps, data["data"])).encode(),
    "upper-case keys": lambda data: json.dumps([{k.upper(): v for k, v in r.items()} for r in data["data"]]).encode(),
    "a numeric version": lambda data: json.dumps(data | {"version": 2}).encode(),
    "whole numbers with a point": lambda data: json.dumps(json.loads(json.dumps(data), parse_int=float)).encode(),
    "indices as text": lambda data: json.dumps([r | {"answer": str(r["answer"])} for r in data["data"]]).encode(),
    "wrapped base64": lambda data: json.dumps(
        [r | {"image": base64.encodebytes(base64.b64decode(r["image"])).decode()} for r in data["data"]]
    ).encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_saved_in_another_form_reads_the_same(folder, form):
    path = data_file(folder, "mscoco_mos")
    path.write_bytes(SAVED_AS[form](json.loads(path.read_text())))
    assert contents_of(load_task("mscoco_mos", folder)) == contents_of(load_task("mscoco_mos"))


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(['"image": "', "\\", '"', "/9j/", "iVBORw0KGg", "é", "\n", "A" * 1100])).map("".join))
def test_text_that_looks_like_an_image_field_stays_text(folder, text):
    with editing(data_file(folder, "gqa")) as contents:
        contents["data"][0]["question"] = text
    first = in_file_order(load_task("gqa", folder))[0]
    assert first.questions[0].phrasings == (text,)
    assert first.image.load().size == (96, 64)


def test_every_layout_of_a_folder_is_the_same_data(folder, tmp_path):
    checkout = shutil.copytree(folder, tmp_path / "checkout/ReForm-Eval-Data").parent
    places = ("sample", folder, folder / "huggingface_data", checkout, data_file(folder, "tdiuc_color"))
    assert len({load_task("tdiuc_color", place).provenance.data for place in places}) == 1


def test_other_pixels_are_other_data_and_another_picture(folder):
    with editing(data_file(folder, "mscoco_goi")) as contents:
        first, second, third = contents["data"]
        second["image"], third["image"], third["bbox"] = first["image"], first["image"], [1, 1, 9, 9]
    task = load_task("mscoco_goi", folder)
    keys = [task.image(item).key for item in in_file_order(task)]
    assert keys[0] == keys[1] != keys[2]
    assert task.provenance.data != load_task("mscoco_goi").provenance.data


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("gqa", {"answer": "mauve"}, "record 2: the answer 'mauve' is not among the options"),
        ("gqa", {"answer_options": []}, "record 2: 'answer_options' is an empty list"),
        ("gqa", {"question": None}, "record 2: 'question' must be text, not null"),
        ("gqa", {"image_id": "QUJD" * 400}, "record 2: 'image_id' is not an image that can be read: it is none of"),
        ("gqa", {"image_id": encoded(Image.effect_noise((99, 99), 50), "JPEG")[:2000]}, "truncated"),
        ("gqa", {"image_id": encoded(Image.effect_noise((99, 99), 50))[:2001]}, "it is not base64"),
        ("vsr", {"answer": -1}, "record 2: 'answer' holds -1, but an index must be from 0 to 1"),
        ("vsr", {"answer": True}, "record 2: 'answer' must be an index"),
        ("textocr", {"bbox": [1, 2, 3]}, "record 2: 'bbox' must be four numbers"),
        ("textocr", {"bbox": [0, 0, 60000, 60000]}, "record 2: 'bbox' covers more than"),
        ("mscoco_goi", {"bbox": [0, 0, 1e300, 4]}, "record 2: 'bbox' must lie within"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_record_is_named_with_its_file(folder, name, change, message):
    with editing(data_file(folder, name)) as contents:
        contents["data"][1] |= change
    with pytest.raises(InputError, match=message) as error:
        load_task(name, folder)
    assert str(data_file(folder, name)) in str(error.value)


def test_a_mismatch_names_the_fields_expected_and_found(folder):
    with editing(data_file(folder, "medic")) as contents:
        contents["data"][0]["label"] = contents["data"][0].pop("gt")
    with pytest.raises(InputError, match=r"'gt' is missing\. Expected: img, options, gt\. Found: img, options, label"):
        load_task("medic", folder)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ('{"data": []}', "holds no questions"),
        ('{"data": [{"img": "iVBORw0KGg', "line 1: this is not valid JSON"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ('{"gt_info": {"0": "contradiction"}, "data": []}', "'gt_info' is .* but SNLI-VE expects"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(folder, text, message):
    data_file(folder, "snli_ve").write_text(text)
    with pytest.raises(InputError, match=message):
        load_task("snli_ve", folder)


def test_a_missing_file_leaves_only_its_task_out(folder):
    (folder / "huggingface_data/TDIUC/choice_list/color.json").unlink()
    with pytest.raises(Unavailable, match=r"TDIUC-Color needs .*color\.json"):
        load_task("tdiuc_color", folder)
    assert load_task("tdiuc_scene", folder).items


def test_repeated_ids_and_repeated_golds_are_kept_apart(folder):
    with editing(data_file(folder, "clevr")) as contents:
        for record in contents["data"]:
            record |= {"question_id": 7, "answer_options": ["a", "b", "a"], "answer": 2}
    items = in_file_order(load_task("clevr", folder))
    assert [(item.id, item.questions[0].options) for item in items] == [(i, ("a", "b")) for i in ("7", "7~2", "7~3")]


@pytest.mark.parametrize(
    ("name", "field", "stored", "file"),
    [
        ("vqa_v2", "image_id", lambda n: n, "COCO_val2014_00000000000{}.jpg"),
        ("scienceqa", "image_id", str, "{}/image.png"),
        ("ocr_vqa", "image_id", str, "{}.gif"),
        ("refcoco", "img", "/their/machine/train2014/{}.png".format, "train2014/{}.png"),
    ],
)
def test_raw_files_take_their_images_from_a_folder(folder, tmp_path, name, field, stored, file):
    raw = json.loads(data_file(folder, name).read_text())
    for number, record in enumerate(raw["data"]):
        target = tmp_path / "images" / file.format(number)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(base64.b64decode(record[field]))
        record[field] = stored(number)
    path = tmp_path / "raw.json"
    path.write_text(json.dumps(raw))
    for image_dir in str(tmp_path / "images"), {name: str(tmp_path / "images")}:
        task = load_task(name, path, image_dir=image_dir)
        task.check(task.items)
        assert contents_of(task) == contents_of(load_task(name))
    with pytest.raises(InputError, match="Set image_dir"):
        loaded = load_task(name, path)
        loaded.check(loaded.items)


def test_an_image_name_cannot_leave_its_folder(folder, tmp_path):
    Image.new("RGB", (4, 4)).save(tmp_path / "private.png")
    for name in "../private.png", str(tmp_path / "private.png"), "/x/../private.png", "", ".", "a\0.png":
        with editing(data_file(folder, "cifar10")) as records:
            records[0]["image"] = name
        with pytest.raises(InputError, match="is not in"):
            loaded = load_task("cifar10", folder, image_dir=str(folder))
            loaded.check(loaded.items)


def test_raw_tdiuc_files_are_thinned_as_upstream_thins_them(folder):
    numbers = range(1000, 1250)
    questions = [{"question_id": n, "image_id": n, "question": "?"} for n in reversed(numbers)]
    notes = [{"question_id": n, "question_type": "color", "answers": [{"answer": "red"}]} for n in numbers]
    path = data_file(folder, "tdiuc_color")
    path.write_text(json.dumps({"questions": questions}))
    path.with_name("TDIUC_val_anns.json").write_text(json.dumps({"annotations": notes}))
    items = in_file_order(load_task("tdiuc_color", folder))
    assert [item.image.stored.name for item in items] == [f"COCO_val2014_00000000{n}.jpg" for n in (1000, 1100, 1200)]


@pytest.fixture
def large(folder):
    image = encoded(Image.frombytes("RGB", (300, 300), os.urandom(270_000)))
    with editing(data_file(folder, "docvqa")) as contents:
        contents["data"] = [contents["data"][0] | {"question_id": n, "image_id": image} for n in range(100)]
    return data_file(folder, "docvqa")


def test_a_large_file_is_never_held_in_memory_and_is_read_through_once(folder, large, monkeypatch):
    tracemalloc.start()
    first = load_task("docvqa", folder)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < large.stat().st_size / 8

    monkeypatch.setattr(file_index, "_scan", None)
    again = load_task("docvqa", folder)
    again.check(again.items)
    assert (again.provenance, contents_of(again)[:2]) == (first.provenance, contents_of(first)[:2])


def test_a_changed_file_is_read_again_and_never_shown_under_its_old_index(folder, large):
    before = load_task("docvqa", folder)
    status = large.stat()
    with editing(large) as contents:
        contents["data"][0]["answer"] = "a longer answer"
    os.utime(large, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert in_file_order(load_task("docvqa", folder))[0].questions[0].gold == ("a longer answer",)
    with pytest.raises(InputError, match="has changed since it was opened"):
        in_file_order(before)[1].image.load()


def test_only_the_chosen_items_images_are_read(folder):
    Image.new("RGB", (4096, 4096)).save(data_file(folder, "cifar10").with_name("0.png"))
    with editing(data_file(folder, "cifar10")) as records:
        for number, record in enumerate(records):
            record["image"] = f"{number}.png"
    task = load_task("cifar10", folder)
    task.check(in_file_order(task)[:1])
    assert task.max_open_conversations == 2
    with pytest.raises(InputError, match="is not in"):
        task.check(task.items)


def test_records_inside_one_object_count_towards_the_row_limit(folder, monkeypatch):
    monkeypatch.setattr("lm_eval_ext.sources.records.MAX_ROWS", 2)
    with pytest.raises(InputError, match="more than 2 rows"):
        load_task("gqa", folder)
