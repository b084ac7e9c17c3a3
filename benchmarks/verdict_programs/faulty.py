"""PyTorch programs with one planted fault each, at the line that is marked with its name. Usage: faulty.py NAME"""

import sys

import torch
from small_model import DEVICE, WIDTH, Transformer, as_graph, batch, next_token_loss, noise, train
from torch import Tensor


def forward() -> None:
    """From step 3 on, a variance is taken to be smaller than it is."""

    def penalty(logits: Tensor, step: int) -> Tensor:
        variance = logits.var(-1) - (0.3 if step >= 3 else 0)
        deviation = variance.sqrt()  # FAULT forward
        return 0.01 * deviation.mean()

    train(Transformer(), penalty)


def backward() -> None:
    """The root of 0 is sound, and its gradient is not."""

    def penalty(logits: Tensor, step: int) -> Tensor:
        target = logits.detach() if step == 3 else logits.detach() + 1
        squares = (logits - target).pow(2).sum(-1)
        distance = squares.sqrt()  # FAULT backward
        return 0.01 * distance.mean()

    train(Transformer(), penalty)


def optimiser() -> None:
    """With no epsilon, Adam divides 0 by 0 for each word that was in no batch."""
    model = Transformer()
    adam = torch.optim.Adam(model.parameters(), eps=0)
    for _ in range(3):
        tokens = batch()
        loss = next_token_loss(model(tokens), tokens)
        adam.zero_grad()
        loss.backward()
        adam.step()  # FAULT optimiser
        print(loss.item())


def cublas() -> None:
    """The product passes 65,504 in the last turn alone."""
    torch.manual_seed(1)
    x, weight = noise(128, 256).abs().half(), noise(256, 128).abs().half()
    for scale in (1, 4, 16, 400):
        scaled = x * scale
        product = scaled @ weight  # FAULT cublas
        print(product.float().softmax(-1).sum().item())


def inductor() -> None:
    @torch.compile
    def features(x: Tensor, weight: Tensor, shift: Tensor) -> Tensor:
        hidden = x @ weight
        roots = torch.sqrt(hidden * hidden + shift)  # FAULT inductor
        return (roots @ weight).tanh()

    torch.manual_seed(1)
    x, weight = noise(32, WIDTH), noise(WIDTH, WIDTH)
    for shift in (1.0, 1.0, 1.0, -0.5):
        print(features(x, weight, torch.tensor(shift).to(DEVICE)).sum().item())


def graph() -> None:
    """What is left turns negative in the 500th replay."""
    torch.manual_seed(1)
    x, weight = noise(8, WIDTH), noise(WIDTH, WIDTH) / 8
    left = torch.full((WIDTH,), 500.5, device=DEVICE)

    def step() -> None:
        left.sub_(1)
        gain = left.sqrt()  # FAULT graph
        x.copy_((x @ weight * gain).tanh())

    replay = as_graph(step)
    for _ in range(510):
        replay()
    print(x.sum().item())


def stale_cache() -> None:
    """A warm-up batch of zeros leaves NaN in a block of the cache. Decoding masks the block, but 0 times NaN is NaN."""
    torch.manual_seed(1)
    blocks = 16
    keys, values = torch.zeros(2, blocks, WIDTH, device=DEVICE)
    to_key, to_value = noise(WIDTH, WIDTH) / 8, noise(WIDTH, WIDTH) / 8
    places = torch.arange(blocks, device=DEVICE)

    def store(x: Tensor, block: int) -> None:
        unit = x / x.norm(dim=-1, keepdim=True)  # FAULT stale_cache
        keys.index_copy_(0, places[block : block + 1], unit @ to_key)
        values.index_copy_(0, places[block : block + 1], unit @ to_value)  # WRITER stale_cache

    store(torch.zeros(1, WIDTH, device=DEVICE), 11)
    for token in range(14):
        x = noise(1, WIDTH)
        store(x, token % 8)
        # The table of blocks is padded to a multiple of 8, and only the later tokens' reaches block 11.
        length = 8 if token < 8 else 16
        scores = (x @ keys[:length].T).masked_fill(places[:length] > min(token, 7), -torch.inf)
        mixed = scores.softmax(-1) @ values[:length]  # READER stale_cache
        print(mixed.sum().item())


def behind_padding() -> None:
    """The last row is padding, whose NaNs are masked out. In the last turn another row's root is NaN too."""
    torch.manual_seed(1)
    lengths = torch.tensor([[5.0], [3.0], [2.0], [0.0]]).to(DEVICE)
    for shift in (0, 0, -1):
        means = (noise(4, WIDTH).abs() * lengths) / lengths
        shifted = means + shift
        roots = shifted.sqrt()  # FAULT behind_padding
        print(torch.where(lengths > 0, roots, 0).sum().item())


def fused_padding() -> None:
    """The same, where one fused kernel takes the roots and masks the padding out."""

    @torch.compile
    def masked_roots(means: Tensor, lengths: Tensor, shift: Tensor) -> Tensor:
        return torch.where(lengths > 0, torch.sqrt(means + shift), 0)  # FAULT fused_padding

    torch.manual_seed(1)
    lengths = torch.tensor([[5.0], [3.0], [2.0], [0.0]]).to(DEVICE)
    for shift in (0.0, 0.0, -0.1):
        means = (noise(4, WIDTH).abs() * lengths) / lengths
        print(masked_roots(means, lengths, torch.tensor(shift).to(DEVICE)).sum().item())


def through_integers() -> None:
    """The roots lose their last bits as integers, and are then floats again."""
    torch.manual_seed(1)
    roots = noise(8, WIDTH).sqrt()  # FAULT through_integers
    coarse = (roots.view(torch.int32) & -256).view(torch.float32)
    print((coarse * 2).sum().item())


def unscaled() -> None:
    """The gradients overflow in fp16. The program notes that, and updates the weights all the same."""
    model = Transformer()
    sgd = torch.optim.SGD(model.parameters(), lr=1e-9)
    for scale in (1, 1, 2.0**30, 1):
        tokens = batch()
        with torch.autocast(DEVICE, torch.float16):
            logits = model(tokens)
        loss = logits.float().sum() * scale  # FAULT unscaled
        sgd.zero_grad()
        loss.backward()
        print(all(parameter.grad.isfinite().all() for parameter in model.parameters()))
        sgd.step()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
