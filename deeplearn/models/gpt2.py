"""GPT-2 and DistilGPT2: token and position embeddings, causal transformer blocks, and a score for each next token.

The scores are computed with the token embedding's own weights. DistilGPT2 has half as many blocks, and was trained to
imitate GPT-2. Source: Radford et al. (2019), "Language Models are Unsupervised Multitask Learners", section 2.3.
"""

import json
from pathlib import Path

import numpy as np

from deeplearn import layers as L
from deeplearn.data import BytePairVocabulary
from deeplearn.models.weights import Architecture, Weights

WIDTH, HEADS, CONTEXT = 768, 12, 1024
DROPOUT = 0.1
IN_A_BLOCK = {"norm1": "ln_1", "attention": "attn", "norm2": "ln_2", "fc1": "mlp.c_fc", "fc2": "mlp.c_proj"}


def gpt2(symbols: int, blocks: int = 12) -> Architecture:
    """Return the layers, and their names in the weights file."""
    layers = [
        L.Embedding(WIDTH, symbols, name="embedding"),
        L.PositionEmbedding(CONTEXT, name="positions"),
        L.Dropout(DROPOUT, name="dropout"),
    ]
    names_in_file = {"embedding": "wte", "positions": "wpe", "norm": "ln_f"}
    for number in range(1, blocks + 1):
        layers.append(L.TransformerBlock(HEADS, causal=True, dropout=DROPOUT, name=f"block{number}"))
        names_in_file |= {f"block{number}/{ours}": f"h.{number - 1}.{theirs}" for ours, theirs in IN_A_BLOCK.items()}
    layers += [L.LayerNorm(name="norm"), L.Unembedding(symbols, tied_to="embedding", name="scores")]
    return layers, names_in_file


def distilgpt2(symbols: int) -> Architecture:
    return gpt2(symbols, blocks=6)


def as_linear_layers(weights: Weights) -> Weights:
    """Name and arrange the arrays as `fill` expects them. GPT-2's files hold each matrix as (inputs, outputs)."""
    arranged: dict[str, np.ndarray] = {}
    while weights:
        key, array = weights.popitem()
        key = key.removeprefix("transformer.").replace("attn.c_attn", "attn.qkv").replace("attn.c_proj", "attn.proj")
        if not key.endswith((".attn.bias", ".attn.masked_bias")):  # which are the causal mask, and no parameters
            arranged[key] = array.T if key.startswith("h.") else array
    return arranged


def read_vocabulary(path: Path) -> BytePairVocabulary:
    """Read the merges from a tokenizer.json. They imply every token's number, which the file lists too."""
    try:
        model = json.loads(path.read_text(encoding="utf-8"))["model"]
        vocabulary = BytePairVocabulary(pair.split(" ") if isinstance(pair, str) else pair for pair in model["merges"])
        if vocabulary.spellings != model["vocab"]:
            raise ValueError("its tokens are not numbered in the order of its merges")
    except (ValueError, LookupError, TypeError) as error:
        raise ValueError(f"{path} is damaged, or is not GPT-2's ({error}). Delete it, and fetch it again.") from None
    return vocabulary
