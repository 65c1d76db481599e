// An operator: one case's shapes and inputs, its steps over a Device and a Transport, and its golden.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "golden/arithmetic.h"
#include "ops/data.h"
#include "ops/execution.h"
#include "ops/inputs.h"
#include "ops/outputs.h"
#include "ops/row_goldens.h"
#include "ops/row_sample.h"
#include "ops/self_audit.h"

namespace rankcheck {

// What a case costs one rank.
struct Work {
    double flops = 0;  // of the operator, if it computes
    double bytes = 0;  // of its input, if it moves data

    // The rest is of its golden, or of its part of a split one.
    double golden_flops = 0;
    double golden_values = 0;     // inputs that it reads
    int64_t golden_elements = 0;  // of all outputs
    int golden_terms = 2;         // the values that it keeps for each element: the answer, its bound, and so on

    // In FLOP. Generating or reading one input value takes about as long as 100 FLOP.
    double golden_cost() const { return golden_flops + 100 * golden_values; }
};

// A part of a case that is also run by itself, such as one request of a batch. Rows are those of a first axis.
struct Excerpt {
    Value keys;                               // those that differ from the case's
    std::map<std::string, Range> input_rows;  // it takes the other inputs whole
    std::vector<OutputSpec> outputs;
    Range output_rows;  // where its first output goes
};

// Ranks count from the first of the case's group. An operator that talks to other ranks writes each byte of its
// workspace at most once, so that every stage can still be checked after a failure; or else it has an audit().
class Operator : public Implementation {
  public:
    virtual std::vector<InputSpec> inputs(int rank) const = 0;
    // At least one. Every rank has the same names.
    virtual std::vector<OutputSpec> outputs(int rank) const = 0;
    virtual Expectations expect(const Inputs& inputs, int rank, const golden::Arithmetic& arithmetic) const = 0;
    virtual Work work(int rank) const = 0;

    // The first extent of the first input, after any batch axis that the key `batch` adds.
    virtual int64_t rows(int rank) const { return inputs(rank).front().shape.front(); }

    // The strides of an input on the device, in elements. Empty for row-major.
    virtual Shape strides(std::string_view /*input*/) const { return {}; }

    // Where the ranks of a group need the same golden rows, each computes a part. The terms of all `count` parts are
    // then joined end to end, and expect_from makes any rank's golden of them.
    virtual bool splits_golden() const { return false; }
    // Under a batch axis, a part must be an even_part of so many pieces of equal size, such as heads.
    virtual int64_t golden_pieces() const { return 1; }
    virtual Expectations expect_part(const Inputs& /*inputs*/, Part /*part*/,
                                     const golden::Arithmetic& /*arithmetic*/) const {
        could_not_run("the operator splits its golden, but does not define the parts");
    }
    virtual Expectations expect_from(Expectations parts, int /*count*/, const Inputs& /*inputs*/, int /*rank*/) const {
        return parts;
    }

    // Whether only some rows have a golden.
    virtual bool has_row_map() const { return false; }
    // Whether generated inputs are too large to be worth a place in a golden's file.
    virtual bool has_bulky_inputs() const { return has_row_map(); }
    // The queries of an attention call that its stage check may limit itself to. Empty for all.
    virtual std::vector<int64_t> audited_queries(const Inputs& /*inputs*/) const { return {}; }

    // For an operator whose steps use their memory again, so that not every call can be checked afterwards.
    virtual std::optional<SelfAudit> audit(const AuditedRun& /*run*/) const { return std::nullopt; }

    // Its outputs are attention's gradients, which have declarations of their own.
    virtual bool has_gradients() const { return false; }

    // For the first output's rows of Expectation::row_length. Null if the operator has no samples.
    virtual std::unique_ptr<RowSample> sample(const Inputs& /*inputs*/, int /*rank*/,
                                              std::span<const int64_t> /*rows*/) const {
        return nullptr;
    }

    // Host memory that expect() takes besides its result.
    virtual int64_t golden_bytes() const { return 0; }

    virtual std::vector<Excerpt> excerpts() const { return {}; }

    // A likely one, for a report: "as if ...".
    virtual std::string_view cause_of_nan() const { return ""; }

    // About keys that it takes, but that do not do what they seem to.
    virtual Names warnings() const { return {}; }

    // Refuses files whose values do not fit together.
    virtual void check_inputs(const Inputs& /*inputs*/, int /*rank*/) const {}
    // Refuses files that stand for an earlier step's results, and are further from them than this arithmetic allows.
    virtual void check_earlier_results(const Inputs& /*inputs*/, int /*rank*/,
                                       const golden::Arithmetic& /*arithmetic*/) const {}

    // The keys of its row's `arithmetic` that mean nothing for this case.
    virtual Names idle_arithmetic() const { return {}; }

    // With these, a large case is judged a block at a time, and never holds its whole golden. They refer to `inputs`.
    virtual bool has_row_goldens() const { return false; }
    virtual std::unique_ptr<RowGoldens> row_goldens(const Inputs& /*inputs*/, int /*rank*/,
                                                    const golden::Arithmetic& /*arithmetic*/) const {
        return nullptr;
    }
    // Where the main output is computed from the first: its golden, given some rows of that as a rank returned them.
    virtual std::optional<Expectation> implied_by_first(const Inputs& /*inputs*/,
                                                        std::span<const double> /*first*/) const {
        return std::nullopt;
    }
    // The other quantizers that a wrong output may have come from.
    virtual std::vector<Rival> rivals(const Inputs& /*inputs*/, int /*rank*/,
                                      const golden::Arithmetic& /*arithmetic*/) const {
        return {};
    }
};

struct KeyHelp {
    std::string name;
    std::string help;
};

// What an operator is made from.
struct Description {
    Keys& keys;
    InputFiles& files;
    int ranks;
    DType dtype;
    DataKind data;

    // A shape key: the extent that the input files give if they give one, else the key, else `fallback`.
    // A raw file without a shape is never read by a `fallback` that is a mere default.
    int64_t extent(std::string_view key, int64_t fallback, std::optional<int64_t> from_files = std::nullopt) const;

    // The same where `fallback` follows from other keys.
    int64_t implied_extent(std::string_view key, int64_t fallback, std::optional<int64_t> from_files) const;

    InputSpec input(const std::string& name, const Shape& shape, Role role, int64_t group, int64_t token) const;

    // The shape of rank 0's file for an input, if it has one that states a shape.
    class FileShape {
      public:
        explicit FileShape(Shape shape) : shape_(std::move(shape)) {}
        std::optional<int64_t> operator[](size_t axis) const {
            return shape_.empty() ? std::nullopt : std::optional(shape_[axis]);
        }

      private:
        Shape shape_;
    };
    FileShape file_shape(const std::string& name, const Names& axes) const;
};

}  // namespace rankcheck
