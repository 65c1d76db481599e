"""Tensors of any framework to the library's copies, and back. A framework is imported only if a caller names it."""

import importlib
import sys
from typing import Any

from . import _core

_CPU = (1, 0)  # DLPack's device type and number

# The names that PyTorch, JAX and ml_dtypes share.
_TYPE_NAMES = {
    "fp32": "float32",
    "fp16": "float16",
    "bf16": "bfloat16",
    "fp8_e4m3": "float8_e4m3fn",
    "fp8_e5m2": "float8_e5m2",
    "int8": "int8",
    "int32": "int32",
    "bool": "bool",
}
HELD_TYPES = list(_TYPE_NAMES)
FRAMEWORKS = ["numpy", "torch", "jax"]


def _is_a(value: object, module: str, *classes: str) -> bool:
    return module in sys.modules and isinstance(value, tuple(getattr(sys.modules[module], each) for each in classes))


def _from_torch(tensor: Any) -> _core.Tensor:
    torch = sys.modules["torch"]
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized or tensor.is_meta:
        raise TypeError("it is not a dense tensor with values")
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        if not hasattr(tensor, "wait"):  # the result of a functional collective
            raise TypeError(f"a {type(tensor).__name__} has no values of its own; pass the local tensor")
        tensor = tensor.wait()
    tensor = tensor.detach().cpu().resolve_neg()
    if tensor.is_floating_point() and tensor.element_size() == 1:
        return _core.copy_of(tensor.view(torch.uint8), str(tensor.dtype))
    return _core.copy_of(torch.utils.dlpack.to_dlpack(tensor))


def _from_numpy(array: Any) -> _core.Tensor:
    numpy = sys.modules["numpy"]
    if _core.dtype_named(array.dtype.name) is None:
        raise TypeError(f"its type is {array.dtype}, which is not a supported number format")
    array = numpy.require(array, array.dtype.newbyteorder("="), ["ALIGNED", "ENSUREARRAY"])
    return _core.copy_of(array.view(f"u{array.itemsize}"), array.dtype.name)


def _from_dlpack(value: Any) -> _core.Tensor:
    if value.__dlpack_device__()[0] == _CPU[0]:
        return _core.copy_of(value.__dlpack__())
    return _core.copy_of(value.__dlpack__(max_version=(1, 0), dl_device=_CPU, copy=True))


def copy_of(name: str, value: object) -> _core.Tensor:
    try:
        if _is_a(value, "torch", "Tensor"):
            return _from_torch(value)
        if _is_a(value, "jax", "Array") or _is_a(value, "numpy", "ndarray", "generic"):
            return _from_numpy(sys.modules["numpy"].asarray(value))
        if hasattr(value, "__dlpack__") and hasattr(value, "__dlpack_device__"):
            return _from_dlpack(value)
    except ValueError as error:
        raise ValueError(f"{name} cannot be read: {error}") from error
    except (TypeError, BufferError, RuntimeError) as error:
        raise TypeError(f"{name} cannot be read: {error}") from error
    raise TypeError(f"{name} must be a tensor of NumPy, PyTorch or another with DLPack, not {type(value).__name__}")


def copies_by_rank(name: str, value: object) -> list[_core.Tensor]:
    """A list has one tensor for each rank."""
    if not isinstance(value, (list, tuple)):
        return [copy_of(name, value)]
    if not value:
        raise ValueError(f"{name} is an empty list, but needs a tensor for each rank")
    return [copy_of(f"{name} of rank {rank}", each) for rank, each in enumerate(value)]


def to_framework(tensor: _core.Tensor, framework: str, device: Any) -> Any:
    """The tensor has one of HELD_TYPES."""
    type_name = _TYPE_NAMES[tensor.dtype]
    if framework == "torch":
        torch = importlib.import_module("torch")
        return torch.frombuffer(tensor.to_bytearray(), dtype=getattr(torch, type_name)).view(tensor.shape).to(device)
    numpy = importlib.import_module("numpy")
    if type_name not in numpy.sctypeDict:
        importlib.import_module("ml_dtypes")  # which gives NumPy the name
    array = numpy.frombuffer(tensor.to_bytearray(), type_name).reshape(tensor.shape)
    return array if framework == "numpy" else importlib.import_module("jax").device_put(array, device)
