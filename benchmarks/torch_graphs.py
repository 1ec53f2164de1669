"""PyTorch at its best on a GPU: whole steps as CUDA graphs, on data that is already there. This imports PyTorch."""

import torch

STEPS_IN_A_GRAPH = 10


class Trainer:
    """Moves the model to the GPU. One graph gathers several batches at once, and takes a step on each.

    `setting` may hold "channels-last" and "compiled". `clip` limits each gradient to a length of 1.
    """

    def __init__(self, setting, model, loss_of, optimiser_of, x, y, batch, clip=False):
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False  # true float32, as ours is
        layout = torch.channels_last if "channels-last" in setting and x.ndim == 4 else torch.contiguous_format
        self.model, self.x, self.y = model.cuda(), x.cuda().contiguous(memory_format=layout), y.cuda()
        if layout == torch.channels_last:
            model.to(memory_format=layout)
        self.optimiser, self.batch, self.clip, self.graph = optimiser_of(model), batch, clip, None

        def loss(x, y):
            return loss_of(model(x), y)

        self.loss = torch.compile(loss, dynamic=False) if "compiled" in setting else loss
        self.stream = torch.cuda.Stream()  # gradients must be made on the stream that is captured
        torch.cuda.synchronize()

    def steps(self, rows):
        losses = []
        for x, y in zip(self.x[rows].split(self.batch), self.y[rows].split(self.batch), strict=True):
            self.optimiser.zero_grad()
            loss = self.loss(x, y)
            loss.backward()
            if self.clip:
                gradients = [p.grad for p in self.model.parameters() if p.requires_grad]
                torch._foreach_div_(gradients, torch._foreach_clamp_min(torch._foreach_norm(gradients), 1))
            self.optimiser.step()
            losses.append(loss.detach())
        return losses

    def first_losses(self, count):
        """The losses of steps on the first batches, in order."""
        with torch.cuda.stream(self.stream):
            return [loss.item() for loss in self.steps(torch.arange(count * self.batch, device="cuda"))]

    def train(self, epochs):
        """Shuffled epochs. The samples must fill a whole number of graphs."""
        with torch.cuda.stream(self.stream):
            if self.graph is None:
                self.rows, self.graph = (
                    torch.arange(STEPS_IN_A_GRAPH * self.batch, device="cuda"),
                    torch.cuda.CUDAGraph(),
                )
                self.steps(self.rows)
                with torch.cuda.graph(self.graph, stream=self.stream):
                    self.steps(self.rows)
            for _ in range(epochs):
                for rows in torch.randperm(len(self.x), device="cuda").view(-1, len(self.rows)):
                    self.rows.copy_(rows)
                    self.graph.replay()
        torch.cuda.synchronize()
