"""Run by each of two ranks: load every case split, and record what it gives. Then rank 1 fails."""

import json
import sys
from pathlib import Path

import torch

from lm_eval_ext.errors import InputError
from lm_eval_ext.models.distributed import launch
from lm_eval_ext.models.gaudi_hf import GaudiHF
from support.models import replies, scores


def mapped_files(tensors):
    lines = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    spans = [(*(int(edge, 16) for edge in line[0].split("-")), line[-1]) for line in lines]
    return sorted({name for tensor in tensors for start, end, name in spans if start <= tensor.data_ptr() < end})


class Watched(GaudiHF):
    def _shard_quantize_and_move(self):
        self.before_splitting = mapped_files(list(self.model.parameters()))
        super()._shard_quantize_and_move()


def observe(arguments):
    try:
        lm = Watched(**arguments)
    except InputError as error:
        return {"error": str(error)}
    return {
        "scores": scores(lm),
        "replies": replies(lm),
        "described": lm.describe(),
        "before_splitting": lm.before_splitting,
        "parameters": sum(parameter.numel() for parameter in lm.model.parameters()),
        "buffers": sorted({str(buffer.dtype) for buffer in lm.model.buffers()}),
    }


if __name__ == "__main__":
    cases = json.loads(Path(sys.argv[1]).read_text())
    seen = {name: observe(arguments) for name, arguments in cases.items()}
    rank = torch.distributed.get_rank()
    if rank == 0:
        with launch.alone():
            seen["judge"] = observe(cases["llama"])
    Path(f"rank{rank}.json").write_text(json.dumps(seen))
    lm = GaudiHF(**cases["llama"])
    if rank == 1:
        raise RuntimeError("card 1 is on fire")
    scores(lm)
