// The p-norm distance between every row of x1 and every row of x2, on each rank.
#include "golden/cdist.h"

#include <cmath>
#include <numeric>

#include "kernels/cdist.h"
#include "ops/registry.h"

namespace rankcheck {
namespace {

// An input that lies on the device with strides. The gaps hold NaN.
class StridedPoints {
  public:
    StridedPoints(const Description& description, const std::string& name, int64_t rows, int64_t dim)
        : spec_(description.input(name, {rows, dim}, Role::Payload, dim, dim)) {
        const std::string key = name + "_stride";
        strides_ = description.keys.integers(key, 1).value_or(Shape{dim, 1});
        if (strides_.size() != 2) {
            description.keys.fail(key, "{} must be [row stride, column stride], in elements", key);
        }
        const int64_t common = std::gcd(strides_[0], strides_[1]);
        if (strides_[1] / common < rows && strides_[0] / common < dim) {
            description.keys.fail(key, "{} = {} puts two elements of a {} matrix in one place", key,
                                  to_string(strides_), to_string(spec_.shape));
        }
        spec_.laid_out_bytes =
            (elements({rows - 1, strides_[0]}) + elements({dim - 1, strides_[1]}) + 1) * size_of(spec_.dtype);
        spec_.lay_out = [dim, dtype = spec_.dtype, strides = strides_,
                         bytes = spec_.laid_out_bytes](std::span<const float> values) {
            Bytes result(bytes, std::byte{0xFF});
            for (int64_t i = 0; i < std::ssize(values); ++i) {
                store(dtype, result.data(), i / dim * strides[0] + i % dim * strides[1], values[i]);
            }
            return result;
        };
    }

    const InputSpec& spec() const { return spec_; }
    const Shape& strides() const { return strides_; }
    kernels::Points on(Execution& execution) const {
        return {execution.buffer(spec_.name), spec_.shape[0], strides_[0], strides_[1]};
    }

  private:
    InputSpec spec_;
    Shape strides_;
};

double read_p(Keys& keys) {
    const double p = keys.real("p", 2);
    if (p < 0 || (p > 0 && round_to(DType::Fp32, p) == 0)) keys.fail("p", "p must be 0, positive or inf, not {}", p);
    return p;
}

class Cdist final : public Operator {
  public:
    explicit Cdist(const Description& description)
        : dim_(description.extent("dim", 128, description.file_shape("x1", {"m", "dim"})[1])),
          x1_(description, "x1", description.extent("m", 32, description.file_shape("x1", {"m", "dim"})[0]), dim_),
          x2_(description, "x2", description.extent("n", 48, description.file_shape("x2", {"n", "dim"})[0]), dim_),
          p_(read_p(description.keys)) {}

    std::vector<InputSpec> inputs(int /*rank*/) const override { return {x1_.spec(), x2_.spec()}; }
    std::vector<OutputSpec> outputs(int /*rank*/) const override {
        return {{kMainOutput, {x1_.spec().shape[0], x2_.spec().shape[0]}, x1_.spec().dtype}};
    }
    Shape strides(std::string_view input) const override { return (input == "x1" ? x1_ : x2_).strides(); }
    std::vector<BufferSpec> workspace(int /*rank*/) const override { return {}; }

    Work work(int rank) const override {
        const int64_t pairs = elements(outputs(rank).front().shape);
        const double flops = 3 * static_cast<double>(pairs) * static_cast<double>(dim_);
        return {.flops = flops,
                .golden_flops = flops,
                .golden_values = static_cast<double>(pairs),
                .golden_elements = pairs};
    }

    void run(Execution& execution) const override {
        execution.launch("cdist",
                         kernels::CdistArgs{x1_.spec().dtype, x1_.on(execution), x2_.on(execution), dim_,
                                            static_cast<float>(round_to(DType::Fp32, p_)), execution.buffer("out")});
    }

    Expectations expect(const Inputs& inputs, int rank, const golden::Arithmetic& arithmetic) const override {
        return Expectations(golden::cdist(
            {x1_.spec().dtype, dim_, p_, arithmetic, inputs.whole("x1", rank), inputs.whole("x2", rank)}));
    }

  private:
    int64_t dim_;
    StridedPoints x1_;
    StridedPoints x2_;
    double p_;
};

}  // namespace

OperatorType cdist_type() {
    return {.name = "cdist",
            .summary = "pairwise p-norm distances on each rank",
            .keys = {{"m", "rows of x1"},
                     {"n", "rows of x2"},
                     {"dim", "values in a row"},
                     {"p", "0, any positive number, or inf"},
                     {"x1_stride", "[row, column] in elements, on the device"},
                     {"x2_stride", "the same for x2"}},
            .tensor_keys = {"m", "n", "dim", "x1_stride", "x2_stride"},
            .inputs = {"x1", "x2"},
            .arithmetic = {"accumulator", "truncated_output"},
            .make = make_operator<Cdist>,
            .probe =
                [](int /*ranks*/) {
                    return TimingProbe{"cdist", {"n=512"}, "m", {"dim", "p"}};
                },
            .faults = cdist_faults()};
}

}  // namespace rankcheck
