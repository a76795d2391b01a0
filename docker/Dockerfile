# The Gaudi software must not be newer than the host's driver (hl-smi -Q driver_version -f csv).
ARG GAUDI_VERSION=1.23.0
ARG TORCH_VERSION=2.9.0
FROM vault.habana.ai/gaudi-docker/${GAUDI_VERSION}/ubuntu24.04/habanalabs/pytorch-installer-${TORCH_VERSION}:latest

ARG DEEPSPEED_VERSION=1.23.0
ARG EXTRAS=

# pip fails rather than replace any of Intel's builds.
COPY docker/transformers-4.55.txt /opt/constraints.txt
RUN pip list --format=freeze | grep -iE '^(torch|habana|neural.compressor)' >> /opt/constraints.txt \
    && pip install --no-cache-dir --constraint /opt/constraints.txt --no-build-isolation \
        "git+https://github.com/HabanaAI/DeepSpeed.git@${DEEPSPEED_VERSION}"

COPY . /opt/lm-eval-ext
RUN pip install --no-cache-dir --constraint /opt/constraints.txt "/opt/lm-eval-ext${EXTRAS:+[$EXTRAS]}"

ENV HF_HOME=/cache/huggingface \
    LM_EVAL_EXT_CACHE=/cache/lm-eval-ext \
    OMPI_MCA_btl_vader_single_copy_mechanism=none
WORKDIR /workspace
CMD ["lm-eval-ext", "doctor"]
