#include "ops/gradients.h"

namespace rankcheck {

Backward Backward::read(Keys& keys) {
    return {keys.flag("deterministic", false)};
}

KeyHelp Backward::deterministic_key() {
    return {"deterministic", "dq must have the same bits in every run, as dk and dv always must"};
}

std::optional<Backward> Backward::read_if_asked(const Description& description) {
    Keys& keys = description.keys;
    const InputFiles& files = description.files;
    // Stored goldens list the keys that were read, so this one is read only where it is given.
    if ((!keys.has("backward") && !files.has("dout")) || !keys.flag("backward", true)) {
        if (files.has("dout")) keys.fail("backward", "backward is false, but dout is among the inputs");
        if (keys.has("deterministic")) keys.fail("deterministic", "deterministic needs backward = true");
        return std::nullopt;
    }
    if (files.has("q") != files.has("dout")) {
        const char* given = files.has("q") ? "q" : "dout";
        files.keys().fail(given, "the inputs have {} but not {}; for gradients give all of q, k, v, dout", given,
                          files.has("q") ? "dout" : "q");
    }
    if (keys.has("distinct_queries") && keys.integer("distinct_queries", 0, 0) > 0) {
        keys.fail("distinct_queries",
                  "equal queries have different gradients, so distinct_queries saves nothing; use sample_rows");
    }
    return read(keys);
}

std::vector<KeyHelp> Backward::keys() {
    return {{"backward", "take the input dout too, and give dq, dk and dv in place of the output"},
            deterministic_key()};
}

std::vector<OutputSpec> Backward::outputs(const std::vector<InputSpec>& inputs) const {
    std::vector<OutputSpec> specs;
    for (size_t i = 0; i < kGradients.size(); ++i) specs.push_back({kGradients[i], inputs[i].shape, inputs[i].dtype});
    specs[0].in_any_order = !deterministic;
    return specs;
}

GradientRows::GradientRows(const QueryRows& rows, uint64_t seed, const std::function<int64_t(int64_t row)>& token_of) {
    ChosenRows chosen = rows.choose(seed);
    tokens = chosen.queries;
    if (token_of) std::ranges::transform(tokens, tokens.begin(), token_of);
    if (!rows.all()) sample = std::move(chosen);
}

Expectations gradient_goldens(golden::GradientProblem problem, const GradientRows& queries, const GradientRows& keys) {
    problem.queries = queries.tokens;
    problem.keys = keys.tokens;
    golden::Gradients all = golden::attention_gradients(problem);
    Expectations result;
    for (const auto& [name, golden, rows] : {std::tuple{kGradients[0], &all.dq, &queries},
                                             {kGradients[1], &all.dk, &keys},
                                             {kGradients[2], &all.dv, &keys}}) {
        if (rows->sample) rows->sample->spread_over_queries(*golden);
        result[name] = std::move(*golden);
    }
    return result;
}

Expectations without_batch_axis(Expectations goldens) {
    for (auto& [name, golden] : goldens) {
        golden.shape.erase(golden.shape.begin());
        golden.axes.erase(golden.axes.begin());
    }
    return goldens;
}

// Every query takes a forward pass. The rest costs about what three more do.
double gradient_golden_flops(const Heads& heads, double pairs, double share) {
    return heads.flops(pairs) * (1 + 3 * share);
}

Work sharded_gradient_work(const Heads& heads, int64_t tokens, double pairs, int64_t golden_rows, double own_pairs) {
    const int64_t kv_width = heads.kv_heads * (heads.dim + heads.v_dim);
    return {.flops = heads.flops(own_pairs) + heads.backward_flops(own_pairs),
            .golden_flops = gradient_golden_flops(heads, pairs * static_cast<double>(heads.heads),
                                                  static_cast<double>(golden_rows) / static_cast<double>(tokens)),
            .golden_values = static_cast<double>(tokens) * static_cast<double>(kv_width * (1 + heads.per_kv())),
            .golden_elements = golden_rows * (heads.heads * heads.dim + kv_width),
            .golden_terms = 4};
}

void check_gradient_sums(const AuditedRun& run, const golden::GradientProblem& problem,
                         const std::function<std::vector<float>(size_t)>& sums_of, SelfAudit& found) {
    golden::Gradients golden = golden::attention_gradients(problem);
    const std::array all = {&golden.dq, &golden.dk, &golden.dv};
    for (size_t i = 0; i < all.size(); ++i) {
        std::vector<float> sums = sums_of(i);
        for (float& sum : sums) sum = static_cast<float>(round_to(problem.forward.dtype, sum));
        found.note(judge_stage(std::move(*all[i]), sums, run.arithmetic),
                   fmt::format("backward, in {}", kGradients[i]));
    }
}

}  // namespace rankcheck
