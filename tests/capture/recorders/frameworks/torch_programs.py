"""PyTorch programs for the CPU. Comments in square brackets mark the lines that the tests expect."""

import gc
import os
import sys
import threading
from typing import Any

import torch
from stand_in import launch_in, recorder, run
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint


class Mlp(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gate_proj = nn.Linear(8, 16, bias=False)
        self.down_proj = nn.Linear(16, 8, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.gate_proj(x)  # [gate]
        with torch.profiler.record_function("activation"):
            hidden = torch.tanh(hidden).exp()  # [tanh]
        result: Tensor = self.down_proj(hidden)  # [down]
        return result


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mlp = Mlp()

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.mlp(x)
        return result


class Stack(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer() for _ in range(2))
        self.checkpoints = False

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = checkpoint(layer, x, use_reentrant=False) if self.checkpoints else layer(x)
        return x


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = Stack()

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.model(x)
        return result


def train(steps: int) -> float:
    torch.manual_seed(1)
    network = Network()
    optimiser = torch.optim.SGD(network.parameters(), lr=0.1)
    for _ in range(steps):
        loss = network(torch.ones(4, 8)).sum()
        loss.backward()
        optimiser.step()  # [step]
    return float(loss.detach())


def training() -> None:
    expected = train(3)
    recorder.start()
    launch_in("aten::mm", "aten::tanh", "aten::tanh_backward", "aten::add_")
    assert train(3) == expected


def long_job() -> None:
    """Both layers launch the same kernel, on as many rows as the iteration's number."""
    recorder.start()
    network, is_training = Network(), sys.argv[2] == "training"
    for module in network.modules():
        if isinstance(module, Mlp):
            module.register_forward_hook(lambda _module, _inputs, output: Doubled.apply(output))
    optimiser = torch.optim.SGD(network.parameters(), lr=0.1)
    for iteration in range(1, 9):
        loss = network(torch.ones(iteration, 8)).sum()
        if is_training:
            loss.backward()
            optimiser.step()


def inputs() -> None:
    recorder.start()
    launch_in("aten::addmm", "aten::cat", "aten::convolution", "aten::mul", "aten::sum", "aten::eq")
    matrix = torch.ones(4, 4)
    with torch.profiler.profile(record_shapes=True) as profile:
        torch.addmm(torch.ones(4), matrix, torch.ones(4, 4), alpha=2.0)
        torch.cat([matrix, torch.ones(2, 4)])
        torch.conv2d(torch.ones(1, 2, 5, 5), torch.ones(3, 2, 3, 3))
        torch.ones(1, 2, 3, 1, 2, 3, 2, dtype=torch.bfloat16) * torch.ones((), dtype=torch.float16)
        torch.ones(2, 3, dtype=torch.int64).sum(1, keepdim=True)
        torch.eq(torch.ones(0, dtype=torch.uint8), torch.ones(1, dtype=torch.bool))
    profile.export_chrome_trace(sys.argv[2])


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        recorder.launch(b"own_forward")  # [own forward]
        return x * 2

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        recorder.launch(b"own_backward")  # [own backward]
        return gradients[0] * 2


class Doubler(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = Doubled.apply(x)
        return result


def own_function() -> None:
    recorder.start()
    loss = nn.Sequential(nn.Identity(), Doubler())(torch.ones(2, requires_grad=True)).sum()
    # On a GPU, the backward pass has a thread of its own.
    thread = threading.Thread(target=loss.backward)
    thread.start()
    thread.join()


def checkpoints() -> None:
    recorder.start()
    launch_in("aten::tanh")
    network = Network()
    network.model.checkpoints = True
    # A direct call leaves the root without a call of its own.
    network.forward(torch.ones(4, 8)).sum().backward()


class Holder(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = next(self.children())(x)
        return result


def reused_addresses() -> None:
    recorder.start()
    launch_in("aten::tanh")
    for number in range(10):
        holder = Holder()
        holder.add_module(f"child_{number}", nn.Tanh())
        holder(torch.ones(1))
        del holder
        gc.collect()


def overlapping_ranges() -> None:
    recorder.start()
    first, second = torch.profiler.record_function("first"), torch.profiler.record_function("second")
    first.__enter__()
    second.__enter__()
    recorder.launch(b"both")
    first.__exit__(None, None, None)
    recorder.launch(b"second")
    thread = threading.Thread(target=second.__exit__, args=(None, None, None))
    thread.start()
    thread.join()
    recorder.launch(b"none")


def awkward() -> None:
    """Tensors with no plain shape, errors, forks, and threads that are in operators at the end."""
    recorder.start()
    launch_in("aten::mul", "aten::mm")
    torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]) * 2
    torch.ones(2, 2).to_sparse() * 2
    torch.compile(lambda x: x * 2, backend="aot_eager", dynamic=True)(torch.ones(3, 4))
    try:
        torch.mm(torch.ones(2, 3), torch.ones(2, 3))
    except RuntimeError:
        recorder.launch(b"after_error")

    def work(turns: int) -> None:
        for _ in range(turns):
            Network()(torch.ones(4, 8)).sum().backward()

    threads = [threading.Thread(target=work, args=(20,)) for _ in range(3)]
    for thread in threads:
        thread.start()
    for _ in range(5):
        if (child := os.fork()) == 0:
            nn.Tanh()(torch.ones(1))
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    for thread in threads:
        thread.join()


def launch_from_generated_code() -> None:
    """Inductor's C++ kernels stand for Triton's."""
    from torch._inductor.codecache import PyCodeCache

    def launcher(kernel: Any) -> Any:
        return lambda *arguments: (recorder.launch(b"fused"), kernel(*arguments))[1]

    for module in PyCodeCache.modules:
        for name, kernel in list(vars(module).items()):
            if name.startswith("cpp_fused"):
                setattr(module, name, launcher(kernel))


def compiled() -> None:
    network = torch.compile(nn.Sequential(Mlp()))
    network(torch.ones(4, 8)).sum().backward()
    launch_from_generated_code()
    recorder.start()
    launch_in("aten::mm")
    with torch.compiler.set_stance("fail_on_recompile"):
        network(torch.ones(4, 8)).sum().backward()


def generated_for_triton() -> None:
    """Code as Inductor writes it for a GPU."""
    from torch._inductor.codecache import PyCodeCache

    text = """from stand_in import recorder
class triton_poi_fused_0: run = recorder.launch
triton_poi_fused_1, get_raw_stream = triton_poi_fused_0, int
def call():
    # Topologically Sorted Source Nodes: [add, rsqrt], Original ATen: [aten.add, aten.rsqrt]
    stream0 = get_raw_stream(0)
    triton_poi_fused_0.run(b"triton", stream0)
    triton_poi_fused_1.run(b"triton", stream0)
"""
    traceback = """  File "model.py", line 41, in forward
    return norm(x)
  File "/a b/norm.py", line 7, in norm
    return (x + 1).rsqrt()
"""
    recorder.start()
    PyCodeCache.load_by_key_path(*PyCodeCache.write(text), linemap=[(5, traceback), (8, "")]).call()


def early_ranges() -> None:
    closed = torch.profiler.record_function("closed")
    with closed:
        pass

    @torch.profiler.record_function("decorated")
    def set_up() -> None:
        recorder.start()
        recorder.launch(b"first")

    with torch.profiler.record_function("outer"):
        with torch.profiler.record_function("inner"):
            set_up()
            recorder.launch(b"second")
        recorder.launch(b"third")
    recorder.launch(b"fourth")


def expanded() -> None:
    recorder.start()
    launch_in("aten::mul")
    torch.ones(4, 8) * torch.ones(8).expand(4, 8)
    torch.ones(2, 1, 1, 1, 1, 3).expand(2, 5, 1, 1, 1, 3) * torch.ones(3)


run(globals())
