"""One training step of a small transformer under `torch.compile`, held to the same step on the CPU."""

import copy

import torch
from torch import nn

WORDS, WIDTH = 96, 64


def step(model: nn.Module, tokens: torch.Tensor, is_compiled: bool) -> torch.Tensor:
    def loss_of(tokens: torch.Tensor) -> torch.Tensor:
        scores = model(tokens[:, :-1])
        return nn.functional.cross_entropy(scores.flatten(0, 1), tokens[:, 1:].flatten())

    optimiser = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    loss = (torch.compile(loss_of) if is_compiled else loss_of)(tokens)
    loss.backward()
    (torch.compile(optimiser.step) if is_compiled else optimiser.step)()
    return torch.cat([loss[None], *(it.flatten() for it in model.parameters())]).detach().cpu()


torch.manual_seed(0)
layer = nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, 0.0, "gelu", batch_first=True)
on_host = nn.Sequential(nn.Embedding(WORDS, WIDTH), layer, nn.Linear(WIDTH, WORDS))
on_device, batch = copy.deepcopy(on_host).cuda(), torch.randint(WORDS, (4, 33))
torch.testing.assert_close(step(on_device, batch.cuda(), True), step(on_host, batch, False))
print("the loss and the new weights are the CPU's")
