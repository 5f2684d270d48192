"""OpenVINO GenAI and llama.cpp on a GGUF file. Each runs in a process of its own, which does not import torch.

    python benchmarks/peers.py ENGINE FILE < work.json > results.json

Both share a prompt among its candidates, and keep the keys and values of a prefix from one call to the next.
"""

import ctypes
import json
import os
import resource
import sys
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

TEMPERATURE, TOP_K = 0.5, 40
MAX_CANDIDATES, MAX_TOKENS = 32, 2048


class OpenVino:
    def __init__(self, path: str) -> None:
        import openvino
        import openvino_genai

        self.genai, self.tensor, scheduler = openvino_genai, openvino.Tensor, openvino_genai.SchedulerConfig()
        scheduler.enable_prefix_caching, scheduler.max_num_batched_tokens = True, MAX_TOKENS
        self.pipeline = openvino_genai.LLMPipeline(path, "CPU", scheduler_config=scheduler)
        self.path = path

    def generate(self, prompt: list[int], candidates: int, tokens: int) -> list[list[int]]:
        config = self.genai.GenerationConfig(max_new_tokens=tokens, ignore_eos=True, num_return_sequences=candidates)
        config.do_sample, config.temperature, config.top_k = True, TEMPERATURE, TOP_K
        return self.pipeline.generate(self.tensor(np.array([prompt], np.int64)), config).tokens

    def log_probabilities(self, texts: list[list[int]]) -> list[list[float]]:
        del self.pipeline  # only this other class scores a prompt
        scheduler = self.genai.SchedulerConfig()
        scheduler.max_num_batched_tokens = MAX_TOKENS
        pipeline, found = self.genai.ContinuousBatchingPipeline(self.path, scheduler, "CPU"), []
        config = self.genai.GenerationConfig(max_new_tokens=0, echo=True, logprobs=1)
        for number, text in enumerate(texts):
            handle = pipeline.add_request(number, self.tensor(np.array([text], np.int64)), config)
            while pipeline.has_non_finished_requests():
                pipeline.step()
            found.append(handle.read_all()[0].generated_log_probs[1:])
        return found


class LlamaCpp:
    def __init__(self, path: str) -> None:
        from llama_cpp import llama_cpp as api

        api.llama_backend_init()
        self.api, model = api, api.llama_model_load_from_file(path.encode(), api.llama_model_default_params())
        settings = api.llama_context_default_params()
        settings.n_ctx, settings.n_batch, settings.n_seq_max = MAX_TOKENS, MAX_TOKENS, MAX_CANDIDATES
        settings.n_threads = settings.n_threads_batch = len(os.sched_getaffinity(0))
        settings.kv_unified = True  # so that candidates share the prompt's cells
        self.context = api.llama_init_from_model(model, settings)
        self.memory, self.batch = api.llama_get_memory(self.context), api.llama_batch_init(MAX_TOKENS, 0, 1)
        self.words = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model))
        self.sampler = api.llama_sampler_chain_init(api.llama_sampler_chain_default_params())
        for step in api.llama_sampler_init_top_k(TOP_K), api.llama_sampler_init_temp(TEMPERATURE):
            api.llama_sampler_chain_add(self.sampler, step)
        api.llama_sampler_chain_add(self.sampler, api.llama_sampler_init_dist(0))
        self.kept: list[int] = []

    def _decode(self, tokens: Sequence[tuple[int, int, int]], outputs: int) -> None:
        """Each token is (id, position, sequence). The last `outputs` of them get logits."""
        batch = self.batch
        batch.n_tokens = len(tokens)
        for index, (token, position, sequence) in enumerate(tokens):
            batch.token[index], batch.pos[index], batch.seq_id[index][0] = token, position, sequence
            batch.n_seq_id[index], batch.logits[index] = 1, index >= len(tokens) - outputs
        if self.api.llama_decode(self.context, batch):
            raise RuntimeError("llama.cpp could not decode a batch.")

    def generate(self, prompt: list[int], candidates: int, tokens: int) -> list[list[int]]:
        api, pairs = self.api, zip(prompt[:-1], self.kept, strict=False)
        kept = next((i for i, (new, old) in enumerate(pairs) if new != old), min(len(prompt) - 1, len(self.kept)))
        api.llama_memory_seq_keep(self.memory, 0)
        api.llama_memory_seq_rm(self.memory, 0, kept, -1)
        self._decode([(prompt[position], position, 0) for position in range(kept, len(prompt))], 1)
        self.kept = prompt
        for sequence in range(1, candidates):
            api.llama_memory_seq_cp(self.memory, 0, sequence, -1, -1)
        replies = [[api.llama_sampler_sample(self.sampler, self.context, -1)] for _ in range(candidates)]
        for step in range(tokens - 1):
            self._decode([(reply[-1], len(prompt) + step, row) for row, reply in enumerate(replies)], candidates)
            for row, reply in enumerate(replies):
                reply.append(api.llama_sampler_sample(self.sampler, self.context, row))
        return replies

    def log_probabilities(self, texts: list[list[int]]) -> list[list[float]]:
        found = []
        for text in texts:
            self.api.llama_memory_clear(self.memory, True)
            self._decode([(token, position, 0) for position, token in enumerate(text)], len(text))
            pointer = ctypes.cast(self.api.llama_get_logits(self.context), ctypes.POINTER(ctypes.c_float))
            logits = np.ctypeslib.as_array(pointer, (len(text), self.words))[:-1]
            logits = logits - logits.max(1, keepdims=True)
            found.append((logits[np.arange(len(logits)), text[1:]] - np.log(np.exp(logits).sum(1))).tolist())
        return found


ENGINES: dict[str, Any] = {"OpenVINO": OpenVino, "llama.cpp": LlamaCpp}


def main() -> None:
    """The work has `calls`, each (prompt, candidates, tokens), or `texts` to score."""
    work, engine = json.load(sys.stdin), ENGINES[sys.argv[1]](sys.argv[2])
    results: dict[str, Any] = {"seconds": []}
    for prompt, candidates, tokens in work.get("calls", []):
        start = time.perf_counter()
        replies = engine.generate(prompt, candidates, tokens)
        results["seconds"].append(time.perf_counter() - start)
        if [len(reply) for reply in replies] != [tokens] * candidates:
            raise RuntimeError(f"{sys.argv[1]} did not write the tokens that it is credited with.")
    results["peak_kilobytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    if "texts" in work:
        results["log_probabilities"] = engine.log_probabilities(work["texts"])
    print("\n" + json.dumps(results))  # the engines print lines of their own


if __name__ == "__main__":
    main()
