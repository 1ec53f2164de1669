"""With equal weights: outputs, gradients and five AdamW steps. PyTorch reads each sequence alone, without padding."""

import numpy as np
import pytest

import deeplearn as dl
from tests.network.small_transformers import HEADS, KINDS, example

torch = pytest.importorskip("torch")
F = torch.nn.functional


def norm(x, p, name, epsilon=1e-5):
    return F.layer_norm(x, x.shape[-1:], p[f"{name}/scale"], p[f"{name}/offset"], epsilon)


def dense(x, p, name):
    return F.linear(x, p[f"{name}/weights"], p[f"{name}/bias"])


def attention(x, source, p, name, causal=False):
    """PyTorch's own multi-head attention. It returns the output, and the weights of each head."""
    stems = ["qkv"] if source is x else ["query", "key_value"]
    q, k, v = [part for stem in stems for part in p[f"{name}/{stem}_weights"].split(x.shape[-1])]
    return F.multi_head_attention_forward(
        *(x, source, source, x.shape[-1], HEADS, None, torch.cat([p[f"{name}/{stem}_bias"] for stem in stems])),
        *(None, None, False, 0.0, p[f"{name}/output_weights"], p[f"{name}/output_bias"]),
        attn_mask=torch.ones(len(x), len(x), dtype=torch.bool).triu(1) if causal else None,
        use_separate_proj_weight=True,
        q_proj_weight=q,
        k_proj_weight=k,
        v_proj_weight=v,
        average_attn_weights=False,
    )


def block(x, p, name, weights, causal=False, source=None, gelu="tanh", epsilon=1e-5):
    normal = norm(x, p, f"{name}/norm1", epsilon)
    attended, weights[f"{name}/attention"] = attention(normal, normal, p, f"{name}/attention", causal)
    x = x + attended
    if source is not None:
        cross = f"{name}/cross_attention"
        attended, weights[cross] = attention(norm(x, p, f"{name}/cross_norm"), source, p, cross)
        x = x + attended
    hidden = F.gelu(dense(norm(x, p, f"{name}/norm2", epsilon), p, f"{name}/fc1"), approximate=gelu)
    return x + dense(hidden, p, f"{name}/fc2")


def embedded(symbols, p):
    return p["embedding/weights"].T[symbols[:, 0]] + p["positions/weights"].T[: len(symbols)]


def gpt(p, weights, symbols):
    x = block(embedded(symbols, p), p, "first", weights, causal=True)
    x = norm(block(x, p, "second", weights, causal=True), p, "norm")
    return dense(x, p, "head") if "head/weights" in p else x @ p["embedding/weights"]


def vit(p, weights, image):
    maps = F.conv2d(image.permute(2, 0, 1), p["patches/weights"].permute(3, 2, 0, 1), p["patches/bias"], stride=2)
    x, has_token = maps.flatten(1).T, "tokens/token" in p
    x = (torch.cat([p["tokens/token"][None], x]) if has_token else x) + p["positions/weights"].T
    x = norm(block(x, p, "block", weights, gelu="none" if has_token else "tanh", epsilon=1e-6), p, "norm")
    return dense(x[:1] if has_token else x.mean(0, keepdim=True), p, "head")


def translator(p, weights, source, target):
    x = p["source_embedding/weights"].T[source[:, 0]]
    steps, pairs = torch.arange(len(x), dtype=x.dtype), torch.arange(0, x.shape[1], 2, dtype=x.dtype)
    angles = torch.outer(steps, 10_000 ** (-pairs / x.shape[1]))
    encoded = block(x + torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1), p, "encoder", weights)
    return dense(block(embedded(target, p), p, "decoder", weights, causal=True, source=encoded), p, "head")


def parameters(net):
    return {f"{path}/{name}": getattr(layer, name) for path, layer, name in net.graph.learnt()}


def run(kind, p, x, targets):
    """Return the scores of all steps of all samples, the loss, and each sample's attention weights."""
    forward = gpt if "gpt" in kind else vit if "vit" in kind else translator
    samples = list(zip(*(x if isinstance(x, tuple) else [x]), strict=True))
    weights = [{} for _ in samples]
    scores = torch.cat([forward(p, w, *map(torch.tensor, s)) for w, s in zip(weights, samples, strict=True)])
    return scores, F.cross_entropy(scores, torch.tensor(np.hstack(targets))), weights


@pytest.mark.parametrize("kind", KINDS)
def test_outputs_attention_weights_and_gradients(kind, device):
    net, x, targets = example(kind)
    p = {name: torch.tensor(array, requires_grad=True) for name, array in parameters(net).items()}
    scores, loss, weights = run(kind, p, x, targets)
    loss.backward()

    np.testing.assert_allclose(np.vstack(net.predict(x, device=device)), scores.softmax(1).detach(), atol=1e-12)
    trace = net.trace(x, targets, device=device)
    assert trace.loss == pytest.approx(loss.item(), rel=1e-12)
    for n, by_layer in enumerate(weights):
        for path, theirs in by_layer.items():
            _, queries, keys = theirs.shape
            ours = trace[path].by_head["weights"][n, :, :queries]
            np.testing.assert_allclose(ours[..., :keys], theirs.detach(), atol=1e-12)
            assert not ours[..., keys:].any()
    for key, tensor in p.items():
        path, _, name = key.rpartition("/")
        np.testing.assert_allclose(trace.gradients[path][name], tensor.grad, atol=1e-12, err_msg=key)


@pytest.mark.parametrize("kind", KINDS)
def test_five_adamw_steps_which_decay_only_the_matrices(kind, device):
    net, x, targets = example(kind)
    p = {name: torch.tensor(array, requires_grad=True) for name, array in parameters(net).items()}
    groups = [
        {"params": [tensor for tensor in p.values() if tensor.ndim > 1], "weight_decay": 0.1},
        {"params": [tensor for tensor in p.values() if tensor.ndim == 1], "weight_decay": 0},
    ]
    optimizer, losses = torch.optim.AdamW(groups, lr=0.01), []
    for _ in range(5):
        optimizer.zero_grad()
        _, loss, _ = run(kind, p, x, targets)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())

    options = {"learn_rate": 0.01, "weight_decay": 0.1, "epochs": 5, "batch_size": 4, "verbose": False}
    net = dl.train(net, x, targets, solver="adamw", device=device, **options)
    np.testing.assert_allclose(net.history.loss, losses, rtol=1e-9)
    for name, array in parameters(net).items():
        np.testing.assert_allclose(array, p[name].detach(), atol=1e-9, err_msg=name)
