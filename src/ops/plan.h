// A case whose keys have been read and checked, for a job of a given size.
#pragma once

#include <memory>

#include "core/case.h"
#include "ops/registry.h"

namespace rankcheck {

// The keys that every operator takes.
const std::vector<KeyHelp>& common_keys();

// Those and the operator's own.
Names key_names(const OperatorType& type);

class Plan {
  public:
    // Without `job_ranks`, the job is as large as the case's `ranks`, else `fallback_ranks`, else as its input files
    // make it, else 1.
    Plan(Case source, const TensorReader& reader, std::optional<int> job_ranks, std::optional<int> fallback_ranks = {});

    const Case& source() const { return source_; }
    const std::string& name() const { return source_.name; }
    const OperatorType& type() const { return *type_; }
    const Operator& op() const { return *op_; }
    DType dtype() const { return dtype_; }
    int ranks() const { return ranks_; }  // of a group
    int job_ranks() const { return job_ranks_; }

    // Every key with its value, defaults included, and the declared arithmetic as the table "arithmetic".
    const Value& resolved() const { return resolved_; }

    // All that decides the answer besides the seed and the content of files, as TOML.
    std::string identity() const;

    // The quantization's name, or empty for an operator that has none.
    std::string format() const;

    // In a golden's file.
    bool stores_input(std::string_view name) const {
        return files_->has(name) || !(stores_least_ || op_->has_bulky_inputs());
    }
    // A run's file then has only what cannot be made again: the outputs, and the inputs from files.
    bool stores_least() const { return stores_least_; }

    // Whether a run holds only a block of an output and of its golden at a time. It is the same on every rank.
    bool is_judged_in_blocks() const;

    std::vector<OutputSpec> outputs(int job_rank) const { return op_->outputs(job_rank % ranks_); }
    Names output_names() const;
    // Refuses a name that is not among them.
    void require_output(const std::string& name) const;

    // The bytes that one rank needs at most.
    struct Footprint {
        int64_t device;
        int64_t host;
        int64_t golden;      // the part of that for the golden
        int64_t unheld = 0;  // further bytes of the device, which a CPU never touches
    };
    Footprint footprint(int job_rank, bool in_blocks = false) const;

    // Of the group that holds a rank of the job. They refer to this plan.
    Inputs inputs(uint64_t seed, int job_rank) const;

    // Reads one rank's files through, and refuses what is wrong with them. Returns the operator's warnings, and one for
    // each input whose values are changed by rounding.
    Names check_inputs(int job_rank) const;

    Expectations expect(const Inputs& inputs, int rank) const { return expect(inputs, rank, arithmetic_); }
    Expectations expect(const Inputs& inputs, int rank, const golden::Arithmetic& arithmetic) const;
    Expectations expect_from(Expectations parts, int count, const Inputs& inputs, int rank) const;
    // Widens what the operator gave by the declarations that all operators share.
    Expectations as_declared(Expectations expectations) const;
    const golden::Arithmetic& arithmetic() const { return arithmetic_; }
    // Those that mean something for this case.
    Names arithmetic_keys() const;

    // Whether the case demands that the ranks of a group end with equal bits.
    bool same_bits() const { return same_bits_; }

  private:
    Case source_;
    const OperatorType* type_;
    std::unique_ptr<InputFiles> files_;
    std::unique_ptr<Operator> op_;
    DType dtype_;
    int ranks_;
    int job_ranks_;
    golden::Arithmetic arithmetic_;
    bool same_bits_ = false;
    bool stores_least_ = false;
    Value resolved_;
};

}  // namespace rankcheck
