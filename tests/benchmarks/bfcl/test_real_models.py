import pytest

from lm_eval_ext.errors import InputError
from support.scripted import ScriptedLM

SMALL = {"pretrained": "HuggingFaceTB/SmolLM2-135M-Instruct", "dtype": "float32", "device": "cpu"}
SAMPLE = {"data_dir": "sample"}


def records(results):
    return results["lm_eval_ext"]["tasks"]


def test_hf_and_gaudi_hf_hold_the_same_conversations(evaluate, tiny_model):
    tasks = ["bfcl_simple_python", "bfcl_multi_turn_base", "bfcl_memory_rec_sum"]
    settings = {"metadata": SAMPLE, "limit": 1, "gen_kwargs": {"max_gen_toks": 4}}
    runs = [
        records(evaluate(model, tasks, model_args={**SMALL, "pretrained": str(tiny_model)}, **settings))
        for model in ("hf", "gaudi_hf")
    ]
    assert [runs[0][task]["replies"]["total"] for task in tasks] == [1, 2, 3]
    assert [runs[0][task]["answers"] for task in tasks] == [runs[1][task]["answers"] for task in tasks]


def test_a_small_models_constrained_replies_decode(evaluate):
    tasks = ["bfcl_simple_java_structured", "bfcl_v1_simple_structured", "bfcl_simple_python_structured"]
    settings = {"metadata": SAMPLE, "limit": 1, "gen_kwargs": {"max_gen_toks": 64}}
    found = records(evaluate("gaudi_hf", tasks, model_args=SMALL, **settings))
    finished = [task for task in found.values() if not task["replies"]["cut_off"]]
    assert len(finished) > 1
    assert [task["answers"] for task in finished if not task["verdicts"][0].get("parsed", True)] == []


def test_a_model_that_cannot_constrain_is_refused(evaluate):
    with pytest.raises(InputError, match="gaudi_hf"):
        evaluate(ScriptedLM(str), "bfcl_single_turn_structured", metadata=SAMPLE)


def test_a_conversation_beyond_the_context_fails_alone(evaluate, tiny_model):
    arguments = {**SMALL, "pretrained": str(tiny_model), "max_length": 2600}
    found = evaluate(
        "hf", "bfcl_multi_turn_base", model_args=arguments, metadata=SAMPLE, gen_kwargs={"max_gen_toks": 2}
    )
    errors = records(found)["bfcl_multi_turn_base"]["details"]["errors"]
    assert errors == {"no_reply:too_long": 1, "multi_turn:empty_turn_model_response": 1}
