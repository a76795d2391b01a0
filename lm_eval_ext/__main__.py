from lm_eval_ext.cli.main import main

main(prog_name="lm-eval-ext")
