#include "core/version.h"
#include "python/binding/binding.h"

namespace rankcheck::python {
namespace {

void raise_in_python(const std::exception_ptr& thrown, void* /*payload*/) {
    try {
        std::rethrow_exception(thrown);
    } catch (const Error& error) {
        PyErr_Format(error.code() == ExitCode::BadInput ? PyExc_ValueError : PyExc_RuntimeError, "%s", error.what());
    }
}

}  // namespace
}  // namespace rankcheck::python

NB_MODULE(_core, module) {  // NOLINT: the macro's own names and parameters
    namespace python = rankcheck::python;
    // A traceback or a module's global may hold a golden until the interpreter has ended.
    nanobind::set_leak_warnings(false);
    nanobind::register_exception_translator(python::raise_in_python);
    module.attr("VERSION") = rankcheck::kVersion;
    module.attr("FIGURE_HEADS") = std::string(rankcheck::kFigureHeads);
    python::bind_tensors(module);
    python::bind_catalogue(module);
    python::bind_goldens(module);
}
