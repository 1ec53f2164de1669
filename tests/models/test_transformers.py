"""GPT-2 and the vision transformer. The slow tests download their weights, and skip if the hub cannot be reached."""

import json
import tracemalloc

import numpy as np
import pytest

import deeplearn as dl
from deeplearn.data import BytePairVocabulary
from deeplearn.models import gpt2
from deeplearn.models.weights import read_weights
from tests.models.test_pretrained import downloaded, safetensors_numpy

pytest.importorskip("tokenizers")

PROMPT = "It is a truth universally acknowledged, that a single man"
AWKWARD = "Naïve cafe\u0301s  pay €5.\n\n\t日本語 🙂 don't<|endoftext|> 1234567 \0"
QUIET = {"seed": 0, "verbose": False}


@pytest.fixture
def small_folder(tmp_path, monkeypatch):
    """Random files for a DistilGPT2 of width 12, named and laid out as its publisher's are."""
    monkeypatch.setattr(gpt2, "WIDTH", 12)
    spellings = BytePairVocabulary([("h", "e"), ("Ġ", "t")]).spellings
    (tmp_path / "tokenizer.json").write_text(json.dumps({"model": {"merges": ["h e", "Ġ t"], "vocab": spellings}}))
    shapes = {"wte.weight": (259, 12), "wpe.weight": (1024, 12), "ln_f.weight": (12,), "ln_f.bias": (12,)}
    parts = {"ln_1": (12,), "ln_2": (12,), "attn.c_attn": (12, 36), "attn.c_proj": (12, 12)}
    for block in range(6):
        shapes[f"h.{block}.attn.bias"] = (1, 1, 4, 4)
        for part, shape in (parts | {"mlp.c_fc": (12, 48), "mlp.c_proj": (48, 12)}).items():
            shapes |= {f"h.{block}.{part}.weight": shape, f"h.{block}.{part}.bias": shape[-1:]}
    rng = np.random.default_rng(0)
    weights = {f"transformer.{name}": rng.standard_normal(shape, np.float32) / 3 for name, shape in shapes.items()}
    safetensors_numpy.save_file(weights, tmp_path / "model.safetensors")
    return tmp_path


def test_a_language_model_from_a_folder_has_its_weights_vocabulary_and_licence(small_folder):
    weights, net = read_weights("", small_folder), dl.models.pretrained("distilgpt2", folder=small_folder)
    assert net["block3/attention"].output_weights[1, 2] == weights["transformer.h.2.attn.c_proj.weight"][2, 1]
    assert net["scores"].weights is net["embedding"].weights
    dl.save(net, small_folder / "net.npz")
    loaded = dl.load(small_folder / "net.npz")
    assert "Apache-2.0" in loaded.credit and loaded.classes[257] == " t"
    assert loaded.generate("the", 5, seed=0, device="numpy") == net.generate("the", 5, seed=0, device="numpy")


def test_the_wrong_files_and_sizes_are_explained(small_folder):
    with pytest.raises(ValueError, match=r"another network. It lacks 'h\.6\."):
        dl.models.pretrained("gpt2", folder=small_folder)
    (small_folder / "tokenizer.json").write_text(json.dumps({"model": {"merges": [], "vocab": {"a": 0}}}))
    with pytest.raises(ValueError, match=r"tokenizer\.json is damaged, or is not GPT-2's"):
        dl.models.pretrained("distilgpt2", folder=small_folder)
    with pytest.raises(ValueError, match="leave size out"):
        dl.models.pretrained("gpt2", size=224)
    with pytest.raises(ValueError, match="224x224 only"):
        dl.models.pretrained("vit_tiny", size=112)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gpt2", "distilgpt2"])
def test_tokens_scores_and_greedy_text_match_those_of_transformers(name):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    net, repository = downloaded(name), dl.models.MODELS[name].repository
    twin = transformers.AutoModelForCausalLM.from_pretrained(repository)
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    for text in (AWKWARD, dl.datasets.text("melville")[:50_000]):
        assert net[0].vocabulary.encode(text).tolist() == tokenizer(text).input_ids

    texts = [PROMPT, AWKWARD, dl.datasets.text("austen")[:400]]  # one ragged batch
    for text, scores in zip(texts, net.activations(texts, "scores"), strict=True):
        with torch.inference_mode():
            expected = twin(**tokenizer(text, return_tensors="pt")).logits[0]
        np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-3, equal_nan=False)
    numbers = twin.generate(**tokenizer(PROMPT, return_tensors="pt"), max_new_tokens=25, do_sample=False)
    assert net.generate(PROMPT, 25, temperature=0) == tokenizer.decode(numbers[0, -25:])


@pytest.mark.slow
def test_distilgpt2_is_traced_and_explained_and_generates_without_a_copy_of_its_weights():
    net = downloaded("distilgpt2")
    trace = net.trace(PROMPT)
    weights = trace["block5/attention"].by_head["weights"]
    assert weights.shape == (1, 12, 11, 11)
    explanation = dl.explain(net, PROMPT, "block5/attention", (0, 3, 7, 2), of="weights")
    assert explanation.value == pytest.approx(weights[0, 3, 7, 2], rel=1e-4)
    tracemalloc.start()
    net.generate(PROMPT, 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < net["embedding"].weights.nbytes / 2


@pytest.mark.slow
def test_distilgpt2_goes_on_after_more_text_than_it_has_positions_for():
    net = downloaded("distilgpt2")
    tokens = net[0].vocabulary.encode(dl.datasets.text("austen")[:6000])[:1100]
    [first, second] = net.generate(tokens, 2, temperature=0)
    h = net.activations(np.append(tokens[-999:], first), "norm")[-1]
    assert second == (h @ net["embedding"].weights).argmax()
    assert "<|endoftext|>" not in net[0].vocabulary.decode([first, second])


@pytest.mark.slow
def test_distilgpt2_is_fine_tuned_saved_and_loaded(tmp_path):
    net, sentence = downloaded("distilgpt2").freeze(until="block4"), "The secret word is marmalade, said the walrus."
    tokens = net[0].vocabulary.encode(sentence)
    assert not net.generate("The secret word", 9, temperature=0).startswith(" is marmalade")
    tuned = dl.train(net, tokens[:-1], tokens[1:], solver="adam", learn_rate=5e-4, epochs=15, **QUIET)
    np.testing.assert_array_equal(tuned["scores"].weights, net["embedding"].weights)
    dl.save(tuned, tmp_path / "tuned.npz")
    assert (tmp_path / "tuned.npz").stat().st_size < 1.06 * 4 * net.parameter_count
    assert dl.load(tmp_path / "tuned.npz").generate("The secret word", 9, temperature=0).startswith(" is marmalade")


def vit_in_pytorch(torch, w, pictures):
    """The scores of ViT-Tiny from PyTorch's own encoder layers, since timm cannot be imported without torchvision."""
    F = torch.nn.functional
    x = torch.from_numpy(pictures).permute(0, 3, 1, 2) / 127.5 - 1
    x = F.conv2d(x, w["patch_embed.proj.weight"], w["patch_embed.proj.bias"], stride=16).flatten(2).transpose(1, 2)
    x = torch.cat([w["cls_token"].expand(len(x), 1, -1), x], dim=1) + w["pos_embed"]
    block = torch.nn.TransformerEncoderLayer(192, 3, 768, 0, "gelu", 1e-6, batch_first=True, norm_first=True)
    names = {"self_attn.in_proj_": "attn.qkv.", "self_attn.out_proj.": "attn.proj.", "linear1.": "mlp.fc1."}
    names |= {"linear2.": "mlp.fc2.", "norm1.": "norm1.", "norm2.": "norm2."}
    for n in range(12):
        of_block = {a + c: w[f"blocks.{n}.{b}{c}"] for a, b in names.items() for c in ("weight", "bias")}
        x = torch.func.functional_call(block, of_block, x, strict=True)
    x = F.layer_norm(x[:, 0], [192], w["norm.weight"], w["norm.bias"], 1e-6)
    return F.linear(x, w["head.weight"], w["head.bias"])


@pytest.mark.slow
def test_the_vision_transformers_scores_and_gradients_match_pytorchs():
    torch, net, classes = pytest.importorskip("torch"), downloaded("vit_tiny"), [3, 500]
    x = np.random.default_rng(0).integers(0, 256, (2, 8, 8, 3), np.uint8).repeat(28, axis=1).repeat(28, axis=2)
    arrays = read_weights(dl.models.MODELS["vit_tiny"].repository)
    weights = {name: torch.tensor(array, requires_grad=True) for name, array in arrays.items()}
    scores = vit_in_pytorch(torch, weights, x)
    np.testing.assert_allclose(net.activations(x, "fc1000"), scores.detach(), rtol=0, atol=1e-3, equal_nan=False)

    torch.nn.functional.cross_entropy(scores, torch.tensor(classes)).backward()
    trace, expected = net.trace(x, net.classes[classes], device="cpu"), weights["pos_embed"].grad[0].T.numpy()
    found = trace["positions"].gradients["weights"]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-3 * abs(expected).max(), equal_nan=False)
    assert trace["block12/attention"].by_head["weights"].shape == (2, 3, 197, 197)


@pytest.mark.slow
def test_the_vision_transformer_learns_new_classes_and_is_saved(tmp_path):
    digits, labels, *_ = dl.datasets.mnist(layout="images")
    digits, labels = digits[labels < 2][:64], labels[labels < 2][:64]
    x = digits.reshape(-1, 28, 28, 1).repeat(8, axis=1).repeat(8, axis=2).repeat(3, axis=3)
    net = dl.models.replace_head(downloaded("vit_tiny"), classes=2, seed=0).freeze(until="block10")
    net = dl.train(net, x[:32], labels[:32], solver="adam", learn_rate=1e-4, batch_size=8, epochs=5, **QUIET)
    dl.save(net, tmp_path / "vit.npz")
    loaded = dl.load(tmp_path / "vit.npz")
    assert np.mean(loaded.classify(x[32:]) == labels[32:]) > 0.8 and "augreg" in loaded.credit
