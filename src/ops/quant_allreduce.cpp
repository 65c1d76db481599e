// Every rank gets the sum over ranks of x, which crosses the wire as codes and scales.
#include <algorithm>
#include <cmath>

#include "core/random.h"
#include "golden/allreduce.h"
#include "ops/allreduce_steps.h"
#include "ops/registry.h"
#include "ops/wire.h"

namespace rankcheck {
namespace {

using golden::Algorithm;

const std::vector<DType> kScaleTypes = {DType::Fp32, DType::Fp8E8M0};

// Empty for "none".
std::optional<DType> read_format(Keys& keys) {
    std::vector<DType> formats = {DType::Int8,    DType::Int4,    DType::Fp8E4M3,
                                  DType::Fp8E5M2, DType::Fp4E2M1, DType::HiFloat8};
    if (std::count(formats.begin(), formats.end(), parse_dtype(keys.word("format"))) > 0) {
        return keys.dtype("format", formats);
    }
    Names names;
    for (const DType format : formats) names.push_back(name_of(format));
    names.emplace_back("none");
    const size_t index = keys.choice("format", names);
    return index < formats.size() ? std::optional(formats[index]) : std::nullopt;
}

class QuantAllReduce final : public Operator {
  public:
    explicit QuantAllReduce(Description& description) : format_(read_format(description.keys)) {
        Keys& keys = description.keys;
        const DType scale_type = read_scale_type(keys, description.files);
        const auto file = description.file_shape("x", {"bs", "hidden"});
        rows_ = description.extent("bs", 16, file[0]);
        const int64_t hidden = description.extent("hidden", 1024, file[1]);
        elements({rows_, hidden});

        keys.dtype("scale_type", kScaleTypes);  // its place among the resolved keys is part of the stored format
        const int64_t group = keys.integer("group", scale_type == DType::Fp32 ? 128 : 32, 1);
        algorithm_ = static_cast<Algorithm>(keys.choice("algorithm", {"oneshot", "twoshot", "ring"}));
        prequantized_ = keys.flag("prequantized", description.files.has("scales") || format_ == DType::HiFloat8);
        refuse_meaningless(description, scale_type);

        const DType code = format_.value_or(DType::Int8);
        const kernels::GroupLayout layout{hidden, std::min(group, hidden), info(code).bits};
        shape_ = {{layout, code, scale_type, 0, rows_ * layout.per_row()}, description.dtype, description.ranks};
        inputs_ = {description.input("x", {rows_, hidden}, Role::Payload, layout.group, hidden)};
        if (prequantized_) take_codes_and_scales(description);
    }

    std::vector<InputSpec> inputs(int /*rank*/) const override { return inputs_; }
    std::vector<OutputSpec> outputs(int /*rank*/) const override {
        return {{kMainOutput, inputs_[0].shape, shape_.dtype}};
    }
    std::vector<BufferSpec> workspace(int rank) const override { return steps().workspace(shape_, rank); }
    void run(Execution& execution) const override { steps().run(shape_, execution); }

    Work work(int /*rank*/) const override {
        const int64_t count = shape_.groups.elements();
        return {.bytes = static_cast<double>(count * size_of(shape_.dtype)),
                .golden_values = static_cast<double>(count),
                .golden_elements = count,
                .golden_terms = format_ && !prequantized_ ? 3 : 2};
    }

    Expectations expect(const Inputs& inputs, int /*rank*/, const golden::Arithmetic& arithmetic) const override {
        return expect_part(inputs, {}, arithmetic);
    }

    bool splits_golden() const override { return true; }

    Expectations expect_part(const Inputs& inputs, Part part, const golden::Arithmetic& arithmetic) const override {
        golden::AllReduceProblem problem = problem_of(inputs, 0, shape_.ranks);
        problem.algorithm = algorithm_;
        problem.arithmetic = arithmetic;
        problem.groups = even_part(shape_.groups.count, part.count, part.index);
        if (problem.quantizer) problem.quantizer->reciprocal = arithmetic.reciprocal;
        return Expectations(golden::allreduce(problem));
    }

    std::vector<double> contribution(const Inputs& inputs, int rank) const override {
        return golden::allreduce(problem_of(inputs, rank, 1)).reference();
    }

  private:
    // The keys say of which type files of codes and scales are, so they are read before any file is opened.
    DType read_scale_type(Keys keys, InputFiles& files) const {
        const DType scale_type = keys.dtype("scale_type", kScaleTypes);
        if (!format_ || !files.has("scales")) return scale_type;
        files.assume_type("x", *format_, keys.has("format") ? format_ : std::nullopt);
        // One fp32 scale for 128 values takes as many bytes as one e8m0 scale for 32.
        const bool known = keys.has("scale_type") || is_integer(*format_) || format_ == DType::HiFloat8;
        files.assume_type("scales", scale_type, known ? std::optional(scale_type) : std::nullopt);
        return scale_type;
    }

    void refuse_meaningless(const Description& description, DType scale_type) const {
        const Keys& keys = description.keys;
        const InputFiles& files = description.files;
        if (scale_type == DType::Fp8E8M0 && (!format_ || is_integer(*format_) || format_ == DType::HiFloat8)) {
            keys.fail("scale_type", "scale_type e8m0 needs format fp8_e4m3, fp8_e5m2 or fp4_e2m1, not {}",
                      format_ ? name_of(*format_) : "none");
        }
        if (!format_ && prequantized_) {
            keys.fail("format", "format none has no codes, so it cannot be prequantized or take scales");
        }
        if (format_ == DType::HiFloat8 && !prequantized_) {
            keys.fail("prequantized", "format hifloat8 needs prequantized = true");
        }
        if ((prequantized_ || !format_) && algorithm_ != Algorithm::OneShot) {
            keys.fail("algorithm", "algorithm must be oneshot for {}", format_ ? "prequantized input" : "format none");
        }
        if (files.has("scales") && !prequantized_) {
            keys.fail("prequantized", "prequantized is false, but scales are among the inputs");
        }
        if (prequantized_ && files.has("x") != files.has("scales")) {
            keys.fail("prequantized", "prequantized input needs both x and scales as inputs, or neither");
        }
    }

    // Generated codes spread over the format's range, and the scales give them the size that `data` asks for.
    void take_codes_and_scales(Description& description) {
        const kernels::Groups groups = shape_.groups;
        const double qmax = info(groups.format).max;
        const double gain = data_gain(description.data, description.dtype);

        InputSpec& x = inputs_[0];
        x.dtype = groups.format;
        x.reading = InputSpec::Reading::Exact;
        const double spread = groups.format == DType::HiFloat8 ? 16 : qmax / 3;
        const double least = is_integer(groups.format) ? -qmax - 1 : -qmax;
        x.generate = [=, values_of = x.generate](const Draw& draw, std::span<double> values) {
            values_of(draw, values);
            for (double& value : values) value = std::clamp(value / gain * spread, least, qmax);
        };
        x.laid_out_bytes = groups.code_bytes();
        x.lay_out = [groups](std::span<const float> values) { return pack_codes(groups, values); };
        const auto scales = [=](const Draw& draw, std::span<double> values) {
            Random(draw.seed, draw.rank, "scales").uniform(draw.offset, values);
            for (double& value : values) value = (0.25 + 1.5 * value) * gain / spread;
        };
        inputs_.push_back(
            {"scales", {rows_, groups.layout.per_row()}, groups.scale_type, scales, InputSpec::Reading::Exact});
    }

    golden::AllReduceProblem problem_of(const Inputs& inputs, int first_rank, int ranks) const {
        const auto reader = [&inputs, first_rank](const char* name) {
            return [&inputs, first_rank, name](int rank, int64_t offset, std::span<float> values) {
                inputs.read(name, first_rank + rank, offset, values);
            };
        };
        const kernels::Groups& groups = shape_.groups;
        golden::AllReduceProblem problem{.ranks = ranks,
                                         .rows = rows_,
                                         .hidden = groups.layout.hidden,
                                         .group = groups.layout.group,
                                         .dtype = shape_.dtype,
                                         .x = reader("x")};
        if (prequantized_) problem.scales = reader("scales");
        if (format_ && !prequantized_) problem.quantizer = {groups.format, groups.scale_type};
        return problem;
    }

    const AllReduceSteps& steps() const {
        if (!format_) return kPlainSteps;
        if (prequantized_) return kPrequantizedSteps;
        return algorithm_ == Algorithm::OneShot   ? kOneShotSteps
               : algorithm_ == Algorithm::TwoShot ? kTwoShotSteps
                                                  : kRingSteps;
    }

    std::optional<DType> format_;
    int64_t rows_;
    Algorithm algorithm_;
    bool prequantized_;
    AllReduceShape shape_;
    std::vector<InputSpec> inputs_;
};

}  // namespace

OperatorType quant_allreduce_type() {
    return {
        .name = "quant_allreduce",
        .summary = "sum over ranks, sent as block-quantized codes and scales",
        .communicates = true,
        .same_on_all_ranks = true,
        .keys = {{"bs", "rows"},
                 {"same_bits", "fail if the ranks end with different bits"},
                 {"hidden", "values in a row"},
                 {"format", "int8, int4, fp8_e4m3, fp8_e5m2, fp4_e2m1, hifloat8 or none"},
                 {"scale_type", "fp32 or e8m0"},
                 {"group", "values that share a scale"},
                 {"algorithm", "oneshot, twoshot or ring"},
                 {"prequantized", "x holds codes, and comes with scales"}},
        .format_key = "format",
        .tensor_keys = {"bs", "hidden", "same_bits", "prequantized"},
        .inputs = {"x"},
        .optional_inputs = {"scales"},
        .arithmetic = {"accumulator", "reciprocal", "truncated_output"},
        .make = make_operator<QuantAllReduce>,
        .probe =
            [](int ranks) {
                return TimingProbe{
                    "quant_allreduce", {fmt::format("ranks={}", ranks), "hidden=4096"}, "bs", {"format", "algorithm"}};
            },
        .stage_checks = {quantize_check(), sum_check()},
        .faults = quantizer_faults(),
        .baseline = narrow_sum(),
        .model = [](const golden::Arithmetic&) { return narrow_sum(); }};
}

}  // namespace rankcheck
