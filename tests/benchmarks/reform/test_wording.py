import hashlib
import json
import shutil
from pathlib import Path

import pytest

from lm_eval_ext import catalog
from lm_eval_ext.benchmarks import reform
from lm_eval_ext.benchmarks.reform.wording import official
from lm_eval_ext.errors import InputError
from support.reform import load_task


def short_hash(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def test_instructions_and_examples_have_the_catalogs_hashes(shared, upstream):
    checkout = upstream("reform")
    assert all(pin.is_at(checkout / pin.path) for pin in official.pins())
    for entry in json.loads((shared / "benchmarks/reform/catalog.json").read_text())["datasets"]:
        for method in entry["methods"]:
            task = load_task(entry["id"] + "_likelihood" * (method == "likelihood"), wording_dir=str(checkout))
            wording = task.builder.wording
            instructions = list(wording.instructions)
            assert task.provenance.official_wording
            if (entry["id"], method) == ("mocheg", "likelihood"):
                instructions = [text[: text.index(". ") + 1] for text in instructions]
            if entry["id"] == "clevr":
                assert instructions == [f"Sample instruction {n}: look, then reply." for n in range(5)]
            else:
                assert short_hash(instructions) == entry["instructions"][method]["sha256_16"], entry["id"]
            turns = [
                {"from": who, "value": text} for who, text in zip(("human", "assistant"), wording.example, strict=False)
            ]
            assert (turns and short_hash(turns)) == (entry["in_context"]["sha256_16"] if entry["in_context"] else [])


def test_a_recorded_prompt_has_the_same_instruction_and_example(recorded, upstream):
    record = json.loads(next(recorded.glob("TDIUC*")).read_text())[0]
    task = load_task("tdiuc_color_likelihood", wording_dir=str(upstream("reform")))
    variant = task.variants(task.items[0], 0, ())[0]
    assert [variant.instruction, *variant.history] == [
        record["instruct"],
        *(turn["value"] for turn in record["history"]),
    ]


def test_a_checkout_supplies_wording_and_an_edited_one_is_refused(folder, upstream):
    path = folder / official.pin("claim").path
    path.parent.mkdir(parents=True)
    shutil.copyfile(upstream("reform") / official.pin("claim").path, path)
    task = load_task("mocheg", folder)
    assert (task.provenance.official_wording, task.provenance.official_data) == (True, False)
    assert task.variants(task.items[0], 0, ())[0].question.count("Claim: ") == 1
    path.write_text(path.read_text().replace("Utilizing", "Using"))
    with pytest.raises(InputError, match="lacks the wording of MOCHEG"):
        load_task("mocheg", folder)


def test_the_pack_holds_none_of_upstreams_sentences(upstream):
    files = [*Path(reform.__file__).parent.rglob("*"), *(catalog.TASKS / "reform").iterdir()]
    own = "".join(file.read_text() for file in files if file.name.endswith((".py", "yaml")))
    for name in catalog.tasks_of("reform"):
        wording = load_task(name.removeprefix("reform_"), wording_dir=str(upstream("reform"))).builder.wording
        assert not [
            text for text in (*wording.instructions, *wording.example[:1], wording.question) if text and text in own
        ]


def test_without_upstreams_files_every_task_has_five_instructions_of_the_packs_own():
    for name in catalog.tasks_of("reform"):
        task = load_task(name.removeprefix("reform_"))
        instructions = task.builder.wording.instructions
        assert (len(set(instructions)), task.provenance.official_wording) == (5, False)
        assert {text.count("{}") for text in instructions} == {"slot" in task.dataset.fields}
        assert all(variant.question.strip() for variant in task.variants(task.items[0], 0, ()))


def test_a_wrong_wording_dir_is_refused(tmp_path):
    with pytest.raises(InputError, match="wording_dir must name a checkout"):
        load_task("gqa", wording_dir=str(tmp_path))
