"""ViT-Tiny: patches of 16x16 pixels become tokens, which pass through twelve transformer blocks behind a class token.

Source: Dosovitskiy et al. (2021), "An Image is Worth 16x16 Words", section 3.1. The size and the weights are those of
Steiner et al. (2022), "How to train your ViT?".
"""

from deeplearn import layers as L
from deeplearn.models.weights import Architecture

PATCH, WIDTH, HEADS, BLOCKS = 16, 192, 3, 12
TOKENS = 1 + (224 // PATCH) ** 2
EPSILON = 1e-6
IN_A_BLOCK = {"norm1": "norm1", "attention": "attn", "norm2": "norm2", "fc1": "mlp.fc1", "fc2": "mlp.fc2"}


def vit_tiny() -> Architecture:
    """Return the layers, and their names in the weights file."""
    layers = [
        L.Conv2d(PATCH, WIDTH, stride=PATCH, name="patches"),
        L.Tokens(class_token=True, name="tokens"),
        L.PositionEmbedding(TOKENS, name="positions"),
    ]
    names_in_file = {"patches": "patch_embed.proj", "tokens": "cls_token", "positions": "pos_embed"}
    for number in range(1, BLOCKS + 1):
        layers.append(L.TransformerBlock(HEADS, epsilon=EPSILON, exact_gelu=True, name=f"block{number}"))
        for ours, theirs in IN_A_BLOCK.items():
            names_in_file[f"block{number}/{ours}"] = f"blocks.{number - 1}.{theirs}"
    layers += [
        L.FirstToken(name="class_token"),
        L.LayerNorm(epsilon=EPSILON, name="norm"),
        L.FullyConnected(1000, name="fc1000"),
    ]
    return layers, names_in_file | {"norm": "norm", "fc1000": "head"}
