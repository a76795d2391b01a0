import math
import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lm_eval_ext import catalog
from lm_eval_ext.api import Likelihood, Reply, RunContext
from lm_eval_ext.benchmarks.reform.datasets import all_datasets
from lm_eval_ext.benchmarks.reform.items import ReformItem, ReformQuestion
from lm_eval_ext.benchmarks.reform.options import ReformOptions
from lm_eval_ext.benchmarks.reform.variants import VariantBuilder
from lm_eval_ext.benchmarks.reform.wording.own import own_wording
from lm_eval_ext.errors import InputError
from support.reform import answer_all, data_file, editing, figures, load_task

CHOICE = [name for name, dataset in all_datasets().items() if dataset.has_options]
OPTIONS = st.fixed_dictionaries(
    {
        "copies": st.integers(1, 11),
        "seed": st.integers(0, 2**32),
        "marks": st.sampled_from(["upper", "lower", "number", "random"]),
        "instability_by": st.lists(st.sampled_from(["instruction", "order", "mark"]), max_size=1),
        **{name: st.booleans() for name in ("shuffle_options", "rotate_instructions", "in_context", "online")},
    }
)


def shown(prompt):
    """Returns each option's label by its text, as the last turn prints them."""
    listed = prompt.content[-1]["content"].rpartition(" Options: ")[2].removesuffix(".")
    return {option[4:]: option[:3] for option in listed.split("; ")}


def knowing(task):
    """A model that knows each gold's text and sees only the prompt."""
    golds = {item.image.for_prompt().key: item.questions for item in task.items}

    def reply(prompt):
        round = len(prompt.content) // 2 - task.options.in_context
        (gold,) = golds[prompt.images[0].key][round].gold
        if prompt.continuations:
            return Reply(likelihoods=[Likelihood(-(text != f" {gold}"), 1) for text in prompt.continuations])
        return Reply(shown(prompt)[gold])

    return reply


@settings(max_examples=300)
@given(st.sampled_from(CHOICE), st.sampled_from(["", "_likelihood"]), OPTIONS, st.randoms())
def test_the_gold_stays_right_under_every_shuffle_copy_count_and_choice_of_items(name, suffix, options, random):
    task = load_task(name + suffix, **options)
    answers = dict(zip((item.id for item in task.items), answer_all(task, knowing(task)), strict=True))
    items = random.sample(task.items, random.randint(1, len(task.items)))

    again = answer_all(task, knowing(task), items)

    assert again == [answers[item.id] for item in items]
    verdicts = task.score(items, again, {}).verdicts
    assert [verdict.score for verdict in verdicts] == [1] * options["copies"] * sum(len(i.questions) for i in items)
    assert len({verdict.id for verdict in verdicts}) == len(verdicts)


@given(st.lists(st.text(), min_size=4, max_size=26, unique=True), st.integers(0, 3), st.booleans(), OPTIONS)
def test_any_options_keep_their_one_gold(texts, gold, pooled, options):
    dataset = all_datasets()["mscoco_oc" if pooled else "gqa"]
    builder = VariantBuilder(dataset, ReformOptions(**options), own_wording(dataset), tuple(texts))
    question = ReformQuestion("q", (texts[gold],), ("?",), () if pooled else tuple(texts))
    for variant in builder.variants(ReformItem("q", (question,))):
        assert variant.options[variant.gold] == texts[gold]
        assert len(set(variant.options)) == len(variant.options) == (4 if pooled else len(texts))


def test_defaults_are_the_protocols():
    def prompts(name):
        task = load_task(name)
        return next(task.converse(task.items[0], RunContext()))

    def limit(name):
        return catalog.definition(f"reform_{name}").generation_kwargs["max_gen_toks"]

    choices = prompts("vqa_v2")
    assert len({prompt.content[0]["content"] for prompt in choices}) == len(choices) == 5
    assert len({tuple(shown(prompt)) for prompt in choices}) > 1
    assert {
        (p.max_tokens or limit("vqa_v2"), p.prefill, len(p.content), *sorted(shown(p).values())) for p in choices
    } == {(30, "The answer is", 3, "(A)", "(B)", "(C)", "(D)")}
    assert [(p.max_tokens or limit("ic15"), p.prefill, len(p.content)) for p in prompts("ic15")] == [
        (30, "The answer is", 1)
    ]
    captions = {name: prompts(name) for name in ("mscoco_caption", "nocaps", "textcaps", "flickr30k")}
    assert [(p.max_tokens or limit(name), p.prefill) for name, (p,) in captions.items()] == [
        (12, ""),
        (14, ""),
        (15, ""),
        (16, ""),
    ]


def test_the_gold_lands_evenly_and_the_seed_moves_it():
    def places(seed):
        task = load_task("gqa", copies=100, seed=seed)
        return [variant.gold for item in task.items for variant in task.variants(item, 0, ())]

    assert all(50 < count < 100 for count in Counter(places(0)).values())
    assert places(0) != places(1)


def test_the_caption_fills_its_slot_without_rotation_too(folder):
    with editing(data_file(folder, "mscoco_itm")) as contents:
        for record in contents["data"]:
            record["anno"] = "a {curly} {} caption"
    task = load_task("mscoco_itm", folder, rotate_instructions=False)
    asked = [{variant.question for variant in task.variants(item, 0, ())} for item in task.items]
    assert [len(questions) for questions in asked] == [1, 1, 1]
    assert all('"a {curly} {} caption"' in question for (question,) in asked)


@pytest.mark.parametrize(
    ("reply", "unstable"),
    [
        (lambda prompt: "(A)", {"order"}),
        (lambda prompt: "lower" if "(a)" in prompt.content[-1]["content"] else "other", {"mark"}),
        (lambda prompt: prompt.content[0]["content"][:12], {"instruction"}),
    ],
)
def test_each_source_of_instability_is_measured_alone(reply, unstable):
    task = load_task("tdiuc_color", instability_by=["instruction", "order", "mark"])
    found = figures(task.score(task.items, answer_all(task, lambda prompt: Reply(reply(prompt))), {}))
    assert {source for source in ("instruction", "order", "mark") if found[f"instability_{source}"]} == unstable
    plain = load_task("tdiuc_color")
    assert (
        figures(plain.score(plain.items, answer_all(plain, lambda prompt: Reply(reply(prompt))), {})).items()
        <= found.items()
    )


@pytest.mark.parametrize(("reduction", "chosen"), [("sum", 0), ("mean", 1)])
def test_likelihoods_are_summed_or_averaged_and_ties_go_to_the_first(reduction, chosen):
    task = load_task("gqa_likelihood", likelihood_reduction=reduction, copies=1)
    reply = Reply(likelihoods=[Likelihood(-2, 1), Likelihood(-3, 3), Likelihood(-3, 3), Likelihood(-2, 1)])
    assert answer_all(task, lambda prompt: reply)[0][0]["prediction"] == chosen


@pytest.mark.parametrize("reply", [Reply(too_long=True), Reply(likelihoods=[Likelihood(math.nan, 1)] * 4)])
def test_no_likelihoods_is_no_choice(reply):
    task = load_task("gqa_likelihood")
    verdicts = task.score(task.items, answer_all(task, lambda prompt: reply), {}).verdicts
    assert {(verdict.score, verdict.parsed, verdict.error) for verdict in verdicts} == {(0, False, "no_reply")}


@pytest.mark.parametrize(("turn", "opening", "gap"), [("{}: {}\n", "A:", " "), ("<{}>\n{}</>", "<A>\n", "")])
def test_an_option_is_scored_as_the_template_would_write_it(turn, opening, gap):
    context = RunContext(render=lambda messages, tools: "".join(turn.format(*m.values()) for m in messages) + opening)
    task = load_task("mscoco_itm_likelihood")
    assert sorted(next(task.converse(task.items[0], context))[0].continuations) == [f"{gap}no", f"{gap}yes"]


def test_more_options_than_labels_are_refused_before_the_run(folder):
    with editing(data_file(folder, "gqa")) as contents:
        contents["data"][0]["answer_options"] += [f"extra {number}" for number in range(8)]
    with pytest.raises(InputError, match="has 12 options, but `marks: number` can label only 9"):
        load_task("gqa", folder, marks="number")
    task = load_task("gqa", folder, marks="random", copies=20)
    assert figures(task.score(task.items, answer_all(task, knowing(task)), {}))["score"] == 1


def test_a_dialogue_of_twelve_rounds_goes_in_order_on_its_own_answers(folder):
    with editing(data_file(folder, "visdial")) as contents:
        for dialogue in contents["data"]["dialogs"]:
            dialogue["dialog"] = dialogue["dialog"][:1] * 12
    task, prompts = load_task("visdial", folder, in_context=False), []

    def reply(prompt):
        prompts.append(prompt)
        return Reply(shown(prompt)["yes" if len(prompt.content) // 2 < 6 else "no"])

    scores = task.score(task.items, answer_all(task, reply), {})

    said = [re.sub(r".*\) ", "", message["content"]) for message in prompts[-1].content[1::2]]
    assert said == ["yes"] * 6 + ["no"] * 5
    assert list(scores.details["accuracy_by_round"].values()) == [1] * 6 + [0] * 6
    assert scores.metrics["round_slope"] == pytest.approx(-18 / 143)
    assert {verdict.round for verdict in scores.verdicts} == set(range(12))
