# docker compose -f docker/compose.yaml run --rm doctor|single|fp8|eight
# docs/gaudi.md lists the variables.
x-gaudi: &gaudi
  image: lm-eval-ext:gaudi-${GAUDI_VERSION:-1.23.0}
  build:
    context: ..
    dockerfile: docker/Dockerfile
    args:
      GAUDI_VERSION: ${GAUDI_VERSION:-1.23.0}
      TORCH_VERSION: ${TORCH_VERSION:-2.9.0}
      DEEPSPEED_VERSION: ${DEEPSPEED_VERSION:-1.23.0}
      EXTRAS: ${EXTRAS:-}
  runtime: habana
  ipc: host
  network_mode: host
  cap_add: [sys_nice]
  environment:
    # The runtime reads this when it creates the container, and never again.
    HABANA_VISIBLE_DEVICES: ${HABANA_VISIBLE_DEVICES:-all}
    OMPI_MCA_btl_vader_single_copy_mechanism: none
    # Without a value, these come from the caller's environment.
    HABANA_VISIBLE_MODULES:
    HF_TOKEN:
    LM_EVAL_EXT_DATA:
  volumes:
    - ${HF_HOME:-~/.cache/huggingface}:/cache/huggingface
    - ${LM_EVAL_EXT_CACHE:-~/.cache/lm-eval-ext}:/cache/lm-eval-ext
    - ${WORKSPACE:-../out}:/workspace

services:
  doctor:
    <<: *gaudi
    command: [lm-eval-ext, doctor, --device=hpu]

  single:
    <<: *gaudi
    command:
      - lm_eval
      - --model=gaudi_hf
      - --device=hpu
      - --model_args=pretrained=${MODEL:-Qwen/Qwen2.5-7B-Instruct}
      - --tasks=${TASKS:-shopping_mmlu}
      - --output_path=single

  fp8:
    <<: *gaudi
    command:
      - lm_eval
      - --model=gaudi_hf
      - --device=hpu
      - --model_args=pretrained=${MODEL:-Qwen/Qwen2.5-7B-Instruct},fp8=true
      - --tasks=${TASKS:-shopping_mmlu}
      - --output_path=fp8

  eight:
    <<: *gaudi
    command:
      - lm_eval
      - --model=gaudi_hf
      - --device=hpu
      - --model_args=pretrained=${MODEL:-meta-llama/Llama-3.1-70B-Instruct},tensor_parallel=8,fp8=${FP8:-false}
      - --tasks=${TASKS:-shopping_mmlu}
      - --output_path=eight
