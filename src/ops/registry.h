// The operators, each as one row that holds all that shared code knows of it.
#pragma once

#include <initializer_list>

#include "ops/faults/fault.h"
#include "ops/operator.h"
#include "ops/stage_checks.h"

namespace rankcheck {

// A small case that `run --dry-run` times, and scales up by Operator::work.
struct TimingProbe {
    std::string op;
    Names settings;         // KEY=VALUE
    std::string grown_key;  // is doubled until the case takes long enough to time
    Names kept_keys;        // those that change the speed, and so are taken from the case to forecast
};

// For every case that has gradients, in place of its operator's own.
TimingProbe gradient_probe(int ranks);

struct OperatorType {
    std::string name;
    std::string summary;
    bool communicates = false;
    bool same_on_all_ranks = false;  // every rank of a group has the same golden
    bool gathers = false;            // and that holds the rows of each, side by side
    bool moves_only = false;         // every byte that a rank receives ends in an output, unchanged

    std::vector<KeyHelp> keys;
    Names rival_keys;        // say the same thing in different ways, so --set of one drops the others
    std::string format_key;  // holds the name of the quantization, if there is one
    Names opt_in_keys;       // change what the tensors mean, so a plugin gets such a case only if it lists the key
    Names tensor_keys;  // tell a kernel nothing which its tensors do not: their shapes, and how they are made or judged
    Names inputs;       // all of these come from files, or none
    Names optional_inputs;
    Names replicated_inputs;  // the same on all ranks, so that one tensor in memory may stand for all
    Names arithmetic;         // the keys of [case.arithmetic] that mean something for it

    std::unique_ptr<Operator> (*make)(Description&);
    // `ranks` is the size of the probe's group.
    TimingProbe (*probe)(int ranks);
    // For an operator that communicates. A step whose kernel family has no check is reported as unchecked.
    std::vector<StageCheck> stage_checks;
    // What --inject and `selftest` can plant in its kernels, besides the faults of memory and links.
    std::vector<Fault> faults;
    // Plain arithmetic in the case's type, which `selftest` needs for FlashAttention's rule. Without one, the
    // operator's own kernels are the baseline.
    std::optional<Fault> baseline;
    // Its kernels in the arithmetic of a profile, for `thresholds`. Null if no profile is of this operator.
    Fault (*model)(const golden::Arithmetic&) = nullptr;
};

// For OperatorType::make.
template <class Made>
std::unique_ptr<Operator> make_operator(Description& description) {
    return std::make_unique<Made>(description);
}

// For the lists of a row.
template <class Item>
std::vector<Item> concatenated(std::initializer_list<std::vector<Item>> lists) {
    std::vector<Item> all;
    for (const std::vector<Item>& list : lists) all.insert(all.end(), list.begin(), list.end());
    return all;
}

const std::vector<OperatorType>& operator_types();
// In any letter case. Null if there is none.
const OperatorType* find_operator(std::string_view name);
Names operator_names();

}  // namespace rankcheck
