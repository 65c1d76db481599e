// The all-reduce of tensor-parallel serving, with the residual connection and the RMSNorm that follow it.
#include <cfloat>

#include "core/random.h"
#include "golden/rmsnorm.h"
#include "kernels/rmsnorm.h"
#include "ops/collective.h"
#include "ops/collective_goldens.h"
#include "ops/collective_steps.h"

namespace rankcheck {
namespace {

constexpr const char* kResidualInput = "residual_in";
constexpr const char* kResidualOutput = "residual";

struct Norm {
    double eps;
    double weight_offset;
};

class NormGoldens final : public RowGoldens {
  public:
    NormGoldens(const CollectiveShape& shape, Norm norm, const Inputs& inputs, const golden::Arithmetic& arithmetic)
        : sums_(shape, inputs, 0, arithmetic), norm_(norm), inputs_(inputs), weight_(inputs.whole("weight", 0)) {}

    Expectations expect(Range rows, Part part) override {
        const Range own = part_of(rows, part);
        const int64_t hidden = std::ssize(weight_);
        std::vector<float> residual(own.size() * hidden);
        inputs_.read_many(kResidualInput, 0, own.begin * hidden, residual);
        golden::RmsNormGolden golden = golden::rmsnorm(
            {std::move(sums_.expect(own, {}).at(kMainOutput)), residual, weight_, norm_.eps, norm_.weight_offset});
        golden.residual.shape = golden.out.shape = {rows.size(), hidden};
        Expectations result(std::move(golden.out));
        result[kResidualOutput] = std::move(golden.residual);
        return result;
    }

    std::vector<double> contribution(Range rows, int rank) override { return sums_.contribution(rows, rank); }

  private:
    CollectiveGoldens sums_;
    Norm norm_;
    const Inputs& inputs_;
    std::vector<float> weight_;
};

double read_fp32(Keys& keys, std::string_view key, double fallback, double least) {
    const double value = keys.real(key, fallback);
    if (value < least || value > FLT_MAX) {
        keys.fail(key, "{} must be finite in fp32{}, not {}", key, least == 0 ? " and not negative" : "", value);
    }
    return static_cast<float>(value);
}

class AllReduceRmsNorm final : public CollectiveOperator {
  public:
    explicit AllReduceRmsNorm(Description& description)
        : CollectiveOperator(description, {CollectiveShape::Kind::AllReduce, description.dtype}),
          norm_{read_fp32(description.keys, "eps", 1e-6, 0), read_fp32(description.keys, "weight_offset", 0, -FLT_MAX)},
          residual_(description.input(kResidualInput, {shape().rows, shape().hidden}, Role::Payload, shape().hidden,
                                      shape().hidden)) {
        // Every rank has the same of these two.
        residual_.generate = [generate = residual_.generate](const Draw& draw, std::span<double> values) {
            generate({draw.seed, draw.first_rank, draw.first_rank, draw.offset}, values);
        };
        weight_ = {"weight",
                   {shape().hidden},
                   shape().dtype,
                   [offset = norm_.weight_offset](const Draw& draw, std::span<double> values) {
                       Random(draw.seed, draw.first_rank, "weight").uniform(draw.offset, values);
                       for (double& value : values) value += 0.5 - offset;
                   }};
    }

    std::vector<InputSpec> inputs(int rank) const override {
        return concatenated({CollectiveOperator::inputs(rank), {residual_, weight_}});
    }

    std::vector<OutputSpec> outputs(int /*rank*/) const override {
        return {{kResidualOutput, residual_.shape, shape().dtype}, {kMainOutput, residual_.shape, shape().dtype}};
    }

    std::vector<BufferSpec> workspace(int rank) const override {
        return concatenated({CollectiveOperator::workspace(rank), {{"sum", residual_.device_bytes()}}});
    }

    void run(Execution& execution) const override {
        run_collective(shape(), execution, execution.buffer("sum"));
        execution.launch("rmsnorm", kernels::RmsNormArgs{.dtype = shape().dtype,
                                                         .rows = shape().rows,
                                                         .hidden = shape().hidden,
                                                         .eps = static_cast<float>(norm_.eps),
                                                         .weight_offset = static_cast<float>(norm_.weight_offset),
                                                         .sum = execution.buffer("sum"),
                                                         .residual_in = execution.buffer(kResidualInput),
                                                         .weight = execution.buffer("weight"),
                                                         .residual = execution.buffer(kResidualOutput),
                                                         .out = execution.buffer(kMainOutput)});
    }

    std::optional<Expectation> implied_by_first(const Inputs& inputs, std::span<const double> first) const override {
        const std::vector<float> weight = inputs.whole("weight", 0);
        return golden::rmsnorm_of_stored({{.dtype = shape().dtype,
                                           .shape = {std::ssize(first) / shape().hidden, shape().hidden},
                                           .axes = {"row", "column"},
                                           .exact = {first.begin(), first.end()}},
                                          {},
                                          weight,
                                          norm_.eps,
                                          norm_.weight_offset});
    }

    Work work(int rank) const override {
        Work all = CollectiveOperator::work(rank);
        all.golden_elements *= 3;  // the sum's is there while the two are made
        return all;
    }

    void check_inputs(const Inputs& inputs, int rank) const override {
        constexpr int64_t kStretch = 1 << 16;
        for (const InputSpec* input : {&residual_, &weight_}) {
            for (int64_t at = 0, count = elements(input->shape); rank > 0 && at < count; at += kStretch) {
                std::vector<float> first(std::min(kStretch, count - at));
                std::vector<float> own(first.size());
                inputs.require_shape(input->name, 0);
                inputs.read(input->name, 0, at, first);
                inputs.read(input->name, rank, at, own);
                if (own != first) {
                    inputs.refuse(
                        input->name,
                        fmt::format("rank {}'s differs from rank 0's, but all ranks must have the same", rank));
                }
            }
        }
    }

  private:
    std::unique_ptr<RowGoldens> goldens_of(const CollectiveShape& sums, const Inputs& inputs, int /*rank*/,
                                           const golden::Arithmetic& arithmetic) const override {
        return std::make_unique<NormGoldens>(sums, norm_, inputs, arithmetic);
    }

    Norm norm_;
    InputSpec residual_;
    InputSpec weight_;
};

StageStatus check_norm(const kernels::RmsNormArgs& args, const StageContext& context) {
    constexpr int64_t kValuesAtOnce = 1 << 18;
    const std::vector<float> weight = context.memory.values(args.weight, args.dtype, args.hidden);
    StageStatus status = StageStatus::Right;
    for (int64_t first = 0, step = ceil_div(kValuesAtOnce, args.hidden); first < args.rows; first += step) {
        const Shape shape = {std::min(step, args.rows - first), args.hidden};
        const auto values = [&](const std::byte* tensor) {
            return context.memory.values(tensor + first * args.hidden * size_of(args.dtype), args.dtype,
                                         elements(shape));
        };
        const std::vector<float> sum = values(args.sum);
        const Expectation given{.dtype = args.dtype,
                                .shape = shape,
                                .exact = {sum.begin(), sum.end()},
                                .bound = std::vector<double>(sum.size())};
        golden::RmsNormGolden golden =
            golden::rmsnorm({given, values(args.residual_in), weight, args.eps, args.weight_offset});
        status = std::max({status, judge_stage(std::move(golden.residual), values(args.residual), context.arithmetic),
                           judge_stage(std::move(golden.out), values(args.out), context.arithmetic)});
    }
    return status;
}

}  // namespace

OperatorType allreduce_rmsnorm_type() {
    OperatorType type = CollectiveOperator::type_of({CollectiveShape::Kind::AllReduce});
    type.name = "allreduce_rmsnorm";
    type.summary = "sum over ranks plus a residual, and the RMSNorm of that";
    type.keys.insert(type.keys.end(), {{"eps", "is added to the mean square (default: 1e-6)"},
                                       {"weight_offset", "is added to each weight; 1 for Gemma"}});
    type.inputs = {"x", kResidualInput, "weight"};
    type.replicated_inputs = {kResidualInput, "weight"};
    std::erase(type.arithmetic, "truncated_output");
    type.make = make_operator<AllReduceRmsNorm>;
    type.probe = [](int ranks) {
        return TimingProbe{"allreduce_rmsnorm",
                           {fmt::format("ranks={}", ranks), "hidden=4096"},
                           "bs",
                           {"format", "scale_type", "algorithm"}};
    };
    type.stage_checks.emplace_back(check_norm);
    type.faults = concatenated({type.faults, norm_faults()});
    return type;
}

}  // namespace rankcheck
