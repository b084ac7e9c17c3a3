"""One rank of a small DDP job with a planted fault on rank 1, for `warpglass record -o FOLDER`. See docs/ranks.md.

Usage: torchrun --nproc-per-node 3 ranks_job.py STORE_FILE sound|slow|heavy|skip|nan|graph|pipeline [TRACE_FOLDER]

With fewer GPUs than ranks, each rank poses as a host of its own, and NCCL goes through the loopback interface.
"""

import contextlib
import datetime
import os
import sys
import time

import torch
import torch.distributed as dist

STEPS = 12
FAULTY_STEP = 7


def join_job(store: str) -> int:
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    if torch.cuda.device_count() < size:
        os.environ.update(NCCL_HOSTID=f"rank{rank}", NCCL_SOCKET_IFNAME="=lo", NCCL_IB_DISABLE="1", NCCL_RAS_ENABLE="0")
    torch.cuda.set_device(rank % torch.cuda.device_count())
    timeout = datetime.timedelta(seconds=float(os.environ.get("JOB_TIMEOUT", "30")))
    dist.init_process_group("nccl", f"file://{store}", timeout, size, rank)
    return rank


def load_batch(is_slow: bool) -> torch.Tensor:
    if is_slow:
        time.sleep(0.15)
    return torch.randn(256, 256, device="cuda")


def train(rank: int, fault: str, after_step: torch.profiler.profile | None) -> None:
    torch.manual_seed(rank)
    layers = [torch.nn.Linear(256, 256), torch.nn.GELU(), torch.nn.Linear(256, 256)]
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers).cuda())
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
    ballast = torch.ones(8192, 8192, device="cuda") if fault == "heavy" else None
    for step in range(1, STEPS + 1):
        is_faulty = rank == 1 and step == FAULTY_STEP
        batch = load_batch(rank == 1 and fault == "slow")
        if ballast is not None and rank == 1:
            for _ in range(3):
                ballast @ ballast
        if is_faulty and fault == "nan":
            batch = torch.sqrt(batch)
        loss = model(batch).square().mean()
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        total = loss.detach().clone()
        while is_faulty and fault == "skip":
            time.sleep(1)
        dist.all_reduce(total)
        total.item()
        if after_step:
            after_step.step()


def replay(rank: int) -> None:
    data = torch.ones(1024, device="cuda")
    dist.all_reduce(data)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        data.mul_(0.25)
        dist.all_reduce(data)
    for _ in range(STEPS):
        time.sleep(0.15 if rank == 1 else 0)
        graph.replay()
        torch.cuda.synchronize()
    dist.all_reduce(data)
    torch.cuda.synchronize()


def pass_along(rank: int) -> None:
    size = dist.get_world_size()
    data = torch.ones(size * 1024, device="cuda")
    for _ in range(STEPS):
        if rank > 0:
            dist.recv(data, rank - 1)
        data.mul_(0.5)
        if rank + 1 < size:
            dist.send(data, rank + 1)
        dist.all_to_all_single(torch.empty_like(data), data)
        dist.all_gather_into_tensor(torch.empty(size * size * 1024, device="cuda"), data)
    torch.cuda.synchronize()


def main() -> None:
    store, fault, *traces = sys.argv[1:]
    rank = join_job(store)
    profiler = None
    if traces:
        profiler = torch.profiler.profile(
            schedule=torch.profiler.schedule(wait=2, warmup=1, active=STEPS - 4, repeat=1),
            on_trace_ready=lambda done: done.export_chrome_trace(f"{traces[0]}/rank{rank}.json.gz"),
        )
    with profiler or contextlib.nullcontext():
        if fault == "graph":
            replay(rank)
        elif fault == "pipeline":
            pass_along(rank)
        else:
            train(rank, fault, profiler)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
