"""A stand-in for a CUDA device. Tensors compute on the CPU, but they must keep a GPU's rules.

It sees where each tensor lies, the types that CUDA kernels accept, and each wait for the device. It records and replays
CUDA graphs. It knows nothing of real kernels, compiled code, the order of work between streams, memory or speed.
"""

import threading
import weakref
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import pairwise
from types import SimpleNamespace

import ctranslate2
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map

from f5bench.core import devices
from f5bench.model import compiling, solvers

CUDA = torch.device("cuda:0")
HALVES = (torch.float16, torch.bfloat16)
PROPERTIES = {"device": CUDA, "is_cuda": True, "is_cpu": False}
# The host needs a value from the device, or the size of the result depends on one.
WAITING = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "equal", "allclose", "istft"}
WAITING |= {"nonzero", "unique", "masked_select", "bincount"}
PRODUCTS = {"linear", "conv2d", "scaled_dot_product_attention"}
INDEXING = {"__getitem__", "__setitem__"}
# These read only the shape or type of their other argument.
PLACELESS = {"view_as", "expand_as", "_has_compatible_shallow_copy_type"}


class DeviceFault(RuntimeError):
    pass


def tensors(*values):
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, tuple | list | dict):
            found += tensors(*(value.values() if isinstance(value, dict) else value))
    return found


def is_cuda_name(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


def packed_attention(query, key, value, query_bounds, key_bounds, most_queries, most_keys):
    """What FlashAttention computes for sequences that lie end to end."""
    assert query_bounds.dtype == key_bounds.dtype == torch.int32
    assert all(part.ndim == 3 and part.stride(-1) == 1 for part in (query, key, value))
    assert 0 < query_bounds.diff().min() <= query_bounds.diff().max() <= most_queries
    assert key_bounds.diff().max() <= most_keys
    output = torch.full_like(query, torch.nan)
    for asked, known in zip(pairwise(query_bounds.tolist()), pairwise(key_bounds.tolist()), strict=True):
        parts = query[slice(*asked)], key[slice(*known)], value[slice(*known)]
        heads = F.scaled_dot_product_attention(*(part.transpose(0, 1).float() for part in parts))
        output[slice(*asked)] = heads.transpose(0, 1)
    return output


def widened(function, *args, **kwargs):
    """Most CPUs multiply half types slowly. A GPU sums their products in fp32, as this does."""
    with torch.autocast("cpu", enabled=False):
        return function(*(x.float() if isinstance(x, Tensor) else x for x in args), **kwargs).to(args[0].dtype)


class Graph:
    """Replays the recorded calls on the recorded tensors, so that Python's own part of a step is not repeated."""

    def __init__(self):
        self.calls = []

    def replay(self):
        with torch._C.DisableTorchFunction():
            for function, args, kwargs, result in self.calls:
                for kept, new in zip(tensors(result), tensors(function(*args, **kwargs)), strict=True):
                    if kept.data_ptr() != new.data_ptr():
                        kept.copy_(new)


class Stream:
    def __init__(self, device=CUDA, priority=0):
        self.device = device

    def wait_stream(self, other):
        pass

    def is_capturing(self):
        return False


class ThreadState(threading.local):
    solving = compiling = False
    graph = None


class Rules(TorchFunctionMode):
    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, function, types, args=(), kwargs=None):
        return self.gpu.call(function, args, kwargs or {})


class StandInGpu:
    """`faults` lists each broken rule, even if the code under test caught the error.

    `resident()` names the networks that are on the device, and `together` has its answer at each network's arrival.
    """

    def __init__(self):
        self.capability, self.flash_types = (9, 0), HALVES
        self.faults, self.together = [], []
        self.solves = self.packed_calls = self.compiled_calls = self.graphs = self.emptied = 0
        self._storages, self._networks = weakref.WeakValueDictionary(), weakref.WeakSet()
        self._thread = ThreadState()

    def holds(self, tensor):
        with torch._C.DisableTorchFunction():
            return isinstance(tensor, Tensor) and id(tensor.untyped_storage()) in self._storages

    def resident(self):
        held = [n for n in list(self._networks) if not isinstance(n, nn.Module) or any(map(self.holds, n.parameters()))]
        parts = {part for n in held if isinstance(n, nn.Module) for part in n.modules() if part is not n}
        return sorted(type(network).__name__ for network in held if network not in parts)

    def _arrive(self, network):
        self._networks.add(network)
        self.together.append(self.resident())
        return network

    def _place(self, tensor):
        storage = tensor.untyped_storage()
        self._storages[id(storage)] = storage
        return tensor

    def _fault(self, message):
        self.faults.append(message)
        raise DeviceFault(message)

    def _wait(self, cause):
        if self._thread.solving or self._thread.graph:
            self._fault(f"a wait for the device inside a solve: {cause}")

    def call(self, function, args, kwargs):
        name = getattr(function, "__name__", "")
        first = bool(args) and self.holds(args[0])
        if name in ("__get__", "__set__", "_parse_to"):
            attribute = getattr(getattr(function, "__self__", None), "__name__", "")
            if first and attribute in PROPERTIES:
                return PROPERTIES[attribute]
            result = function(*args, **kwargs)
            return self._place(result) if first and attribute == "grad" and result is not None else result
        if name == "pin_memory":
            return args[0]
        if name in ("to", "cpu", "cuda", "type_as"):
            function, args, kwargs, arrives = self._move(name, args, kwargs)
        elif kwargs.get("device") is not None or name == "new_tensor":
            arrives = is_cuda_name(kwargs["device"]) if kwargs.get("device") is not None else first
            kwargs = self._create(name, args, kwargs) if arrives else kwargs
        elif arrives := any(map(self.holds, tensors(args, kwargs))):
            function = self._check(function, name, args, kwargs)
        result = function(*args, **kwargs)
        if arrives:
            for tensor in tensors(result) if name != "copy_" else ():
                self._place(tensor)
            if self._thread.graph:
                self._thread.graph.calls.append((function, args, kwargs, result))
        return result

    def _move(self, name, args, kwargs):
        source = self.holds(args[0])
        places = [x for x in (*args[1:], *kwargs.values()) if isinstance(x, str | torch.device | Tensor)]
        target = {"cpu": False, "cuda": True}.get(name, source)
        if places:
            target = is_cuda_name(places[0]) or self.holds(places[0])
        args, kwargs = tree_map(lambda x: "cpu" if is_cuda_name(x) else x, (args, kwargs))
        if name in ("cpu", "cuda"):
            args, kwargs = (args[0], "cpu"), {}
        if source == target:
            return Tensor.to, args, kwargs, target
        self._wait("a copy between the host and the device")
        return lambda *a, **k: Tensor.to(*a, **k).clone(), args, kwargs, target

    def _create(self, name, args, kwargs):
        if kwargs.get("generator") is not None:
            self._fault(f"a CPU generator for a tensor on the device, in {name}")
        if name in ("tensor", "as_tensor", "new_tensor"):
            self._wait(f"a copy from the host, in {name}")
        return kwargs | {"device": "cpu"}

    def _check(self, function, name, args, kwargs):
        """For a call that has a tensor on the device. Returns the function that computes it."""
        given = tensors(args, kwargs)
        on_host = [tensor for tensor in given if tensor.ndim and not self.holds(tensor)]
        if name in ("numpy", "__array__"):
            self._fault("numpy on a tensor that is on the device")
        if name in WAITING or (name in INDEXING and any(index.dtype == torch.bool for index in tensors(args[1]))):
            self._wait(name)
        if on_host and (name == "copy_" or (name in INDEXING and self.holds(args[0]))):
            self._wait(f"a copy between the host and the device, in {name}")
        elif on_host and name not in PLACELESS:
            self._fault(f"mixed devices in {name}")
        if name in ("matmul", "__matmul__", "mm", "bmm") and not (
            given[0].is_floating_point() or given[0].is_complex()
        ):
            self._fault(f"wrong dtype: CUDA has no {name} for {given[0].dtype}")
        if name == "scaled_dot_product_attention" and given[0].dtype in HALVES:
            self._refuse_plans(torch.backends.cuda.cudnn_sdp_enabled())
        if name.startswith("_varlen_attn"):
            if {part.dtype for part in args[:3]} not in [{dtype} for dtype in self.flash_types]:
                self._fault(f"wrong dtype: FlashAttention takes no {args[0].dtype}")
            if self.capability < (8, 0):
                self._fault("this info has no FlashAttention")
            causal, scale, window = args[7:10]
            assert (causal, scale) == (False, None)
            self._refuse_plans(window == [-1, -1])
            assert min(window) >= args[6]
            self.packed_calls += 1
            return lambda *a, **_: (packed_attention(*a[:7]), None, None)
        if name in PRODUCTS and given[0].dtype in HALVES and {t.dtype for t in tensors(args)} == {given[0].dtype}:
            return partial(widened, function)
        return function

    def _refuse_plans(self, cudnn_allowed):
        if cudnn_allowed and self.capability[0] in (9, 10):
            self._fault("cuDNN's attention would build a plan for each shape")

    @contextmanager
    def _state(self, name, value):
        before = getattr(self._thread, name)
        setattr(self._thread, name, value)
        try:
            yield
        finally:
            setattr(self._thread, name, before)

    @contextmanager
    def installed(self, patch):
        """`patch` is pytest's monkeypatch. The rules hold in this thread, and in each thread that starts later."""
        self._patch_cuda(patch)
        self._patch_observers(patch)
        self._patch_ctranslate2(patch)
        compiling.side_stream.cache_clear()
        try:
            with Rules(self):
                yield self
        finally:
            compiling.side_stream.cache_clear()

    def _patch_cuda(self, patch):
        def capture(graph, stream, capture_error_mode):
            self._wait("recording a graph")
            self.graphs += 1
            return self._state("graph", graph)

        def empty_cache():
            self.emptied += 1

        def autocast(mode, device_type, *args, original=torch.autocast.__init__, **kwargs):
            original(mode, "cpu" if device_type == "cuda" else device_type, *args, **kwargs)

        answers = {"is_available": True, "is_initialized": True, "device_count": 1, "current_device": 0}
        answers |= {"get_device_name": "Stand-in GPU", "mem_get_info": (8 << 30, 8 << 30), "get_rng_state_all": []}
        answers |= {"max_memory_allocated": 0, "is_current_stream_capturing": False}
        answers |= dict.fromkeys(["set_device", "reset_peak_memory_stats", "manual_seed_all", "set_rng_state_all"])
        fakes = {name: lambda *_, answer=answer, **__: answer for name, answer in answers.items()} | {
            "get_device_capability": lambda *_: self.capability,
            "is_bf16_supported": lambda **_: self.capability >= (8, 0),
            "synchronize": lambda *_: self._wait("synchronize"),
            "empty_cache": empty_cache,
            "Stream": Stream,
            "current_stream": Stream,
            "stream": nullcontext,
            "device": nullcontext,
            "CUDAGraph": Graph,
            "graph": capture,
        }
        for name, fake in fakes.items():
            patch.setattr(torch.cuda, name, fake)
        patch.setattr(torch.accelerator, "current_stream", Stream)
        patch.setattr(torch.backends.cudnn, "is_acceptable", lambda _: False)  # or an LSTM would call cuDNN itself
        patch.setattr(torch.autocast, "__init__", autocast)

    def _patch_observers(self, patch):
        def start(thread, original=threading.Thread.start):
            def run(work=thread.run):
                with Rules(self):
                    work()

            thread.run = run
            original(thread)

        def to(module, *args, original=nn.Module.to, **kwargs):
            return self._arrive(original(module, *args, **kwargs))

        def integrate(velocity, x, sampling, original=solvers.integrate):
            self.solves += self.holds(x)
            with self._state("solving", True):
                return original(velocity, x, sampling)

        def compile(function, **_):
            def compiled(*args, **kwargs):
                self.compiled_calls += 1
                with self._state("compiling", True):
                    return function(*args, **kwargs)

            return compiled

        patch.setattr(threading.Thread, "start", start)
        patch.setattr(nn.Module, "to", to)
        patch.setattr(solvers, "integrate", integrate)
        patch.setattr(torch, "compile", compile)
        patch.setattr(torch.compiler, "is_compiling", lambda: self._thread.compiling)

    def _patch_ctranslate2(self, patch):
        gpu, original = self, ctranslate2.models.Whisper

        class Whisper:
            def __init__(self, path, device="cpu", **options):
                self.device, self._on_gpu = device, device == "cuda"
                self._model = original(path, **options | {"compute_type": "float32", "device_index": 0})
                if self._on_gpu:
                    gpu._arrive(self)

            def __getattr__(self, name):
                return getattr(self._model, name)

            def encode(self, features, to_cpu=False):
                if self._on_gpu and not to_cpu:
                    return SimpleNamespace(on_gpu=self._model.encode(features))  # which numpy cannot read
                return self._model.encode(features)

            def generate(self, features, *args, **options):
                return self._model.generate(getattr(features, "on_gpu", features), *args, **options)

            def detect_language(self, features):
                return self._model.detect_language(getattr(features, "on_gpu", features))

        patch.setattr(ctranslate2.models, "Whisper", Whisper)
        patch.setattr(ctranslate2, "get_cuda_device_count", lambda: 1)
        patch.setattr(devices, "load_cublas_12", lambda: None)
