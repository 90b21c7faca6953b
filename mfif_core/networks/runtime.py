"""Run a network as a function of NumPy arrays, in ONNX Runtime or in torch.

Both libraries are imported on first use: the plain install has no torch.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from mfif_core.networks import WEIGHTS_DIRECTORY

if TYPE_CHECKING:
    from torch import nn

#: Takes a network's inputs as positional arrays, and returns its outputs in order.
InferenceFunction = Callable[..., Sequence[NDArray]]

#: torch's precision settings are global, so only one block at a time may change them.
_PRECISION_LOCK = threading.RLock()
_has_retaining_allocator = threading.Event()


def disable_memory_arenas() -> None:
    """Make the sessions that are loaded from now on allocate with `malloc`.

    Call this if `malloc` retains freed memory. Each session's own arena would then avoid no page
    fault, and together the arenas raise the peak memory by a quarter.
    """
    _has_retaining_allocator.set()


@cache
def load_onnx_model(file_name: str, thread_count: int) -> InferenceFunction:
    """Load a shipped ONNX model on the CPU. The session is cached for the life of the process.

    Args:
        file_name: A file in `WEIGHTS_DIRECTORY`.
        thread_count: The number of threads that one operator may use.

    Returns:
        A function that runs the model.
    """
    import onnxruntime

    # ONNX Runtime may have been imported before the variable was set.
    if os.environ.get("ORT_DISABLE_TELEMETRY") == "1":
        onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.add_session_config_entry("session.force_spinning_stop", "1")  # no busy wait after a run
    options.enable_mem_pattern = False  # it saves 7 % of the time, and costs 25 % more memory
    options.enable_mem_reuse = False  # it retains a buffer until a later tensor has the same shape
    options.enable_cpu_mem_arena = not _has_retaining_allocator.is_set()
    model = (WEIGHTS_DIRECTORY / file_name).read_bytes()  # a path would have to be valid UTF-8
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    input_names = [node.name for node in session.get_inputs()]

    def run_session(*arrays: NDArray) -> Sequence[NDArray]:
        return session.run(None, dict(zip(input_names, arrays, strict=True)))

    return run_session


def wrap_torch_module(module: nn.Module) -> InferenceFunction:
    """Adapt a torch module to NumPy inputs and outputs.

    Args:
        module: A network that returns a sequence of tensors and requires no gradients.

    Returns:
        A function that runs `module` on the device of its parameters.
    """
    import torch

    device = next(module.parameters()).device

    def run_module(*arrays: NDArray) -> Sequence[NDArray]:
        tensors = (torch.from_numpy(array).to(device) for array in arrays)
        return [output.cpu().numpy() for output in module(*tensors)]

    def run_on_gpu_thread(*arrays: NDArray) -> Sequence[NDArray]:
        return _get_gpu_executor().submit(run_module, *arrays).result()

    return run_module if device.type == "cpu" else run_on_gpu_thread


@cache
def _get_gpu_executor() -> ThreadPoolExecutor:
    """Return the one thread that calls CUDA: torch caches cuDNN's plans for each thread."""
    return ThreadPoolExecutor(1)


@contextmanager
def use_full_precision(device: str) -> Iterator[None]:
    """Make a GPU compute in float32 until the block ends, as a CPU does.

    By default torch rounds a convolution's inputs to TF32, which has a 10-bit mantissa. That
    changes DTMNet's probabilities by up to 0.23, and in float32 they differ by 3e-5.

    Args:
        device: "cpu", for which nothing is changed or imported, or a CUDA device.

    Yields:
        Nothing.
    """
    if device == "cpu":
        yield
        return
    import torch

    cudnn: Any = torch.backends.cudnn  # its `conv` is missing from the type stubs
    backends = (cudnn.conv, torch.backends.cuda.matmul)
    with _PRECISION_LOCK:
        previous_precisions = [backend.fp32_precision for backend in backends]
        for backend in backends:
            backend.fp32_precision = "ieee"
        try:
            yield
        finally:
            for backend, precision in zip(backends, previous_precisions, strict=True):
                backend.fp32_precision = precision
