"""Prints how many FLOPs a second this machine trains a base-size transformer layer at."""

import time

_WIDTH, _LENGTH, _SEQUENCES, _SECONDS = 768, 512, 8, 0.5


def training_flops_per_second() -> float:
    import torch

    from longdoc.training.device import best_precision

    device = "cuda" if torch.cuda.is_available() else "cpu"
    half = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(best_precision())
    layer = torch.nn.TransformerEncoderLayer(_WIDTH, 12, 4 * _WIDTH, batch_first=True).to(device)
    states = torch.randn(_SEQUENCES, _LENGTH, _WIDTH, device=device, requires_grad=True)

    def step() -> None:
        with torch.autocast(device, half, enabled=half is not None):
            loss = layer(states).float().square().mean()
        loss.backward()
        loss.item()  # waits for the device

    step()
    started, steps = time.perf_counter(), 0
    while (seconds := time.perf_counter() - started) < _SECONDS:
        step()
        steps += 1
    per_token = 3 * (24 * _WIDTH**2 + 4 * _WIDTH * _LENGTH)
    return steps * _SEQUENCES * _LENGTH * per_token / seconds


if __name__ == "__main__":
    print(training_flops_per_second())
