"""PyTorch programs that have no fault, though most hold NaN or infinities somewhere. Usage: sound.py NAME"""

import math
import sys
from collections.abc import Callable

import torch
from small_model import (
    BATCH,
    DEVICE,
    HEADS,
    TOKENS,
    WIDTH,
    Transformer,
    as_graph,
    batch,
    next_token_loss,
    noise,
    train,
)
from torch import Tensor, nn
from torch.nn import functional


def show(result: Tensor) -> None:
    total = result.float().sum().item()
    assert abs(total) < torch.inf
    print(total)


def scaler() -> None:
    """The scale starts too high, so the first steps' gradients overflow and are skipped."""
    model = Transformer()
    optimiser = torch.optim.AdamW(model.parameters())
    loss_scaler = torch.amp.GradScaler(DEVICE, init_scale=2.0**26, backoff_factor=1 / 8)
    for _ in range(8):
        tokens = batch()
        with torch.autocast(DEVICE, torch.float16):
            loss = next_token_loss(model(tokens), tokens)
        optimiser.zero_grad()
        loss_scaler.scale(loss).backward()
        loss_scaler.unscale_(optimiser)
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        loss_scaler.step(optimiser)
        loss_scaler.update()
        show(loss)
    assert loss_scaler.get_scale() < 2**26


def scale_by_hand(has_overflowed: Callable[[list[Tensor]], bool]) -> None:
    model = Transformer()
    optimiser = torch.optim.AdamW(model.parameters())
    scale = 2.0**26
    for _ in range(8):
        tokens = batch()
        with torch.autocast(DEVICE, torch.float16):
            loss = next_token_loss(model(tokens), tokens)
        optimiser.zero_grad()
        (loss * scale).backward()
        gradients = [parameter.grad.div_(scale) for parameter in model.parameters()]
        if has_overflowed(gradients):
            scale /= 8
        else:
            optimiser.step()
        show(loss)
    assert scale < 2**26


def testing_scaler() -> None:
    scale_by_hand(lambda gradients: not all(gradient.isfinite().all() for gradient in gradients))


def summing_scaler() -> None:
    """The host looks at each gradient's sum."""
    scale_by_hand(lambda gradients: not all(math.isfinite(gradient.sum().item()) for gradient in gradients))


def masked_attention() -> None:
    """Masks from a constant, from log(0), and from the lowest fp32 narrowed to fp16."""
    query, key, value = (noise(BATCH, HEADS, TOKENS, 32).half().requires_grad_() for _ in range(3))
    keep = torch.ones(TOKENS, TOKENS, device=DEVICE).tril()
    masks = [
        torch.full((TOKENS, TOKENS), -torch.inf, device=DEVICE).triu(1).half(),
        keep.log().half(),
        ((1 - keep) * torch.finfo(torch.float32).min).half(),
    ]
    for mask in masks:
        by_hand = (query @ key.mT / 6 + mask).softmax(-1) @ value
        fused = functional.scaled_dot_product_attention(query, key, value, mask)
        (by_hand + fused).sum().backward()
        show(query.grad)


def padding() -> None:
    """Rows of padding are masked whole, so their softmax and their mean are NaN until they are replaced."""
    x = noise(4, TOKENS, WIDTH)
    lengths = torch.tensor([TOKENS, 20, 7, 0]).to(DEVICE)
    is_token = torch.arange(TOKENS, device=DEVICE) < lengths[:, None]
    for _ in range(3):
        scores = (x @ x.mT / 8).masked_fill(~(is_token[:, None] & is_token[..., None]), -torch.inf)
        x = (scores.softmax(-1) @ x).masked_fill(~is_token[..., None], 0)
        mean = x.sum(1) / lengths[:, None]
        show(torch.where(lengths[:, None] > 0, mean, 0))


def sorting() -> None:
    """Sampling from the likeliest words, and each point's nearest other point."""
    for _ in range(3):
        logits = noise(4, 5000)
        logits = logits.masked_fill(logits < logits.topk(50).values[:, -1:], -torch.inf)
        ranked, words = logits.sort(descending=True)
        ranked[ranked.softmax(-1).cumsum(-1) > 0.9] = -torch.inf
        show(words.gather(-1, torch.multinomial(ranked.softmax(-1), 1)))
        points = noise(100, 3)
        distances = torch.cdist(points, points).fill_diagonal_(torch.inf)
        show(distances.sort().values[:, :3])
        show(distances.argmin(-1))


def dropout() -> None:
    train(Transformer(dropout=0.2))


def fp8() -> None:
    def quantised(x: Tensor) -> tuple[Tensor, Tensor]:
        scale = x.abs().max() / torch.finfo(torch.float8_e4m3fn).max
        return (x / scale).to(torch.float8_e4m3fn), scale

    x, weight = noise(64, 128), noise(128, 128)
    for _ in range(3):
        (codes, scale), (weight_codes, weight_scale) = quantised(x), quantised(weight)
        x = torch._scaled_mm(codes, weight_codes.T, scale, weight_scale, out_dtype=torch.bfloat16).float().tanh()
        show(x.to(torch.float8_e5m2))


def scratch() -> None:
    """torch.empty gets memory that a poison or the integer -1 was left in, and only a part of it is ever used."""
    for leftover in (torch.nan, -1):
        torch.full((64, WIDTH), leftover, dtype=torch.float32 if leftover != -1 else torch.int32, device=DEVICE)
        room = torch.empty(64, WIDTH, device=DEVICE)
        for row in range(4):
            room.index_copy_(0, torch.tensor([row]).to(DEVICE), noise(1, WIDTH))
            show(room[: row + 1].tanh())
        room[:, :8] = noise(64, 8)
        show(room[:, :8] * 2)
        del room


def compiled() -> None:
    @torch.compile
    def attend(x: Tensor, keep: Tensor) -> Tensor:
        mixed = (x @ x.mT / 8 + keep.log()).softmax(-1) @ x
        return torch.where(mixed > 0, mixed.sqrt(), 0)

    keep = torch.ones(TOKENS, TOKENS, device=DEVICE).tril()
    for _ in range(3):
        show(attend(noise(BATCH, TOKENS, WIDTH), keep))


def decoding_graph() -> None:
    """Each replay writes a row of a cache, and attends to the rows so far."""
    cache, x = torch.zeros(64, WIDTH, device=DEVICE), noise(1, WIDTH)
    weight = noise(WIDTH, WIDTH) / 8
    places, place = torch.arange(64, device=DEVICE), torch.zeros(1, dtype=torch.int64, device=DEVICE)

    def step() -> None:
        cache.index_copy_(0, place, x @ weight)
        scores = (x @ cache.T).masked_fill(places > place, -torch.inf)
        x.copy_((scores.softmax(-1) @ cache).tanh())
        place.add_(1)

    replay = as_graph(step)
    for _ in range(40):
        replay()
    show(x)


def convolutions() -> None:
    """cuDNN's workspaces, a pool's padding, and a fused optimiser."""
    layers = [nn.Conv2d(8, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(3, 2, 1), nn.Conv2d(16, 8, 3)]
    model = nn.Sequential(*layers).to(DEVICE, torch.bfloat16, memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    for _ in range(3):
        images = functional.pad(noise(4, 8, 16, 16).bfloat16(), (1, 1, 1, 1), value=-torch.inf)
        loss = model(functional.max_pool2d(images, 3, 1)).float().square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        show(loss)


def bit_views() -> None:
    """Padding's NaNs travel as integers, and are masked out once they are floats again."""
    torch.manual_seed(1)
    lengths = torch.tensor([[5.0], [3.0], [0.0]]).to(DEVICE)
    means = (noise(3, WIDTH) * lengths) / lengths
    coarse = (means.view(torch.int32) & -256).view(torch.float32)
    print(torch.where(lengths > 0, coarse, 0).sum().item())


if __name__ == "__main__":
    torch.manual_seed(1)
    globals()[sys.argv[1]]()
