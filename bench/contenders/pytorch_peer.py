"""PyTorch: DistributedDataParallel on two processes of one thread, or one process on two threads, eager or compiled."""

import os
import sys

import torch
import torch.distributed as dist
from torch import nn

from protocol import read_dataset, shuffled_batches, timed


def hidden(*widths):
    return [layer for pair in zip(widths, widths[1:]) for layer in (nn.Linear(*pair), nn.ReLU(inplace=True))]


class Recommender(nn.Module):
    def __init__(self, users=6040, items=3706):
        super().__init__()
        self.deep = nn.ModuleList(nn.Embedding(count, 64) for count in (users, items))
        self.product = nn.ModuleList(nn.Embedding(count, 32) for count in (users, items))
        self.tower = nn.Sequential(*hidden(128, 128, 64, 32))
        self.head = nn.Linear(64, 2)

    def forward(self, user, item):
        user, item = user[:, 0], item[:, 0]
        deep = self.tower(torch.cat([self.deep[0](user), self.deep[1](item)], 1))
        return self.head(torch.cat([deep, self.product[0](user) * self.product[1](item)], 1))


def lenet():
    def stage(inputs, filters):
        # Pooling before the ReLU gives the same values for a quarter of the work.
        return [nn.Conv2d(inputs, filters, 5), nn.MaxPool2d(2), nn.ReLU()]

    return nn.Sequential(*stage(1, 20), *stage(20, 50), nn.Flatten(), *hidden(800, 500), nn.Linear(500, 10))


def normalised(inputs, filters, size, stride):
    return [nn.Conv2d(inputs, filters, size, stride, size // 2, bias=False), nn.BatchNorm2d(filters)]


class Block(nn.Module):
    def __init__(self, inputs, filters, stride):
        super().__init__()
        self.residual = nn.Sequential(
            *normalised(inputs, filters, 3, stride), nn.ReLU(inplace=True), *normalised(filters, filters, 3, 1)
        )
        self.shortcut = nn.Sequential(*(normalised(inputs, filters, 1, stride) if stride > 1 else []))

    def forward(self, value):
        return self.residual(value).add_(self.shortcut(value)).relu_()


def resnet():
    blocks = [Block(16, 16, 1), Block(16, 32, 2), Block(32, 64, 2)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)]
    return nn.Sequential(*normalised(3, 16, 3, 1), nn.ReLU(inplace=True), *blocks, *head)


class TextClassifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(10_000, 64)
        self.lstm = nn.LSTM(64, 128)
        self.head = nn.Linear(128, 2)

    def forward(self, tokens):
        _, (state, _) = self.lstm(self.embedding(tokens.T))
        return self.head(state[0])


class EncoderBlock(nn.Module):
    def __init__(self, width=128, heads=4):
        super().__init__()
        self.heads = heads
        self.project = nn.Linear(width, 3 * width)
        self.merge = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(nn.Linear(width, 512), nn.GELU(), nn.Linear(512, width))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.dropout = nn.Dropout(0.1)

    def forward(self, value):
        parts = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in self.project(value).chunk(3, 2))
        mixed = nn.functional.scaled_dot_product_attention(*parts).transpose(1, 2).flatten(2)
        value = self.norms[0](value + self.dropout(self.merge(mixed)))
        return self.norms[1](value + self.dropout(self.feed_forward(value)))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Embedding(8000, 128), EncoderBlock(), EncoderBlock())
        self.head = nn.Linear(128, 2)

    def forward(self, tokens):
        return self.head(self.encoder(tokens).mean(1))


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(73, 301), nn.SELU(), nn.LayerNorm(301))
        self.halves = nn.Linear(301, 2 * 151)
        self.branch = nn.Sequential(nn.Dropout(0.2), nn.Linear(151, 301))
        self.head = nn.Linear(301, 5)

    def forward(self, features):
        trunk = self.trunk(features)
        value, gate = self.halves(trunk).chunk(2, 1)
        return self.head(trunk + self.branch(nn.functional.silu(value) * gate.sigmoid()))


def separable():
    def stage(inputs, filters):
        convolutions = [nn.Conv2d(inputs, inputs, 3, 1, 1, groups=inputs, bias=False), nn.Conv2d(inputs, filters, 1, bias=False)]
        return [*convolutions, nn.BatchNorm2d(filters), nn.ReLU6(inplace=True), nn.AvgPool2d(3, 2)]

    stem = [nn.Conv2d(3, 19, 3, 2), nn.ELU(inplace=True)]
    return nn.Sequential(*stem, *stage(19, 37), *stage(37, 75), nn.Flatten(), nn.Linear(4 * 4 * 75, 7))


class BidirectionalGru(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(5003, 45)
        self.gru = nn.GRU(45, 53, bidirectional=True)
        self.convolution = nn.Conv1d(106, 29, 5)
        self.head = nn.Linear(29, 3)

    def forward(self, tokens):
        states, _ = self.gru(self.embedding(tokens.T))
        return self.head(self.convolution(states.permute(1, 2, 0)).tanh().amax(2))


MODELS = {
    "mlp": lambda: nn.Sequential(*hidden(108, 128, 64), nn.Linear(64, 2)),
    "wide": lambda: nn.Sequential(*hidden(784, 1024, 512), nn.Linear(512, 10)),
    "ncf": Recommender,
    "lenet": lenet,
    "resnet": resnet,
    "lstm": TextClassifier,
    "transformer": Transformer,
    "gated": Gated,
    "separable": separable,
    "bigru": BidirectionalGru,
}


def trainer(name, folder, rank, mode):
    processes = 2 if mode == "ddp" else 1
    torch.set_num_threads(2 // processes)
    torch.set_flush_denormal(True)
    torch.manual_seed(1)
    workload, inputs, labels = read_dataset(folder)
    inputs = [torch.from_numpy(values) for values in inputs]
    labels = torch.from_numpy(labels).long()
    model = MODELS[name]().to(memory_format=torch.channels_last)
    if processes > 1:
        dist.init_process_group("gloo", f"file://{folder}/rendezvous", rank=rank, world_size=processes)
        model = nn.parallel.DistributedDataParallel(
            model, gradient_as_bucket_view=True, static_graph=True, broadcast_buffers=False
        )
    weights = list(model.parameters())
    adamw = workload.get("adamW")
    if adamw:
        optimizer = torch.optim.AdamW(weights, workload["learningRate"], weight_decay=adamw["weightDecay"], fused=True)
    else:
        optimizer = torch.optim.Adam(weights, workload["learningRate"], fused=True)
    batches = shuffled_batches(len(labels), workload["batchSize"])

    def objective(rows):
        batch = [values.index_select(0, rows) for values in inputs]
        batch = [values.permute(0, 3, 1, 2) if values.dim() == 4 else values for values in batch]
        return nn.functional.cross_entropy(model(*batch), labels.index_select(0, rows))

    if mode == "compile":
        # The C++ wrapper calls the kernels without Python between them. The optimizer is one fused kernel already.
        objective = torch.compile(objective, dynamic=False, options={"cpp_wrapper": True})

    def step():
        optimizer.zero_grad()
        loss = objective(torch.from_numpy(next(batches)).chunk(processes)[rank])
        loss.backward()
        if adamw:
            nn.utils.clip_grad_norm_(weights, adamw["clipNorm"], foreach=True)
        optimizer.step()
        return loss.detach()

    return step


def main(name, folder, mode):
    # The second rank waits on a pipe between rounds, so that it takes no time from the other contenders.
    follower = None
    if mode == "ddp":
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        reading, writing = os.pipe()
        if os.fork() == 0:
            os.close(writing)
            step = trainer(name, folder, 1, mode)
            for line in os.fdopen(reading):
                timed(step, int(line))
            os._exit(0)
        follower = os.fdopen(writing, "w")
    step = trainer(name, folder, 0, mode)
    print("{}", flush=True)
    for line in sys.stdin:
        if follower:
            follower.write(line)
            follower.flush()
        print(timed(step, int(line)), flush=True)
    os._exit(0)


main(*sys.argv[1:])
