"""ReForm-Eval: gaudi_hf beside its peers, the memory that a 500 MB file takes, and the pack's own cost."""

import argparse
import base64
import io
import json
import random
import sys
import tempfile
import time
from collections import defaultdict
from itertools import cycle
from pathlib import Path
from typing import Any

from benchmarks.processes import print_table, timed
from lm_eval_ext import catalog
from lm_eval_ext.benchmarks.reform import BENCHMARK

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
TASK = "reform_vqa_v2"
SCAN = (1700, 2200)


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser("scripts/bench reform", description=__doc__)
    parser.add_argument("what", choices=["model", "memory", "commands"])
    parser.add_argument("--items", type=int, nargs="+", help="default: 1; the whole file; 5000 and 50000")
    parser.add_argument("--whole-images", action="store_true", help="switch SmolVLM's tiling off")
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--batch-size", type=int, default=5, help="of hf-multimodal")
    parser.add_argument("--data-dir", default="sample", help="for `model`")
    options = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as folder:
        {"model": _model, "memory": _memory, "commands": _commands}[options.what](options, Path(folder))


def _model(options: argparse.Namespace, _: Path) -> None:
    import torch
    from lm_eval.models.hf_vlms import HFMultimodalLM

    from lm_eval_ext.models.gaudi_hf import GaudiHF

    class Peer(HFMultimodalLM):
        """`hf-multimodal`, which has no likelihood for images, with one forward pass for each option."""

        @torch.no_grad()
        def loglikelihood(self, requests: list[Any]) -> list[tuple[float, bool]]:
            scores = []
            for context, option, extra in (request.args for request in requests):
                tokens = torch.tensor(self._encode_pair(context, option)[1])
                inputs = self.tok_batch_multimodal_encode([context + option], [extra["visual"]])
                logits = self.model(**inputs, logits_to_keep=len(tokens) + 1, use_cache=False).logits[0, :-1]
                scores.append((logits.float().log_softmax(-1).gather(1, tokens[:, None]).sum().item(), False))
            return scores

    arguments = {"pretrained": MODEL, "device": "cpu", "dtype": options.dtype}
    rows = []
    for task, peer_name in (TASK, "hf-multimodal"), (f"{TASK}_likelihood", "a pass per option"):
        # New models for each task, so that no image is remembered.
        ours, peer = GaudiHF(**arguments), Peer(**arguments, batch_size=options.batch_size)
        for lm in ours, peer:
            lm.processor.image_processor.do_image_splitting = False
            _answer(lm, "reform_textocr", "sample", 1)
            lm.processor.image_processor.do_image_splitting = not options.whole_images
        (fast, answers), (slow, expected) = (
            _answer(lm, task, options.data_dir, (options.items or [1])[0]) for lm in (ours, peer)
        )
        same = sum(left == right for left, right in zip(answers, expected, strict=True))
        rows.append((task, fast, peer_name, slow, slow / fast, f"{same}/{len(answers)}"))
    print_table(rows, ["Task", "gaudi_hf, s", "Peer", "Peer, s", "Ratio", "Same answers"])


def _answer(lm: Any, name: str, data_dir: str, items: int) -> tuple[float, list[Any]]:
    """Returns the seconds that the model takes for the task's first items, and its answer to each variant."""
    from lm_eval_ext.runner.client import ModelClient
    from lm_eval_ext.runner.customisation import Customiser
    from lm_eval_ext.runner.progress import ItemProgress
    from lm_eval_ext.runner.selected_task import SelectedTask
    from lm_eval_ext.runner.task_run import TaskRun

    definition = catalog.definition(name).with_options({"data_dir": data_dir})
    selected = SelectedTask(
        definition, definition.load(), Customiser(definition.customisations), {}, 0, 1234, True, False
    )
    client = ModelClient(lm)
    task_run = TaskRun(selected, client, defaultdict(lambda: None, limit=items), None, None)
    start = time.perf_counter()
    answers: list[Any] = []
    task_run.start(driver := client.driver(), ItemProgress(items, name, shown=False), answers.extend)
    driver.run()
    return time.perf_counter() - start, [each for answer in answers for each in answer]


def _memory(options: argparse.Namespace, folder: Path) -> None:
    file = folder / "docvqa.json"
    count = _write_scans(file, 500 * 10**6)
    model_args = f"pretrained={MODEL},dtype={options.dtype},do_image_splitting={not options.whole_images}"

    def run(data_dir: object, limit: int) -> tuple[float, float]:
        command = ["lm_eval", "--model", "gaudi_hf", "--model_args", model_args, "--tasks", "reform_docvqa"]
        command += ["--limit", str(limit), "--log_samples", "--output_path", str(folder / "run")]
        return timed([*command, "--metadata", json.dumps({"data_dir": str(data_dir)})])

    opening = f"from lm_eval_ext import catalog; catalog.load_task('reform_docvqa', {{'data_dir': {str(file)!r}}})"
    rows = [(name, *timed([sys.executable, "-c", opening])) for name in ("open", "reopen")]
    limit = (options.items or [count])[0]
    rows += [("the model on one small image", *run("sample", 1)), (f"{limit} of {count} scans", *run(file, limit))]
    print_table(rows)


def _write_scans(file: Path, size: int) -> int:
    """Pages of noise, each different, until the file has that size."""
    from PIL import Image

    count, draw = 0, random.Random(0)
    with file.open("w") as stream:
        while stream.tell() < size:
            buffer = io.BytesIO()
            Image.frombytes("L", SCAN, draw.randbytes(SCAN[0] * SCAN[1])).save(buffer, "PNG", compress_level=0)
            image = base64.b64encode(buffer.getvalue()).decode()
            record = {"question_id": count, "image_id": image, "question": "What is the title?", "answer": "none"}
            stream.write((", " if count else '{"data": [') + json.dumps(record))
            count += 1
        stream.write("]}")
    return count


def _commands(options: argparse.Namespace, folder: Path) -> None:
    sample = BENCHMARK.locate("sample").root / "huggingface_data/VQA_v2/vqa_val_10p.json"
    records = json.loads(sample.read_text())["data"]
    rows = []
    for size in options.items or [5_000, 50_000]:
        file, results, exported = folder / f"{size}.json", folder / f"results_{size}.json", folder / f"out{size}"
        with file.open("w") as stream:
            for number, record in zip(range(size), cycle(records)):
                print(json.dumps(record | {"question_id": number}), file=stream)
        commands = {
            "lm_eval": [sys.executable, "-c", "from benchmarks.reform import instant; instant()", file, results],
            "export": ["lm-eval-ext", "export", results, "--to", exported],
            "score": ["lm-eval-ext", "score", TASK, exported],
        }
        rows += [(name, size, *timed(command)) for name, command in commands.items()]
    print_table(rows, ["Command", "Items", "Seconds", "Peak MB"])


def instant() -> None:
    """A run of a model that takes images and no time. lm-eval's `dummy` refuses them."""
    from lm_eval import simple_evaluate
    from lm_eval.models.dummy import DummyLM

    from lm_eval_ext.results.writing import write_results

    class Instant(DummyLM):
        MULTIMODAL, tokenizer = True, None

        def generate_until(self, requests: list[Any]) -> list[str]:
            return [" (B) blue."] * len(requests)

    results = simple_evaluate(Instant(), tasks=[TASK], metadata={"data_dir": sys.argv[1]}, log_samples=False)
    write_results({key: results[key] for key in ("results", "lm_eval_ext")}, Path(sys.argv[2]))
