"""A model whose replies a test writes."""

from lm_eval.api.model import LM


class ScriptedLM(LM):
    """Replies with `script(prompt text)`, cut at the stop strings. A `tokenizer` gives it that chat template."""

    def __init__(self, script, tokenizer=None):
        super().__init__()
        self.script, self.tokenizer = script, tokenizer
        # The arguments of every request, wave by wave.
        self.waves = []

    @property
    def prompts(self):
        return [arguments[0] for wave in self.waves for arguments in wave]

    @property
    def tokenizer_name(self):
        return "scripted"

    def generate_until(self, requests):
        self.waves.append([request.args for request in requests])
        replies = []
        for request in requests:
            reply = self.script(request.args[0])
            for stop in request.args[1]["until"]:
                reply = reply.partition(stop)[0]
            replies.append(reply)
        return replies

    def loglikelihood(self, requests):
        raise NotImplementedError

    loglikelihood_rolling = loglikelihood
