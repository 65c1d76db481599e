// Copies of tensors that arrive through DLPack or the buffer protocol.
#include <nanobind/ndarray.h>

#include "core/host_memory.h"
#include "core/huge_pages.h"
#include "python/binding/binding.h"

namespace rankcheck::python {
namespace {

using Array = nb::ndarray<nb::ro>;

DType named_type(const std::string& name) {
    const std::optional<DType> dtype = parse_dtype(name);
    if (!dtype) throw nb::type_error(unknown_dtype(name).c_str());
    return *dtype;
}

std::string type_name_of(nb::dlpack::dtype type) {
    using Code = nb::dlpack::dtype_code;
    switch (static_cast<Code>(type.code)) {
        case Code::Int: return fmt::format("int{}", type.bits);
        case Code::UInt: return fmt::format("uint{}", type.bits);
        case Code::Float: return fmt::format("fp{}", type.bits);
        case Code::Complex: return fmt::format("complex{}", type.bits);
        case Code::Bfloat: return "bf16";
        case Code::Bool: return "bool";
        case Code::Float8_E4M3FN: return "fp8_e4m3";
        case Code::Float8_E4M3FNUZ: return "fp8_e4m3fnuz";
        case Code::Float8_E5M2: return "fp8_e5m2";
        case Code::Float8_E5M2FNUZ: return "fp8_e5m2fnuz";
        case Code::Float8_E8M0FNU: return "fp8_e8m0";
        default: return fmt::format("number {} of DLPack", type.code);
    }
}

// Returns the end of what it wrote.
std::byte* gather(const Array& array, size_t axis, const std::byte* from, std::byte* to) {
    const auto size = static_cast<int64_t>(array.itemsize());
    if (axis == array.ndim()) return std::copy_n(from, size, to);
    const int64_t extent = array.shape_ptr()[axis];
    if (axis + 1 == array.ndim() && array.stride(axis) == 1) return std::copy_n(from, extent * size, to);
    for (int64_t i = 0; i < extent; ++i) to = gather(array, axis + 1, from + i * array.stride(axis) * size, to);
    return to;
}

// `bits_of` names the type of values that are passed as integers of their size.
Tensor copy_of(const Array& array, const std::optional<std::string>& bits_of) {
    constexpr size_t kMostAxes = 64;
    const DType dtype = named_type(bits_of.value_or(type_name_of(array.dtype())));
    if (array.dtype().lanes != 1 || array.dtype().bits != 8 * size_of(dtype)) {
        throw nb::type_error("its values are packed several to an element");
    }
    if (array.device_type() != nb::device::cpu::value && array.device_type() != nb::device::cuda_host::value) {
        throw nb::type_error("it is not in host memory");
    }
    if (array.ndim() > kMostAxes) bad_input("it has {} axes", array.ndim());
    const Shape shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
    const int64_t count = elements(shape) * size_of(dtype);
    require_memory("a copy of it", static_cast<double>(count));
    if (count > 0 && array.data() == nullptr) bad_input("it has no storage");
    const nb::gil_scoped_release others_may_run;
    auto bytes = std::make_shared<Bytes>();
    resize_in_huge_pages(*bytes, count);
    if (count > 0) gather(array, 0, static_cast<const std::byte*>(array.data()), bytes->data());
    return {dtype, shape, bytes};
}

nb::tuple state_of(const Tensor& tensor) {
    return nb::make_tuple(name_of(tensor.dtype), tensor.shape, nb::bytes(tensor.bytes->data(), tensor.bytes->size()));
}

void restore(Tensor& tensor, const nb::tuple& state) {
    const DType dtype = named_type(nb::cast<std::string>(state[0]));
    const auto shape = nb::cast<Shape>(state[1]);
    const auto stored = nb::cast<nb::bytes>(state[2]);
    if (std::cmp_not_equal(stored.size(), elements(shape) * size_of(dtype))) bad_input("a pickled tensor is damaged");
    const auto* first = static_cast<const std::byte*>(stored.data());
    new (&tensor) Tensor{dtype, shape, std::make_shared<Bytes>(first, first + stored.size())};
}

}  // namespace

Tensors views_of(const NamedTensors& tensors) {
    Tensors views;
    for (const auto& [name, by_rank] : tensors) {
        std::vector<TensorView>& own = views[name];
        for (const Tensor& each : by_rank) own.push_back({each.dtype, each.shape, each.bytes->data()});
    }
    return views;
}

void require_memory(const std::string& what, double bytes) {
    constexpr double kWorthAsking = 1 << 26;
    if (bytes < kWorthAsking || bytes <= host_memory_limit()) return;
    bad_input("{} cannot fit in memory: it needs about {}, and {} are available", what, byte_size(bytes),
              byte_size(host_memory_limit()));
}

void bind_tensors(nb::module_& module) {
    nb::class_<Tensor>(module, "Tensor")
        .def_prop_ro("dtype", [](const Tensor& self) { return name_of(self.dtype); })
        .def_prop_ro("is_float", [](const Tensor& self) { return !is_integer(self.dtype); })
        .def_ro("shape", &Tensor::shape)
        .def("to_bytearray", [](const Tensor& self) { return nb::bytearray(self.bytes->data(), self.bytes->size()); })
        .def("__getstate__", state_of)
        .def("__setstate__", restore);
    module.def("copy_of", copy_of, nb::arg("array").noconvert(), nb::arg("bits_of") = nb::none());
    module.def("dtype_named", [](const std::string& name) {
        const std::optional<DType> dtype = parse_dtype(name);
        return dtype ? std::optional(name_of(*dtype)) : std::nullopt;
    });
}

}  // namespace rankcheck::python
