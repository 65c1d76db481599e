// What the operators with attention's gradients have in common: keys, outputs and goldens.
#pragma once

#include "golden/gradients.h"
#include "kernels/parts.h"
#include "ops/heads.h"
#include "ops/query_rows.h"

namespace rankcheck {

constexpr std::array kGradients = {"dq", "dk", "dv"};

struct Backward {
    bool deterministic = false;

    static Backward read(Keys& keys);
    static KeyHelp deterministic_key();

    // For an operator with the key `backward`, which an input `dout` implies. Empty if the case has no gradients.
    static std::optional<Backward> read_if_asked(const Description& description);
    static std::vector<KeyHelp> keys();

    // `inputs` begin with q, k and v.
    std::vector<OutputSpec> outputs(const std::vector<InputSpec>& inputs) const;
};

// The rows of q, or of k and v, whose gradients are wanted.
struct GradientRows {
    std::optional<ChosenRows> sample;
    std::vector<int64_t> tokens;  // in the golden's problem

    // `token_of` is for an output whose rows are not the problem's tokens.
    GradientRows(const QueryRows& rows, uint64_t seed, const std::function<int64_t(int64_t row)>& token_of = nullptr);
};

// Each is [batch, rows, heads, channels].
Expectations gradient_goldens(golden::GradientProblem problem, const GradientRows& queries, const GradientRows& keys);

// For outputs that have no batch axis.
Expectations without_batch_axis(Expectations goldens);

// Of a case with so many pairs over all heads, of which the golden has this share of the rows.
double gradient_golden_flops(const Heads& heads, double pairs, double share);

// Of one rank that has a golden for so many of the tokens. `pairs` are those of one head in the whole sequence, and
// `own_pairs` those that the rank attends to.
Work sharded_gradient_work(const Heads& heads, int64_t tokens, double pairs, int64_t golden_rows, double own_pairs);

// Holds each gradient's sums in fp32 against the problem's golden, as if they were rounded to its type.
void check_gradient_sums(const AuditedRun& run, const golden::GradientProblem& problem,
                         const std::function<std::vector<float>(size_t gradient)>& sums_of, SelfAudit& found);

inline kernels::AddArgs zeros_in(float* sums, int64_t count) {
    return {.parts = 0, .target = reinterpret_cast<std::byte*>(sums), .columns = count};
}

inline kernels::AddArgs rounding_of(const float* sums, int64_t count, DType dtype, std::byte* target) {
    return {.source = sums, .dtype = dtype, .target = target, .columns = count};
}

// A gradient's sums in fp32 are in a buffer of this name.
inline std::string sums_name(std::string_view gradient) {
    return std::string(gradient) + " in fp32";
}

}  // namespace rankcheck
