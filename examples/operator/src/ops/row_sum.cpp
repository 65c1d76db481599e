// The sum of each row of a matrix, on each rank.
#include "golden/row_sum.h"

#include "kernels/row_sum.h"
#include "ops/registry.h"

namespace rankcheck {
namespace {

class RowSum final : public Operator {
  public:
    explicit RowSum(const Description& description) {
        const auto file = description.file_shape("x", {"rows", "columns"});
        rows_ = description.extent("rows", 32, file[0]);
        columns_ = description.extent("columns", 100, file[1]);
        x_ = description.input("x", {rows_, columns_}, Role::Payload, columns_, columns_);
    }

    std::vector<InputSpec> inputs(int /*rank*/) const override { return {x_}; }
    std::vector<OutputSpec> outputs(int /*rank*/) const override { return {{"out", {rows_}, x_.dtype}}; }
    std::vector<BufferSpec> workspace(int /*rank*/) const override { return {}; }

    void run(Execution& execution) const override {
        execution.launch(
            "sum", kernels::RowSumArgs{x_.dtype, execution.buffer("x"), execution.buffer("out"), rows_, columns_});
    }

    Expectations expect(const Inputs& inputs, int rank, const golden::Arithmetic& /*arithmetic*/) const override {
        return Expectations(golden::row_sum(x_.dtype, inputs.whole("x", rank), columns_));
    }

    Work work(int /*rank*/) const override {
        const auto values = static_cast<double>(elements(x_.shape));
        return {.flops = values, .golden_flops = values, .golden_values = values, .golden_elements = rows_};
    }

  private:
    int64_t rows_;
    int64_t columns_;
    InputSpec x_;
};

Fault last_row_skipped() {
    return kernel_fault<kernels::RowSumArgs>(
        "last-row-skipped", "the last row is not summed",
        [](const kernels::RowSumArgs& args, DType) { return args.rows > 1; },
        [](Rig& rig, kernels::RowSumArgs args) {
            --args.rows;
            rig.launch(args);
        });
}

}  // namespace

OperatorType row_sum_type() {
    return {.name = "row_sum",
            .summary = "the sum of each row, on each rank",
            .keys = {{"rows", "of x"}, {"columns", "values in a row"}},
            .tensor_keys = {"rows", "columns"},
            .inputs = {"x"},
            .make = make_operator<RowSum>,
            .probe =
                [](int /*ranks*/) {
                    return TimingProbe{"row_sum", {"columns=1024"}, "rows"};
                },
            .faults = {last_row_skipped()}};
}

}  // namespace rankcheck
