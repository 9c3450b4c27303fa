"""Test doubles for TensorRT and the CUDA driver. Nothing here is a GPU run.

They compute with ONNX Runtime, and fail the test on any call that NVIDIA's documentation forbids.
Work on a stream happens only when it is synchronised, as it may on a real one.
From an H100 they take that TensorRT-RTX compiles for each new shape unless its cache has it, that a
change of shape is slow, and that a version may build an engine and then refuse to run it.
"""

import ctypes
import enum
import json
import threading
import weakref
from enum import IntEnum
from types import SimpleNamespace

import numpy as np
import onnx

from occasion.runtime.backends.ort import OrtRunner


class Status(enum.IntEnum):
    CUDA_SUCCESS = 0
    CUDA_ERROR_OUT_OF_MEMORY = 2
    CUDA_ERROR_STREAM_CAPTURE_INVALIDATED = 901


OK = Status.CUDA_SUCCESS
USER_MANAGED = 2


class Driver:
    CUstream_flags = SimpleNamespace(CU_STREAM_NON_BLOCKING=1)
    CUstreamCaptureMode = SimpleNamespace(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL=1)

    def __init__(self):
        self.host, self.device, self.streams, self.graphs, self.executables = {}, {}, {}, {}, {}
        self.capturing = {}
        self.retained = self.allocations = self.replays = 0
        self.allocations_left = np.inf
        self._handles = iter(range(1, 10**9))
        self._thread = threading.local()

    def count_leaks(self):
        held = (self.host, self.device, self.streams, self.graphs, self.executables)
        return self.retained + sum(map(len, held))

    def require_context(self):
        assert getattr(self._thread, "depth", 0), "no CUDA context is current in this thread"

    def _add_handle(self, table, value):
        self.require_context()
        table[handle := next(self._handles)] = value
        return OK, handle

    def _free(self, table, handle):
        self.require_context()
        del table[handle]
        return (OK,)

    def _allocate(self, table, size):
        self.require_context()
        if self.allocations >= self.allocations_left:
            return Status.CUDA_ERROR_OUT_OF_MEMORY, None
        self.allocations += 1
        memory = np.empty(size, np.uint8)
        table[memory.ctypes.data] = memory
        return OK, memory.ctypes.data

    def enqueue(self, stream, work):
        self.require_context()
        self.capturing.get(stream, self.streams[stream]).append(work)
        return (OK,)

    def _copy(self, host, device, size, stream, target, source):
        assert size <= len(self.host[host]) and size <= len(self.device[device])
        return self.enqueue(stream, lambda: ctypes.memmove(target, source, size))

    def cuInit(self, Flags):
        return (OK,)

    def cuDeviceGet(self, ordinal):
        return OK, ordinal

    def cuDevicePrimaryCtxRetain(self, dev):
        self.retained += 1
        return OK, "primary"

    def cuDevicePrimaryCtxRelease(self, dev):
        self.retained -= 1
        return (OK,)

    def cuCtxPushCurrent(self, ctx):
        self._thread.depth = getattr(self._thread, "depth", 0) + 1
        return (OK,)

    def cuCtxPopCurrent(self):
        self.require_context()
        self._thread.depth -= 1
        return OK, "primary"

    def cuStreamCreate(self, Flags):
        return self._add_handle(self.streams, [])

    def cuStreamDestroy(self, hStream):
        assert not self.streams[hStream], "a stream was destroyed with work on it"
        return self._free(self.streams, hStream)

    def cuStreamSynchronize(self, hStream):
        assert hStream not in self.capturing, "a stream was synchronised during capture"
        while self.streams[hStream]:
            self.streams[hStream].pop(0)()
        return (OK,)

    def cuMemHostAlloc(self, bytesize, Flags):
        return self._allocate(self.host, bytesize)

    def cuMemAlloc(self, bytesize):
        return self._allocate(self.device, bytesize)

    def cuMemFreeHost(self, p):
        return self._free(self.host, p)

    def cuMemFree(self, dptr):
        return self._free(self.device, dptr)

    def cuMemcpyHtoDAsync(self, dstDevice, srcHost, ByteCount, hStream):
        return self._copy(srcHost, dstDevice, ByteCount, hStream, dstDevice, srcHost)

    def cuMemcpyDtoHAsync(self, dstHost, srcDevice, ByteCount, hStream):
        return self._copy(dstHost, srcDevice, ByteCount, hStream, dstHost, srcDevice)

    def cuStreamBeginCapture(self, hStream, mode):
        self.capturing[hStream] = []
        return (OK,)

    def cuStreamEndCapture(self, hStream):
        work = self.capturing.pop(hStream)
        if None in work:
            return Status.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, None
        return self._add_handle(self.graphs, work)

    def cuGraphInstantiate(self, hGraph, flags):
        return self._add_handle(self.executables, self.graphs[hGraph])

    def cuGraphLaunch(self, hGraphExec, hStream):
        self.replays += 1
        self.streams[hStream] += self.executables[hGraphExec]
        return (OK,)

    def cuGraphDestroy(self, hGraph):
        return self._free(self.graphs, hGraph)

    def cuGraphExecDestroy(self, hGraphExec):
        return self._free(self.executables, hGraphExec)


def _get_dimensions(value):
    return tuple(d.dim_value or -1 for d in value.type.tensor_type.shape.dim)


class RuntimeCache:
    def __init__(self):
        self.shapes = set()

    def serialize(self):
        return json.dumps(sorted(self.shapes)).encode()

    def deserialize(self, blob):
        self.shapes = set(map(tuple, json.loads(blob)))
        return True


class RuntimeConfig:
    cuda_graph_strategy = dynamic_shapes_kernel_specialization_strategy = None
    _cache = _strategy = None

    def set_execution_context_allocation_strategy(self, strategy):
        self._strategy = strategy

    def create_runtime_cache(self):
        return RuntimeCache()

    def set_runtime_cache(self, cache):
        self._cache = weakref.ref(cache)  # TensorRT does not keep it alive.
        return True


class Context:
    def __init__(self, engine, config):
        self._machine, self._profile, self._runner = engine.machine, engine.profile, engine.runner
        is_rtx = isinstance(config, RuntimeConfig)
        self._values, self._config = engine.values, is_rtx and weakref.ref(config)
        strategy = config._strategy if is_rtx else config
        self._machine.scratch_blocks += [object()] * (strategy != USER_MANAGED)
        self._shapes, self._addresses, self._warm = {}, {}, False

    def set_device_memory(self, memory, size):
        assert len(self._machine.driver.device[memory]) >= size >= Engine.device_memory_size_v2
        self._machine.scratch_blocks.append(memory)

    def set_input_shape(self, name, shape):
        low, _, high = self._profile[name]
        if not all(a <= size <= b for a, size, b in zip(low, shape, high, strict=True)):
            return False
        self._warm &= self._shapes.get(name) == shape
        self._shapes[name] = shape
        return True

    def get_tensor_shape(self, name):
        batch = self._shapes["pixels"][0] if self._shapes else -1
        return (batch, *_get_dimensions(self._values[name])[1:])

    def set_tensor_address(self, name, memory):
        self._addresses[name] = memory
        return memory in self._machine.driver.device

    def execute_async_v3(self, stream_handle):
        machine, shapes = self._machine, dict(self._shapes)
        assert self._addresses.keys() == self._values.keys(), "a tensor has no address"
        assert shapes.keys() == self._profile.keys(), "an input has no shape"
        if stream_handle in machine.driver.capturing:
            assert self._warm, "captured before a plain run at these shapes"
            if not machine.can_capture:
                machine.driver.enqueue(stream_handle, None)
                return False
        machine.stalls += not self._warm
        if self._config:
            compiled = self._config()._cache().shapes
            machine.compilations += shapes["pixels"] not in compiled
            compiled.add(shapes["pixels"])
        self._warm, me = True, weakref.ref(self)

        def work():
            assert me() and me()._shapes == shapes, "the context changed under queued work"
            inputs = {name: me()._get_memory(name) for name in shapes}
            machine.batches.append(len(inputs["pixels"]))
            for name, values in me()._runner(inputs).items():
                me()._get_memory(name)[...] = machine.distort(values, inputs)

        machine.driver.enqueue(stream_handle, work)
        return True

    def _get_memory(self, name):
        shape = self.get_tensor_shape(name)
        kind = onnx.helper.tensor_dtype_to_np_dtype(self._values[name].type.tensor_type.elem_type)
        return (
            self._machine.driver.device[self._addresses[name]]
            .view(kind)[: np.prod(shape)]
            .reshape(shape)
        )


class Engine:
    device_memory_size_v2 = 4096

    def __init__(self, machine, content, profile):
        graph = onnx.load_from_string(content).graph
        self.machine, self.profile = machine, profile
        self.runner = OrtRunner(content, optimise=False)
        self.values = {value.name: value for value in (*graph.input, *graph.output)}
        self.num_io_tensors = len(self.values)

    def get_tensor_name(self, index):
        return list(self.values)[index]

    def get_tensor_shape(self, name):
        return _get_dimensions(self.values[name])

    def get_tensor_dtype(self, name):
        return self.values[name].type.tensor_type.elem_type

    def create_runtime_config(self):
        return RuntimeConfig()

    def create_execution_context(self, runtime_config=None):
        self.machine.driver.require_context()
        context = Context(self, runtime_config)
        weakref.finalize(context, self.machine.check_release_order, weakref.ref(self))
        return context


class Machine:
    """A pretend GPU machine. `api` stands for the `tensorrt` module."""

    def __init__(self):
        self.driver, self.card, self.builds, self.faults = Driver(), "Pretend GPU", 0, []
        self.distort = lambda values, inputs: values
        self._profiles = {}
        self.targets, self.scratch_blocks = set(), []
        self.sm, self.cuda, self.refuses, self.can_capture = 86, "13.0", False, True
        self.stalls, self.compilations, self.batches = 0, 0, []
        self.api = SimpleNamespace(
            __version__="10.3.0",
            NetworkDefinitionCreationFlag=SimpleNamespace(STRONGLY_TYPED=1),
            DynamicShapesKernelSpecializationStrategy=SimpleNamespace(EAGER=1),
            ExecutionContextAllocationStrategy=SimpleNamespace(USER_MANAGED=USER_MANAGED),
            CudaGraphStrategy=SimpleNamespace(WHOLE_GRAPH_CAPTURE=1),
            ComputeCapability=IntEnum("ComputeCapability", {"SM75": 75, "SM86": 86}),
            nptype=onnx.helper.tensor_dtype_to_np_dtype,
            Builder=self._create_builder,
            OnnxParser=self._create_parser,
            Runtime=lambda logger: SimpleNamespace(deserialize_cuda_engine=self._deserialize),
        )

    def check_release_order(self, engine):
        if engine() is None:
            self.faults.append("an engine was freed before its context")

    def _get_stamp(self):
        return f"{self.api.__version__} {self.card}\n".encode()

    def _create_parser(self, network, logger):
        def parse(content):
            inputs = onnx.load_from_string(content).graph.input
            network.content, network.num_inputs = content, len(inputs)
            network.get_input = lambda i: SimpleNamespace(
                name=inputs[i].name, shape=_get_dimensions(inputs[i])
            )
            return True

        return SimpleNamespace(parse=parse)

    def _create_builder(self, logger):
        shapes = {}

        def create_network(flags):
            assert flags == 1 << 1, "the network is not strongly typed"
            return SimpleNamespace()

        def build(network, config):
            self.builds += 1
            self._profiles[hash(network.content)] = shapes
            return self._get_stamp() + network.content

        return SimpleNamespace(
            create_network=create_network,
            create_builder_config=lambda: SimpleNamespace(
                add_optimization_profile=lambda p: 0,
                set_compute_capability=lambda sm, index: self.targets.add(sm) or True,
            ),
            create_optimization_profile=lambda: SimpleNamespace(
                set_shape=lambda name, *sizes: shapes.update({name: sizes})
            ),
            build_serialized_network=build,
        )

    def _deserialize(self, plan):
        self.driver.require_context()
        if self.refuses or not plan.startswith(self._get_stamp()):
            return None
        content = plan.removeprefix(self._get_stamp())
        return Engine(self, content, self._profiles[hash(content)])
