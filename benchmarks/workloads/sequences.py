"""Recurrent networks through dl.train, and writing text through net.generate.

PyTorch's LSTM is fast only on rectangular batches, so for ragged ones it is tried both packed and as two one-way LSTMs
on padded batches, which gives the same final states. Its batches are sorted by length and made beforehand.
"""

import functools

import numpy as np

import deeplearn as dl
from benchmarks.workload import Trial, Workload
from deeplearn import layers as L

OPTIONS = {"solver": "adam", "clip": 1, "l2": 0, "epsilon": 1e-12, "verbose": False, "seed": 0}


def torch_cell(layer, directions=(0,)):
    """An nn.LSTM or nn.GRU with the weights of some of a layer's directions. Its second bias stays at zero."""
    import torch

    kind = torch.nn.GRU if isinstance(layer, L.GRU) else torch.nn.LSTM
    cell = kind(layer.input_weights.shape[1], layer.units, bidirectional=len(directions) == 2)
    for d, suffix in zip(directions, ("", "_reverse"), strict=False):
        for ours, theirs in (("input_weights", "weight_ih"), ("recurrent_weights", "weight_hh"), ("bias", "bias_ih")):
            part = np.split(getattr(layer, ours), layer.directions)[d]
            getattr(cell, f"{theirs}_l0{suffix}").data = torch.tensor(part)
        getattr(cell, f"bias_hh_l0{suffix}").requires_grad_(False).zero_()
    return cell


def torch_dense(layer):
    import torch

    dense = torch.nn.Linear(*layer.weights.shape[::-1])
    dense.weight.data, dense.bias.data = torch.tensor(layer.weights), torch.tensor(layer.bias)
    return dense


def torch_training(modules, loss_of, batches, rate, epochs):
    """Adam on gradients that are clipped array by array. The answer is the losses of the first five steps."""
    import torch

    parameters = [p for module in modules for p in module.parameters() if p.requires_grad]
    optimiser = torch.optim.Adam(parameters, rate, eps=1e-12, fused=True)

    def run(batches):
        losses = []
        for batch in batches:
            optimiser.zero_grad()
            loss = loss_of(*batch)
            loss.backward()
            gradients = [p.grad for p in parameters]
            torch._foreach_div_(gradients, torch._foreach_clamp_min(torch._foreach_norm(gradients), 1))
            optimiser.step()
            losses.append(loss.item())
        return losses

    return Trial(lambda: run(batches * epochs), lambda: run((batches * 5)[:5]))


def our_training(net, x, y, **options):
    train = functools.partial(dl.train, net, x, y, **OPTIONS | {"device": "cpu"} | options)
    few = min(len(x), 5 * options["batch_size"])
    first = functools.partial(dl.train, net, x[:few], y[:few], **train.keywords | {"shuffle": False, "epochs": 5})
    return Trial(train, lambda: first().history.loss[:5])


def vowels(setting, epochs=20):
    x, y, _, _ = dl.datasets.japanese_vowels()
    order = np.argsort([-len(item) for item in x], kind="stable")
    x, y = [x[n] for n in order], y[order]
    end = [L.FullyConnected(9), L.Softmax(), L.Classification(classes=range(1, 10))]
    net = dl.Network([L.SequenceInput(12), L.BiLSTM(100, output="last"), *end], seed=0)
    if setting is None:
        return our_training(net, x, y, learn_rate=0.001, batch_size=27, epochs=epochs)

    import torch
    from torch.nn.utils import rnn

    groups = list(zip(dl.cut([torch.tensor(item) for item in x], 27), torch.tensor(y - 1).split(27), strict=True))
    dense = torch_dense(net[2])
    if setting == "packed":
        cells, batches = [torch_cell(net[1], (0, 1))], [(labels, rnn.pack_sequence(items)) for items, labels in groups]

        def final_states(packed):
            return list(cells[0](packed)[1][0])
    else:
        cells = [torch_cell(net[1], (d,)) for d in (0, 1)]
        batches = [
            (
                labels,
                (torch.tensor([len(item) - 1 for item in items]), torch.arange(len(items))),
                [rnn.pad_sequence(items), rnn.pad_sequence([item.flip(0) for item in items])],
            )
            for items, labels in groups
        ]

        def final_states(ends, inputs):
            return [cell(padded)[0][ends] for cell, padded in zip(cells, inputs, strict=True)]

    def loss_of(labels, *inputs):
        return torch.nn.functional.cross_entropy(dense(torch.cat(final_states(*inputs), dim=1)), labels)

    return torch_training([*cells, dense], loss_of, batches, 0.001, epochs)


def series(setting, epochs=50):
    values = dl.datasets.el_nino()[:658]
    values = ((values - values.mean()) / values.std())[None, :, None]
    net = dl.Network([L.SequenceInput(1), L.LSTM(200), L.FullyConnected(1), L.Regression()], seed=0)
    if setting is None:
        return our_training(net, values[:, :-1], values[:, 1:], learn_rate=0.005, batch_size=1, epochs=epochs)

    import torch

    cell, dense, values = torch_cell(net[1]), torch_dense(net[2]), torch.tensor(values).transpose(0, 1)

    def loss_of(x, t):
        return torch.nn.functional.mse_loss(dense(cell(x)[0]), t) / 2

    return torch_training([cell, dense], loss_of, [(values[:-1], values[1:])], 0.005, epochs)


def character_model(text):
    letters = dl.Vocabulary(text)
    end = [L.FullyConnected(len(letters)), L.Softmax(), L.Classification(classes=letters.symbols)]
    return letters, dl.Network([L.SequenceInput(letters), L.LSTM(256), *end], seed=0)


def characters(setting, steps=20):
    text = dl.datasets.text("austen")[: steps * 3200 + 1]
    letters, net = character_model(text)
    if setting is None:
        x, y = dl.cut(text[:-1], 100), dl.cut(text[1:], 100)
        return our_training(net, x, y, learn_rate=0.002, batch_size=32, epochs=1)

    import torch

    cell, dense = torch_cell(net[1]), torch_dense(net[2])
    x = torch.tensor(letters.one_hot(text[:-1])).reshape(steps, 32, 100, -1).transpose(1, 2).contiguous()
    y = torch.tensor(letters.encode(text[1:])).long().reshape(steps, 32, 100).transpose(1, 2).flatten(1)

    def loss_of(x, t):
        return torch.nn.functional.cross_entropy(dense(cell(x)[0]).flatten(0, 1), t)

    return torch_training([cell, dense], loss_of, list(zip(x, y, strict=True)), 0.002, 1)


def generation(setting, length=1000):
    """The answer is the most probable continuation."""
    letters, net = character_model(dl.datasets.text("austen"))
    if setting is None:
        generate = functools.partial(net.generate, "I", device="cpu")
        return Trial(lambda: generate(length), lambda: letters.encode(generate(10, temperature=0)))

    import torch

    torch.set_num_threads(1 if "one thread" in setting else torch.get_num_threads())
    whole, dense, one_hot = torch_cell(net[1]), torch_dense(net[2]), torch.eye(len(letters))
    cell = torch.nn.LSTMCell(len(letters), 256)
    cell.load_state_dict({name.removesuffix("_l0"): value for name, value in whole.state_dict().items()})

    @torch.inference_mode()
    def generate(length, choose):
        numbers, state = letters.encode("I").tolist(), None
        for _ in range(length):
            state = cell(one_hot[numbers[-1]], state)
            numbers.append(choose(dense(state[0]).softmax(0)).item())
        return numbers[1:]

    return Trial(lambda: generate(length, lambda p: p.multinomial(1)), lambda: generate(10, torch.argmax))


def workload(name, build, settings, goal):
    peers = {f"PyTorch {setting}": functools.partial(build, setting) for setting in settings}
    return Workload(name, functools.partial(build, None), peers, goal, tolerance=2e-3)


WORKLOADS = [
    workload("sequences: vowels, BiLSTM 100, batch 27, 20 epochs", vowels, ["packed", "padded"], 2),
    workload("sequences: a series of 657 steps, LSTM 200, batch 1, 50 epochs", series, ["oneDNN"], 2),
    workload("sequences: characters, LSTM 256, 20 batches of 32 x 100", characters, ["oneDNN"], 1.3),
    workload("sequences: generating 1,000 characters, LSTM 256", generation, ["LSTMCell", "LSTMCell, one thread"], 1),
]
