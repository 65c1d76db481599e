#include "ops/plan.h"

#include <algorithm>
#include <boost/algorithm/string/join.hpp>

#include "core/rank_pattern.h"
#include "core/slabs.h"
#include "ops/declarations.h"
#include "ops/profiles.h"

namespace rankcheck {
namespace {

// True if the inputs come from files.
bool check_input_names(const OperatorType& type, const InputFiles& files) {
    Names known = type.inputs;
    known.insert(known.end(), type.optional_inputs.begin(), type.optional_inputs.end());
    files.keys().refuse_unknown(known, "input");
    const auto given =
        std::find_if(type.inputs.begin(), type.inputs.end(), [&](auto& name) { return files.has(name); });
    if (given == type.inputs.end()) return false;
    for (const std::string& name : type.inputs) {
        if (!files.has(name)) {
            files.keys().fail(*given, "the inputs have {} but not {}; give all of {}", *given, name,
                              boost::join(type.inputs, ", "));
        }
    }
    return true;
}

Expectations with_truncation(Expectations expectations, const golden::Arithmetic& arithmetic) {
    for (auto& [name, expectation] : expectations) {
        // A logarithm stays in fp32, so the conversion that truncates the output does not touch it.
        if (arithmetic.truncated_output && !expectation.logarithmic) golden::allow_truncation(expectation);
    }
    return expectations;
}

}  // namespace

const std::vector<KeyHelp>& common_keys() {
    static const std::vector<KeyHelp> kKeys = {
        {"dtype", "bf16, fp16 or fp32"},
        {"ranks", "run on consecutive groups of this many ranks (default: the whole job)"},
        {"store", "all, or least: a run then writes no golden and no generated input"},
        {"data", boost::join(data_names(), ", ")},
    };
    return kKeys;
}

Names key_names(const OperatorType& type) {
    Names names;
    for (const auto* keys : {&common_keys(), &type.keys}) {
        for (const KeyHelp& key : *keys) names.push_back(key.name);
    }
    return names;
}

Plan::Plan(Case source, const TensorReader& reader, std::optional<int> job_ranks, std::optional<int> fallback_ranks)
    : source_(std::move(source)),
      type_(find_operator(source_.op)),
      files_(std::make_unique<InputFiles>(source_.inputs, source_.subject(), reader)) {
    Keys keys(source_.keys, source_.subject());
    if (type_ == nullptr) {
        keys.fail("op", "unknown op '{}'; {}", printable(source_.op), suggest(source_.op, operator_names()));
    }
    Names known = key_names(*type_);
    known.insert(known.begin(), {"name", "op", "inputs", "arithmetic", "sweep"});
    keys.refuse_unknown(known);
    const bool from_files = check_input_names(*type_, *files_);
    const int captured = keys.has("ranks") ? 1 : files_->count_ranks();
    dtype_ = keys.dtype("dtype", {DType::Bf16, DType::Fp16, DType::Fp32});
    ranks_ =
        static_cast<int>(keys.integer("ranks", job_ranks.value_or(fallback_ranks.value_or(captured)), 1, kMostRanks));
    job_ranks_ = job_ranks.value_or(ranks_);
    if (job_ranks_ % ranks_ != 0) {
        keys.fail("ranks", "ranks = {}, but the job has {}; start it with mpirun -n {} or a multiple", ranks_,
                  job_ranks_, ranks_);
    }

    DataKind data = DataKind::Normal;
    if (!from_files) {
        data = static_cast<DataKind>(keys.choice("data", data_names()));
    } else if (keys.has("data")) {
        keys.fail("data", "data picks a generator, but the inputs come from files; leave it out");
    }
    // NumPy names fp16 and fp32 itself, so opaque two-byte values can only be bf16.
    for (const Value& input : source_.inputs.items) {
        const bool has_dtype = keys.has("dtype") && contains(type_->inputs, input.key);
        files_->assume_type(input.key, DType::Bf16, has_dtype ? std::optional(dtype_) : std::nullopt);
    }
    if (type_->communicates && captured > ranks_) files_->refuse_capture(captured, ranks_);

    Description description{keys, *files_, ranks_, dtype_, data};
    try {
        op_ = type_->make(description);
        footprint(0);
    } catch (const std::length_error& error) {
        keys.fail("", "{}; choose a smaller shape", error.what());
    }

    Keys(source_.arithmetic, source_.subject())
        .refuse_unknown(concatenated({arithmetic_keys(), op_->idle_arithmetic(), {"like"}}),
                        op_->has_gradients() ? "arithmetic key for gradients" : "arithmetic key");
    for (const std::string& key : op_->idle_arithmetic()) {
        const Keys given(source_.arithmetic, source_.subject());
        if (given.has(key)) {
            given.fail(key, "{} means nothing for format {}; leave it out", key,
                       keys.resolved().find(type_->format_key)->text);
        }
    }
    Keys declared(with_profile(source_.arithmetic, type_->name, op_->has_gradients(), dtype_, source_.subject()),
                  source_.subject());
    // It changes no answer, and so stays out of the resolved keys.
    stores_least_ = Keys(keys).choice("store", {"all", "least"}) == 1;
    same_bits_ = keys.has("same_bits") && keys.flag("same_bits", false);
    arithmetic_ = read_arithmetic(declared, dtype_);
    if (op_->has_gradients() && arithmetic_.probabilities == DType::Fp8E4M3) {
        declared.fail("probabilities", "gradients have no limits for probabilities in fp8");
    }
    resolved_ = keys.resolved();
    if (!declared.resolved().items.empty()) resolved_.set("arithmetic", declared.resolved());
}

Names Plan::arithmetic_keys() const {
    Names keys = op_->has_gradients() ? gradient_arithmetic_keys() : type_->arithmetic;
    std::erase_if(keys, [idle = op_->idle_arithmetic()](const std::string& key) { return contains(idle, key); });
    return keys;
}

std::string Plan::identity() const {
    std::string text = fmt::format("op = \"{}\"\n", type_->name);
    for (const Value& key : resolved_.items) text += fmt::format("{} = {}\n", key.key, key.toml());
    return text;
}

std::string Plan::format() const {
    const Value* format = resolved_.find(type_->format_key);
    return format != nullptr ? format->text : "";
}

Names Plan::output_names() const {
    Names names;
    for (const OutputSpec& output : outputs(0)) names.push_back(output.name);
    return names;
}

void Plan::require_output(const std::string& name) const {
    if (contains(output_names(), name)) return;
    bad_input("{} has no output '{}'; {}", source_.subject(), printable(name), suggest(name, output_names()));
}

bool Plan::is_judged_in_blocks() const {
    // A replay and a batch's requests alone need the whole output.
    if (!op_->has_row_goldens() && (!op_->has_row_map() || arithmetic_.rounds_scores() || !op_->excerpts().empty())) {
        return false;
    }
    const int64_t most_held = op_->has_row_goldens() ? int64_t{1} << 22 : int64_t{1} << 25;
    for (int rank = 0; rank < ranks_; ++rank) {
        for (const OutputSpec& output : op_->outputs(rank)) {
            if (elements(output.shape) > most_held) return true;
        }
    }
    return false;
}

Plan::Footprint Plan::footprint(int job_rank, bool in_blocks) const {
    // The output in fp64, with room for a soak's first run, or for finding out what a wrong one looks like.
    constexpr int64_t kHostBytesPerOutput = 32;
    // The same for an output that copies an input, with that input and a bound of zeros.
    constexpr int64_t kHostBytesPerCopy = 28;
    const int rank = job_rank % ranks_;

    const Work work = op_->work(rank);
    // One more term is in flight while the parts of a split golden are gathered.
    const Shape first = op_->outputs(rank).front().shape;
    const int64_t blocks = in_blocks && op_->has_row_goldens() ? Slabs(first).count() : 1;
    const int64_t golden =
        (work.golden_terms + 1) * ceil_div(work.golden_elements, blocks) * size_of(DType::Fp64) + op_->golden_bytes();
    // After a failure, the check of an attention or a copy reads its operands whole.
    const bool audits_whole = type_->communicates && (type_->moves_only || !op_->has_row_goldens());
    const int64_t audit_bytes = audits_whole ? size_of(DType::Fp32) : 0;
    Footprint bytes{.device = 0, .host = golden, .golden = golden};
    for (const OutputSpec& output : op_->outputs(rank)) {
        bytes.device += output.bytes();
        const int64_t held = in_blocks ? Slabs(output.shape).largest() : elements(output.shape);
        bytes.host += held * (output.has_golden() ? kHostBytesPerOutput : kHostBytesPerCopy);
        if (in_blocks && output.has_golden()) bytes.host += elements(output.shape) * audit_bytes;
    }
    for (const InputSpec& input : op_->inputs(rank)) {
        bytes.device += input.device_bytes();
        bytes.unheld += input.unheld_bytes();
        const bool in_slabs = in_blocks && input.goes_in_slabs();
        bytes.host += in_slabs
                          ? elements(input.shape) * audit_bytes + Slabs(input.shape).largest() * size_of(DType::Fp64)
                          : elements(input.shape) * size_of(DType::Fp32) + input.device_bytes();
    }
    for (const BufferSpec& buffer : op_->workspace(rank)) bytes.device += buffer.bytes;
    return bytes;
}

Inputs Plan::inputs(uint64_t seed, int job_rank) const {
    return {[this](int rank) { return op_->inputs(rank); }, ranks_, *files_, seed, job_rank - job_rank % ranks_};
}

Names Plan::check_inputs(int job_rank) const {
    Names notes = op_->warnings();
    if (!source_.inputs.items.empty()) {
        const Inputs all = inputs(0, job_rank);
        notes = concatenated({notes, all.check_files(job_rank % ranks_)});
        op_->check_inputs(all, job_rank % ranks_);
        op_->check_earlier_results(all, job_rank % ranks_, arithmetic_);
    }
    for (std::string& note : notes) note = fmt::format("{}: {}", source_.subject(), note);
    return notes;
}

Expectations Plan::expect(const Inputs& inputs, int rank, const golden::Arithmetic& arithmetic) const {
    return with_truncation(op_->expect(inputs, rank, arithmetic), arithmetic);
}

Expectations Plan::as_declared(Expectations expectations) const {
    return with_truncation(std::move(expectations), arithmetic_);
}

Expectations Plan::expect_from(Expectations parts, int count, const Inputs& inputs, int rank) const {
    return with_truncation(op_->expect_from(std::move(parts), count, inputs, rank), arithmetic_);
}

}  // namespace rankcheck
