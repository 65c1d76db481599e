// The parts of rankcheck._core. They take only what the Python package has put in order; _core.pyi lists them.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "check/golden.h"

namespace rankcheck::python {

namespace nb = nanobind;

// A row-major copy, so that a kernel which works in place cannot change what it is judged by.
struct Tensor {
    DType dtype = DType::Fp32;
    Shape shape;
    std::shared_ptr<const Bytes> bytes;
};

using NamedTensors = std::map<std::string, std::vector<Tensor>>;

Tensors views_of(const NamedTensors& tensors);

// Refuses what would make the kernel kill the interpreter.
void require_memory(const std::string& what, double bytes);

// `plain` is a bool, an int, a float, a str, or a list or dict of such.
Value value_of(nb::handle plain, const std::string& origin);
nb::object object_of(const Value& value);

nb::dict record_of(const CaseVerdict& verdict);
nb::list records_of(const std::vector<Suspect>& suspects);

// Runs `work` without the GIL, on as many cores as so many `values` are worth. A signal handler's exception stops it.
void run_interruptibly(double values, const std::function<void()>& work);

// The files of a saved case, by name.
std::map<std::string, std::string> saved_files(const Plan& plan, uint64_t seed, const NamedTensors& inputs,
                                               const NamedTensors& outputs);

void bind_tensors(nb::module_& module);
void bind_catalogue(nb::module_& module);
void bind_goldens(nb::module_& module);

}  // namespace rankcheck::python
