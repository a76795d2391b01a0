"""Upstream's own values for the same inputs."""

import json
import math
import shutil
from statistics import fmean

import pytest
from PIL import Image

from lm_eval_ext import catalog
from lm_eval_ext.api import Likelihood, Reply
from lm_eval_ext.benchmarks.reform.answers import VariantAnswer, vote
from lm_eval_ext.benchmarks.reform.images import outline
from lm_eval_ext.benchmarks.reform.scoring import captions
from lm_eval_ext.benchmarks.reform.scoring.scene_text import is_correct_text, normalise_kie
from lm_eval_ext.benchmarks.reform.variants import ANSWER_PREFIX, OPTION_LABELS, Variant, with_options
from lm_eval_ext.errors import InputError
from lm_eval_ext.runner.saved import score_saved
from support.reform import answer_all, figures, in_file_order, load_task, pixels

TASKS = {"SingleChoice": "vqa_v2", "OCROpenEnded": "ic15", "KIEOpenEnded": "funsd", "Generation": "mscoco_caption"}


def listed(value):
    return value if isinstance(value, list) else [value]


def score_records(records, given, tmp_path):
    name = "visdial" if given.get("multi_round") else TASKS[given["formulation"]]
    path = tmp_path / "answers.json"
    path.write_text(json.dumps(records))
    task = catalog.definition(f"reform_{name}{'_likelihood' * (given['method'] == 'likelihood')}").load(answers=path)
    answers = task.read_answers(path).answers
    scores = task.score(task.items, [answers[item.id] for item in task.items], {})
    found = figures(scores) | scores.details
    accuracy = found.get("score_upstream", found["score"])
    # Upstream also prints the figures that cannot vary.
    return {"hit_rate": 1, "instability": 0, "round_correlation": None, "accuracy": accuracy, "cider": accuracy} | found


def test_the_loader_gives_upstreams_questions_options_golds_and_pixels(golden):
    asked = {}
    for case in golden("loader"):
        given, expected = case["input"], case["expected"]
        if given["dataset"] not in asked:
            task = load_task(given["dataset"], shuffle_options=False, online=False, copies=5)
            asked[given["dataset"]] = [
                (item, question, task.variants(item, round, ()))
                for item in in_file_order(task)
                for round, question in enumerate(item.questions)
            ]
        item, question, variants = asked[given["dataset"]][given["item"]]
        variant, image = variants[given["copy"]], item.image.load()
        found = {
            "sample_id": question.id,
            "question": variant.question,
            "options": list(variant.options),
            "option_count": len(variant.options),
            "gold": [variant.options[variant.gold]] if variant.options else list(question.gold),
            "image_size": list(image.size),
            "rgb_sha256_16": pixels(image),
        }
        expected |= {"sample_id": str(expected["sample_id"]), "gold": listed(expected["gold"])}
        assert {key: value for key, value in expected.items() if value is not None}.items() <= found.items(), given
    assert len(asked) == 61


def test_outlines_are_opencvs(golden):
    for case in golden("boxes"):
        given = case["input"]
        image = Image.new("RGB", given["size"], tuple(given["background"]))
        outline(image, given["xyxy"], tuple(given["color"]), given["thickness"])
        assert pixels(image) == case["expected"]["rgb_sha256_16"], given


def test_prompts_are_assembled_as_upstreams_are(golden):
    for case in golden("prompt"):
        given, item = case["input"], case["input"]["item"]
        generating = given["method"] == "generation"
        variant = Variant(
            item["question"],
            item.get("instruct", ""),
            tuple(turn["value"] for turn in item.get("history", ())),
            tuple(item.get("answer_options", ())),
            labels=OPTION_LABELS[given["mark"]] * generating,
        )
        if given["style"] == "dialogue":
            turns = "".join(f"{'User' if m['role'] == 'user' else 'Bot'}: {m['content']}\n" for m in variant.messages)
            text = f"{turns}Bot:{f' {ANSWER_PREFIX}' * generating}"
        else:
            pairs = zip(variant.history[::2], variant.history[1::2], strict=True)
            text = f"{variant.instruction}\n".lstrip() + "".join(f"Question: {q} Answer: {a}\n" for q, a in pairs)
            text += f"Question: {with_options(variant.question, variant.options, variant.labels)} Answer:"
        assert text == case["expected"]


def test_dialogues_carry_upstreams_history(golden):
    for case in golden("dialogue"):
        given = case["input"]
        task = load_task(
            "visdial" + "_likelihood" * (given["method"] == "likelihood"),
            shuffle_options=given["shuffle"],
            marks=given["mark"],
            **{name: given[name] for name in ("online", "in_context", "capitalize")},
        )
        histories, predictions = {}, given.get("predictions") or {}
        for item in task.items:
            asked = []

            def reply(prompt, item=item, asked=asked, predictions=predictions):
                asked.append(prompt)
                said = predictions.get(f"{item.id}_{len(prompt.content) // 2}", ["?"] * 5)[(len(asked) - 1) % 5]
                if prompt.continuations:
                    return Reply(likelihoods=[Likelihood(-(index != said), 1) for index in range(4)])
                return Reply(said)

            answer_all(task, reply, [item])
            for number, prompt in enumerate(asked):
                turns = [message["content"] for message in prompt.content[:-1]]
                instruction = task.builder.wording.instructions[number % 5]
                history = [turn.removeprefix(f"{instruction} ") for turn in turns]
                assert histories.setdefault(f"{item.id}_{number // 5}", history) == history
        assert histories == {visit["sample_id"]: visit["history"] for visit in case["expected"]["visits"]}


def test_option_labels_are_read_as_upstream_reads_them(golden, tmp_path):
    for case in golden("single_choice"):
        given, expected = case["input"], case["expected"]
        if "error" in expected:
            record = {"sample_id": 0, "answer_options": list("abcd"), **given}
            with pytest.raises(InputError, match=r"'prediction' .* an option's index"):
                score_records([record], given | {"formulation": "SingleChoice"}, tmp_path)
            continue
        answer = VariantAnswer(given["prediction"], tuple(given["options"] or ()))
        index = answer.index
        if index is None and vote([answer]) in answer.options:
            index = answer.options.index(vote([answer]))
        assert {"correct": int(index == int(given["answer"])), "index": index} == expected, given


@pytest.mark.parametrize("rule", ["ocr", "kie"])
def test_upstreams_text_rules_are_matched_and_differ_only_where_a_gold_fails_itself(golden, rule):
    for case in golden(rule):
        given, expected = case["input"], case["expected"]
        reply, gold = " ".join(listed(given["prediction"])), listed(given["answer"])
        ours, theirs = is_correct_text(reply, gold, rule == "kie")
        # Upstream raises on a reply that is a list. Its one case is right once joined.
        assert theirs == expected.get("correct", 1), given
        if "normalised_prediction" in expected:
            assert normalise_kie(reply) == expected["normalised_prediction"]
        assert ours == theirs or not is_correct_text(" ".join(gold), gold, rule == "kie")[1]


def test_aggregates_are_upstreams(golden, tmp_path):
    mended = {"unequal copies": {"hit_rate": 1.0}, "kie list gold": {"accuracy": 1.0}}
    for case in golden("aggregate"):
        records = case["input"]["records"]
        if not records:
            with pytest.raises(InputError, match="holds no records"):
                score_records(records, case["input"], tmp_path)
            continue
        expected = mended[case["name"]] if "error" in case["expected"] else case["expected"]
        found = score_records(records, case["input"], tmp_path)
        assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-9), case["name"]


def pairs_of(records):
    return [(record["prediction"], record["references"]) for record in records]


def test_caption_metrics_are_the_toolkits(golden):
    for case in golden("caption"):
        pairs = pairs_of(case["input"])
        found = {f"bleu_{n}": value for n, value in enumerate(captions.bleu(pairs), 1)}
        found |= {"rouge_l": fmean(captions.rouge_l(*pair) for pair in pairs), "cider": fmean(captions.cider(pairs))}
        assert found == pytest.approx({name: case["expected"][name] for name in found}, abs=1e-12), case["name"]


@pytest.mark.skipif(not shutil.which("java"), reason="METEOR needs Java")
def test_meteor_is_the_toolkits_and_survives_newlines(golden, recorded):
    pytest.importorskip("pycocoevalcap")
    for case in golden("caption"):
        assert captions.meteor(pairs_of(case["input"])) == pytest.approx(case["expected"]["meteor"], abs=1e-9)
    case = golden("recorded")[-1]
    results = score_saved("reform_mscoco_caption", recorded / case["input"]["file"], {"meteor": True})["results"]
    expected = case["expected"]["meteor_with_newlines_replaced"]
    assert results["reform_mscoco_caption"]["meteor,none"] == pytest.approx(expected, abs=1e-9)


def test_recorded_runs_score_as_upstream_scores_them(golden, recorded, tmp_path):
    for case in golden("recorded"):
        found = score_records(json.loads((recorded / case["input"]["file"]).read_text()), case["input"], tmp_path)
        expected = {name: value for name, value in case["expected"].items() if not name.startswith("meteor")}
        assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-9)


def test_recorded_runs_need_no_data_to_be_scored(recorded):
    def row(task, pattern):
        return score_saved(task, next(recorded.glob(pattern)))["results"][task]

    colours = row("reform_tdiuc_color_likelihood", "TDIUC*")
    assert (round(colours["score,none"], 4), round(colours["instability,none"], 4)) == (0.5818, 0.7122)
    assert round(row("reform_mscoco_caption", "MSCOCO*")["score,none"], 4) == 0.8004


def test_every_recorded_funsd_gold_is_right_against_itself(recorded):
    golds = [record["answer"] for record in json.loads(next(recorded.glob("FUNSD*")).read_text())]
    verdicts = [is_correct_text(gold, [gold], key_information=True) for gold in golds]
    assert all(ours for ours, _ in verdicts)
    assert math.fsum(not theirs for _, theirs in verdicts) == 29
