"""Two CPU ranks through the `lm_eval` command, under each launcher, against one process."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from lm_eval import simple_evaluate
from lm_eval.tasks import TaskManager

from support.models import largest_gap, program, run, write_choice_task

# Scoring outside the pack's harness, a corpus-level metric, and dialogues. Seven items do not divide by two.
TASKS = ["choices", "shopping_mmlu_skill1", "mnms_step"]
OPTIONS = {"limit": 7, "gen_kwargs": "max_gen_toks=5"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])


def by_item(samples):
    return [sample["filtered_resps"] for sample in sorted(samples, key=lambda sample: sample["doc_id"])]


def log_likelihoods(samples):
    return [float(score) for choices in by_item(samples) for score, _ in choices]


@pytest.fixture(scope="module")
def task_folder(tmp_path_factory):
    return write_choice_task(tmp_path_factory.mktemp("task"))


@pytest.fixture(scope="module")
def one_process(wide_model, task_folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LM_EVAL_EXT_DATA", "sample")
        index = TaskManager(include_path=task_folder)
        return simple_evaluate("gaudi_hf", {"pretrained": wide_model}, TASKS, task_manager=index, **OPTIONS)


@pytest.fixture
def arguments(wide_model, task_folder):
    def words(more=""):
        options = [f"--{name}={value}" for name, value in OPTIONS.items()]
        model = ["--model", "gaudi_hf", "--model_args", f"pretrained={wide_model}{more}"]
        return [
            *model,
            "--tasks",
            *TASKS,
            "--include_path",
            task_folder,
            "--log_samples",
            "--output_path=out",
            *options,
        ]

    return words


def read_run(folder, *finished):
    """The one results file and the sample logs, from a job whose ranks printed one table between them."""
    assert [process.returncode for process in finished] == [0] * len(finished), finished[0].stderr
    assert sum(process.stdout.count("|choices") for process in finished) == 1
    assert sum(process.stderr.count("gaudi_hf runs on") for process in finished) == 1
    (results,) = folder.glob("out/*/results_*.json")
    logs = {task: next(folder.glob(f"out/*/samples_{task}_2*.jsonl")).read_text() for task in TASKS}
    samples = {task: [json.loads(line) for line in log.split("\n") if line] for task, log in logs.items()}
    return json.loads(results.read_text()), samples


def assert_same(found, expected, parallelism):
    results, samples = found
    described = results["config"]["gaudi_hf"]
    assert (described["world_size"], described["parallelism"], described["engine"]) == (2, parallelism, True)
    assert largest_gap(log_likelihoods(samples["choices"]), log_likelihoods(expected["samples"]["choices"])) < 1e-3
    for task in TASKS[1:]:
        assert by_item(samples[task]) == json.loads(json.dumps(by_item(expected["samples"][task])))
    assert results["results"] == json.loads(json.dumps(expected["results"]))
    assert "shopping_mmlu_skill1::query_named_entity_recognition" in results["results"]


def test_tensor_parallel_starts_its_own_ranks(tmp_path, arguments, one_process):
    finished = run([program("lm_eval"), *arguments(",tensor_parallel=2"), "--use_cache", "replies"], tmp_path)
    assert_same(read_run(tmp_path, finished), one_process, "tensor")


def test_two_nodes_under_torchrun_write_one_results_file(tmp_path, arguments, one_process):
    launcher = [program("torchrun"), "--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    commands = [[*launcher, f"--node-rank={node}", "-m", "lm_eval", *arguments()] for node in (0, 1)]
    with ThreadPoolExecutor() as pool:
        finished = list(pool.map(run, commands, [tmp_path] * 2))
    assert_same(read_run(tmp_path, *finished), one_process, "tensor")


def test_accelerate_launch_shares_the_requests(tmp_path, arguments, one_process):
    launcher = [program("accelerate"), "launch", "--multi_gpu", "--num_processes=2"]
    finished = run([*launcher, f"--main_process_port={free_port()}", "-m", "lm_eval", *arguments()], tmp_path)
    assert_same(read_run(tmp_path, finished), one_process, "data")


def test_fp8_under_the_deepspeed_launcher(own_folders, arguments, one_process):
    launcher = [program("deepspeed"), "--num_gpus=2", f"--master_port={free_port()}", "--module", "lm_eval"]
    finished = run([*launcher, *arguments(",fp8=true")], own_folders, DS_ACCELERATOR="cpu")
    results, samples = read_run(own_folders, finished)
    described = results["config"]["gaudi_hf"]
    assert (described["fp8"], described["parallelism"]) == ("inc-cpu-emulation", "tensor")
    assert described["fp8_details"]["layers"] == 14
    stored = sorted(path.name for path in own_folders.glob("cache/fp8-1/*/*.npz"))
    assert stored == ["measure_hooks_maxabs_0_2.npz", "measure_hooks_maxabs_1_2.npz"]
    exact, rounded = log_likelihoods(one_process["samples"]["choices"]), log_likelihoods(samples["choices"])
    assert rounded == pytest.approx(exact, rel=0.1)
    assert largest_gap(rounded, exact) > 0.01
