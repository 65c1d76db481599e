// Attention's gradients on one rank. The code under test also gets the exact forward pass's results, rounded.
#include "kernels/attention_backward.h"

#include "judge/diagnosis.h"
#include "judge/verdict.h"
#include "ops/declarations.h"
#include "ops/dense_attention.h"
#include "ops/gradients.h"
#include "ops/lse.h"

namespace rankcheck {
namespace {

class AttentionBackward final : public Operator {
  public:
    explicit AttentionBackward(const Description& description)
        : dense_(description),
          backward_(Backward::read(description.keys)),
          lse_(Lse::read_conventions(description.keys, dense_.lse_shape())),
          queries_(description, dense_.q_len, ""),
          keys_(queries_.of_length(dense_.kv_len)) {
        queries_.set_pieces(dense_.packing.query_offsets());
        keys_.set_pieces(dense_.packing.key_offsets());
        dense_.arrange_inputs();
        InputSpec dout = dense_.heads.dout(description, {dense_.batch, dense_.q_len});
        dense_.axes.arrange(dout);
        const auto forward = std::bind_front(&AttentionBackward::forward_results, this);
        inputs_ = dense_.inputs;
        inputs_.insert(inputs_.begin() + 3,
                       {dout,
                        {.name = kMainOutput, .shape = dout.shape, .dtype = dout.dtype, .derive = forward},
                        {.name = kLseOutput,
                         .shape = dense_.lse_shape(),
                         .reading = InputSpec::Reading::Sparse,
                         .derive = forward}});
    }

    std::vector<InputSpec> inputs(int /*rank*/) const override { return inputs_; }
    std::vector<OutputSpec> outputs(int /*rank*/) const override { return backward_.outputs(inputs_); }
    bool has_gradients() const override { return true; }
    bool has_row_map() const override { return !queries_.all() || !keys_.all(); }

    int64_t golden_bytes() const override {
        const Heads& heads = dense_.heads;
        const int64_t of_forward = 2 * elements(dense_.out_shape()) * size_of(DType::Fp64);
        return of_forward + golden::gradients_working_bytes(heads.per_kv() * dense_.q_len, dense_.kv_len,
                                                            std::max(heads.dim, heads.v_dim));
    }

    Work work(int /*rank*/) const override {
        const Heads& heads = dense_.heads;
        const double pairs = dense_.visible_pairs() * static_cast<double>(dense_.batch * heads.heads);
        const double share = static_cast<double>(queries_.golden_rows() + keys_.golden_rows()) /
                             static_cast<double>(dense_.q_len + dense_.kv_len);
        double values = 0;
        for (const InputSpec& input : std::span(inputs_).first(4)) values += static_cast<double>(elements(input.shape));
        return {.flops = heads.backward_flops(pairs),
                .golden_flops = gradient_golden_flops(heads, pairs, share),
                .golden_values = values,
                .golden_elements = dense_.batch * (queries_.golden_rows() * heads.heads * heads.dim +
                                                   keys_.golden_rows() * heads.kv_heads * (heads.dim + heads.v_dim)),
                .golden_terms = 4};
    }

    std::vector<BufferSpec> workspace(int rank) const override {
        std::vector<BufferSpec> specs = {floats_buffer("delta", dense_.lse_shape()), dense_.packing.workspace()};
        for (const OutputSpec& output : outputs(rank)) {
            specs.push_back(floats_buffer(sums_name(output.name), output.shape));
        }
        return specs;
    }

    void run(Execution& execution) const override {
        const auto sums = [&](size_t i) { return execution.floats(sums_name(kGradients[i])); };
        kernels::AttentionBackwardArgs args{.forward = dense_.kernel_args(execution),
                                            .dout = execution.buffer("dout"),
                                            .delta = execution.floats("delta"),
                                            .dq = sums(0),
                                            .dk = sums(1),
                                            .dv = sums(2),
                                            .deterministic = backward_.deterministic};
        lse_.attach(execution, args.forward);
        for (size_t i = 0; i < kGradients.size(); ++i) {
            execution.launch("zero", zeros_in(sums(i), elements(inputs_[i].shape)));
        }
        execution.launch("backward", args);
        for (size_t i = 0; i < kGradients.size(); ++i) {
            execution.launch("round", rounding_of(sums(i), elements(inputs_[i].shape), dense_.heads.dtype,
                                                  execution.buffer(kGradients[i])));
        }
    }

    Expectations expect(const Inputs& inputs, int rank, const golden::Arithmetic& arithmetic) const override {
        golden::GradientProblem problem{dense_.problem(inputs, rank, arithmetic), dense_.reader(inputs, "dout", rank),
                                        dense_.bias(inputs, rank)};
        problem.forward.heads_first = dense_.axes.heads_first() && !has_row_map();
        Expectations result = gradient_goldens(problem, {queries_, inputs.seed()}, {keys_, inputs.seed()});
        for (auto& [name, golden] : result) {
            if (has_row_map()) dense_.axes.arrange(golden);
        }
        return result;
    }

    // Otherwise a right kernel would be blamed for what it was given.
    void check_earlier_results(const Inputs& inputs, int rank, const golden::Arithmetic& arithmetic) const override {
        if (!inputs.is_from_file(kMainOutput) && !inputs.is_from_file(kLseOutput)) return;
        for (auto& [name, golden] : forward_golden(inputs, rank, arithmetic, false)) {
            if (!inputs.is_from_file(name)) continue;
            if (arithmetic.truncated_output && name == kMainOutput) golden::allow_truncation(golden);
            const std::vector<float> given = inputs.whole(name, rank);
            const std::vector<double> values(given.begin(), given.end());
            const Verdict verdict = judge(golden, values, {});
            if (verdict.status != Status::Fail) continue;
            const std::string looks = describe_error(golden, values).text;
            inputs.refuse(name,
                          fmt::format("on rank {} it is not what the forward pass of q, k and v gives: {}{}{}; check "
                                      "the keys, or leave it out",
                                      rank, verdict.reasons.front(), looks.empty() ? "" : "; it looks like ", looks));
        }
    }

  private:
    Expectations forward_golden(const Inputs& inputs, int rank, const golden::Arithmetic& arithmetic,
                                bool values_only) const {
        golden::AttentionProblem problem = dense_.problem(inputs, rank, arithmetic);
        problem.values_only = values_only;
        problem.heads_first = dense_.axes.heads_first();
        golden::AttentionGolden golden = golden::attention_with_lse(problem);
        lse_.restate(golden.lse);
        Expectations all(std::move(golden.out));
        all[kLseOutput] = lse_by_head(std::move(golden.lse));
        return all;
    }

    DerivedInputs forward_results(const Inputs& inputs, int rank) const {
        DerivedInputs results;
        for (auto& [name, golden] : forward_golden(inputs, rank, {}, true)) results[name] = std::move(golden.exact);
        return results;
    }

    DenseAttention dense_;
    Backward backward_;
    Lse lse_;
    QueryRows queries_;
    QueryRows keys_;
    std::vector<InputSpec> inputs_;
};

}  // namespace

TimingProbe gradient_probe(int /*ranks*/) {
    return {"attention_backward", {"heads=2"}, "q_len", {"head_dim"}};
}

OperatorType attention_backward_type() {
    const std::vector<KeyHelp> keys = concatenated<KeyHelp>(
        {DenseAttention::keys(),
         {Backward::deterministic_key(),
          {"lse_base", "of the input lse's logarithm: e (default) or 2"},
          {"lse_empty", "its value for a row that sees nothing (default: -inf)"},
          {"sample_rows", "check so many rows of each gradient, edges included; the others need only be finite"}}});
    return {.name = "attention_backward",
            .summary = "attention's gradients dq, dk and dv, on each rank",
            .keys = keys,
            .opt_in_keys = {"axes", "mask_dtype", "v_head_dim", "causal_align", "chunk", "cu_seqlens_k", "sinks",
                            "alibi_slopes", "lse_base", "lse_empty"},
            .tensor_keys = {"v_head_dim", "sinks", "alibi_slopes", "batch", "q_len", "kv_len", "heads", "kv_heads",
                            "head_dim", "mask", "mask_shape", "mask_dtype", "sample_rows"},
            .inputs = {"q", "k", "v", "dout"},
            .optional_inputs = concatenated<std::string>({{kMainOutput, kLseOutput, "mask"}, Scores::input_names()}),
            .arithmetic = gradient_arithmetic_keys(),
            .make = make_operator<AttentionBackward>,
            .probe = gradient_probe,
            .faults = backward_faults(),
            .baseline = narrow_backward(),
            .model = backward_model};
}

}  // namespace rankcheck
