// Plans and goldens that own their inputs.
#include "python/binding/binding.h"

namespace rankcheck::python {
namespace {

Case case_of(const std::string& name, const std::string& op, const nb::dict& keys, const nb::dict& arithmetic) {
    const std::string origin = "rankcheck";
    return {.name = name, .op = op, .keys = value_of(keys, origin), .arithmetic = value_of(arithmetic, origin)};
}

struct OwningPlan {
    OwningPlan(const std::string& name, const std::string& op, const nb::dict& keys, const nb::dict& arithmetic,
               NamedTensors given, uint64_t own_seed)
        : inputs(std::move(given)),
          seed(own_seed),
          plan(plan_in_memory(case_of(name, op, keys, arithmetic), views_of(inputs))) {}

    // By name. A type that is not among `held` is widened to one that has its values.
    nb::dict inputs_of(int rank, const Names& held) const {
        if (rank < 0 || rank >= plan.ranks()) bad_input("rank is {}, but there are {}", rank, plan.ranks());
        require_memory(plan.source().subject(), static_cast<double>(plan.footprint(rank).host));
        const Inputs all = plan.inputs(seed, 0);
        nb::dict tensors;
        for (const InputSpec& spec : all.specs(rank)) {
            const DType wider = is_integer(spec.dtype) ? DType::Int8 : DType::Fp32;
            Tensor tensor{contains(held, name_of(spec.dtype)) ? spec.dtype : wider, spec.shape};
            run_interruptibly(static_cast<double>(elements(spec.shape)), [&] {
                tensor.bytes = std::make_shared<Bytes>(pack(tensor.dtype, all.whole(spec.name, rank)));
            });
            tensors[spec.name.c_str()] = tensor;
        }
        return tensors;
    }

    // Whether each output must be given.
    nb::dict outputs() const {
        nb::dict required;
        for (const OutputSpec& each : plan.outputs(0)) required[each.name.c_str()] = each.has_golden();
        return required;
    }

    // `failed` has each failing rank's diagnosis, and the rank which that names.
    nb::list suspects(const std::map<int, std::pair<std::string, int>>& failed) const {
        Failures failures;
        for (const auto& [rank, found] : failed) failures[rank] = {.text = found.first, .rank = found.second};
        return records_of(suspects_from_outputs(failures, plan));
    }

    nb::dict saved(const NamedTensors& outputs) const {
        nb::dict files;
        for (const auto& [name, bytes] : saved_files(plan, seed, inputs, outputs)) {
            files[name.c_str()] = nb::bytes(bytes.data(), bytes.size());
        }
        return files;
    }

    NamedTensors inputs;
    uint64_t seed;
    Plan plan;
};

class OwningGolden {
  public:
    OwningGolden(const OwningPlan& source, const std::vector<int>& ranks) : inputs_(source.inputs) {
        const Plan& plan = source.plan;
        const Plan::Footprint needs = plan.footprint(0);
        const double goldens = plan.type().same_on_all_ranks ? 1 : static_cast<double>(ranks.size());
        require_memory(plan.source().subject(),
                       static_cast<double>(needs.host - needs.golden) + goldens * static_cast<double>(needs.golden));
        values_ = plan.op().work(0).golden_cost() / 100;
        run_interruptibly(values_, [&] {
            golden_ = std::make_unique<Golden>(plan_in_memory(plan.source(), views_of(inputs_)), source.seed, ranks);
        });
    }

    Names notes() const { return golden_->notes(); }

    nb::dict check(const NamedTensors& outputs) const {
        CaseVerdict verdict;
        run_interruptibly(values_, [&] { verdict = golden_->check(views_of(outputs)); });
        return record_of(verdict);
    }

  private:
    NamedTensors inputs_;
    double values_ = 0;  // that could be read in the time of one golden
    std::unique_ptr<Golden> golden_;
};

}  // namespace

void bind_goldens(nb::module_& module) {
    nb::class_<OwningPlan>(module, "Plan")
        .def(nb::init<const std::string&, const std::string&, const nb::dict&, const nb::dict&, NamedTensors,
                      uint64_t>())
        .def_prop_ro("ranks", [](const OwningPlan& self) { return self.plan.ranks(); })
        .def_prop_ro("resolved", [](const OwningPlan& self) { return object_of(self.plan.resolved()); })
        .def_prop_ro("outputs", &OwningPlan::outputs)
        .def("inputs_of", &OwningPlan::inputs_of)
        .def("suspects", &OwningPlan::suspects)
        .def("saved_files", &OwningPlan::saved);
    nb::class_<OwningGolden>(module, "Golden")
        .def(nb::init<const OwningPlan&, const std::vector<int>&>())
        .def_prop_ro("notes", &OwningGolden::notes)
        .def("check", &OwningGolden::check);
}

}  // namespace rankcheck::python
