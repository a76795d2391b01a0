"""Reports the devices that torch can see, and the one that `gaudi_hf` will use."""

from collections.abc import Iterator

from lm_eval_ext.cli.doctor.finding import Finding
from lm_eval_ext.models.hpu import environment


def check(asked: str | None, hpu_mode: str | None) -> Iterator[Finding]:
    mode = environment.set_gaudi_environment(hpu_mode)
    import torch

    from lm_eval_ext.models.device import choose, device_count, device_name, total_memory

    for kind in ("hpu", "cuda", "cpu"):
        if count := device_count(kind):
            first = torch.device(kind)
            size = f"{total_memory(first) / 2**30:.0f} GiB"
            cards = f"{count} x {device_name(first)}, {size} each"
            yield Finding("ok", f"{kind}: {f'{torch.get_num_threads()} threads, {size}' if kind == 'cpu' else cards}")
    if environment.has_bridge() and not device_count("hpu"):
        yield Finding(
            "FAIL",
            "Intel's PyTorch bridge is installed, but it sees no card. "
            "Create the container with --runtime=habana and HABANA_VISIBLE_DEVICES=all.",
        )
    chosen = choose(asked)
    yield Finding("ok", f"gaudi_hf will run on {chosen}" + (f", in {mode} mode" if chosen.type == "hpu" else ""))
