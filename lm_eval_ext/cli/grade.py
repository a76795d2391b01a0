"""The command `lm-eval-ext grade`, which scores the results of executed m&ms plans."""

from pathlib import Path

import click

LOCATION = click.Path(exists=True, path_type=Path)


@click.command(short_help="Compare executed m&ms plans with the gold results.")
@click.argument("results", type=LOCATION)
@click.option("--gold", type=LOCATION, help="A results folder, or a zip file of one.  [default: upstream's]")
@click.option("--data-dir", help="The m&ms folder, for upstream's gold results.")
@click.option("--image-model", help="A Hub id or folder.  [default: upstream's DFN5B CLIP]")
@click.option("--device", help="For the image model.  [default: cuda, or else cpu]")
@click.option("--output", type=click.Path(dir_okay=False, path_type=Path), help="A CSV file for each task's score.")
def grade(
    results: Path,
    gold: Path | None,
    data_dir: str | None,
    image_model: str | None,
    device: str | None,
    output: Path | None,
) -> None:
    """Score the final results of m&ms plans: texts, images, boxes and numbers, against the gold plans' results.

    RESULTS is a folder that `execute`, or upstream's executor, wrote.
    """
    from lm_eval_ext.benchmarks.mnms import BENCHMARK
    from lm_eval_ext.benchmarks.mnms.scoring.grading import default_gold, grade_folders, write_scores
    from lm_eval_ext.benchmarks.mnms.scoring.image_similarity import IMAGE_MODEL, ImageSimilarity

    similarity = ImageSimilarity(image_model or IMAGE_MODEL, device)
    grades = grade_folders(gold or default_gold(BENCHMARK.locate(data_dir)), results, similarity)
    click.echo("\n".join(grades.summary()))
    if output:
        write_scores(grades, output)
