"""Writing text with DistilGPT2, against `transformers` with its key-value cache. The first run downloads 353 MB.

Both sides go from text to text, and write every token that is asked for. The answer is the greedy continuation.
"""

import functools

import numpy as np

import deeplearn as dl
from benchmarks.workload import Trial, Workload

REPOSITORY = dl.models.MODELS["distilgpt2"].repository


def as_numbers(text):
    return np.frombuffer(text.encode(), np.uint8)


def ours(prompt, length, sampling):
    generate = functools.partial(dl.models.pretrained("distilgpt2").generate, prompt(), device="cpu")
    options = sampling or {"temperature": 0}
    return Trial(lambda: generate(length, **options), lambda: as_numbers(generate(12, temperature=0)))


def theirs(prompt, length, sampling):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model, tokenizer = AutoModelForCausalLM.from_pretrained(REPOSITORY), AutoTokenizer.from_pretrained(REPOSITORY)
    model.generation_config.eos_token_id, text = None, prompt()

    @torch.inference_mode()
    def generate(length, **options):
        given = tokenizer(text, return_tensors="pt")
        numbers = model.generate(**given, max_new_tokens=length, do_sample=bool(options), use_cache=True, **options)
        return tokenizer.decode(numbers[0, -length:])

    return Trial(lambda: generate(length, **sampling), lambda: as_numbers(generate(12)))


def austen(characters):
    return dl.datasets.text("austen")[:characters]


def workload(name, characters, length, **sampling):
    arguments = functools.partial(austen, characters), length, sampling
    peers = {"transformers": functools.partial(theirs, *arguments)}
    return Workload(name, functools.partial(ours, *arguments), peers, goal=1, tolerance=1e-9)


WORKLOADS = [
    workload("generation: DistilGPT2, 100 greedy tokens after 40 characters", 40, 100),
    workload(
        "generation: DistilGPT2, 50 tokens by top-k and top-p after 2,000 characters", 2000, 50, top_k=50, top_p=0.9
    ),
]
