#include "ops/declarations.h"

namespace rankcheck {

const Names& attention_arithmetic_keys() {
    static const Names kKeys = {"accumulator", "accumulate_every", "scores",           "probabilities", "scaled_q",
                                "fast_tanh",   "truncated_output", "flush_subnormals", "partials",      "products",
                                "tf32",        "fast_exp",         "fp8_sums"};
    return kKeys;
}

const Names& gradient_arithmetic_keys() {
    static const Names kKeys = {"head_gradients", "gradient_sums", "accumulate_every", "partials",        "accumulator",
                                "probabilities",  "fast_tanh",     "fast_exp",         "truncated_output"};
    return kKeys;
}

golden::Arithmetic read_arithmetic(Keys& declared, DType dtype) {
    const auto type = [&](std::string_view key, DType fallback) {
        return declared.has(key) ? declared.dtype(key, {DType::Fp32, DType::Fp16, DType::Bf16}) : fallback;
    };
    const auto flag = [&](std::string_view key) { return declared.has(key) && declared.flag(key, false); };
    golden::Arithmetic arithmetic;
    arithmetic.accumulator = type("accumulator", arithmetic.accumulator);
    if (declared.has("accumulate_every")) arithmetic.accumulate_every = declared.integer("accumulate_every", 1, 1);
    arithmetic.scores = type("scores", arithmetic.scores);
    arithmetic.probabilities =
        declared.has("probabilities")
            ? declared.dtype("probabilities", {DType::Fp32, DType::Fp16, DType::Bf16, DType::Fp8E4M3})
            : dtype;
    arithmetic.scaled_q = flag("scaled_q");
    arithmetic.fast_tanh = flag("fast_tanh");
    arithmetic.reciprocal = flag("reciprocal");
    arithmetic.truncated_output = flag("truncated_output");
    arithmetic.flush_subnormals = flag("flush_subnormals");
    for (const auto& [key, member] : {std::pair{"partials", &arithmetic.partials},
                                      {"products", &arithmetic.products},
                                      {"head_gradients", &arithmetic.head_gradients},
                                      {"gradient_sums", &arithmetic.gradient_sums}}) {
        if (const DType narrow = type(key, DType::Fp32); narrow != DType::Fp32) *member = narrow;
    }
    arithmetic.tf32 = flag("tf32");
    arithmetic.fast_exp = flag("fast_exp");
    arithmetic.fp8_sums = flag("fp8_sums");
    arithmetic.rounded_cache = flag("rounded_cache");
    return arithmetic;
}

std::vector<Declaration> further_declarations(const Names& keys, DType dtype, const golden::Arithmetic& declared) {
    std::vector<Declaration> result;
    using golden::Arithmetic;
    using enum Declaration::Sign;
    const auto offer = [&](const std::string& key, auto member, auto value, const std::string& spelled,
                           Declaration::Sign sign) {
        if (!contains(keys, key) || declared.*member == value) return;
        result.push_back({key + " = " + spelled, declared, sign});
        result.back().arithmetic.*member = value;
    };
    offer("reciprocal", &Arithmetic::reciprocal, true, "true", Few);
    offer("fast_tanh", &Arithmetic::fast_tanh, true, "true", Noise);
    offer("fast_exp", &Arithmetic::fast_exp, true, "true", Noise);
    if (dtype == DType::Fp32) {
        offer("tf32", &Arithmetic::tf32, true, "true", Noise);
        return result;
    }
    const std::string narrow = '"' + name_of(dtype) + '"';
    offer("scaled_q", &Arithmetic::scaled_q, true, "true", Replayed);
    offer("scores", &Arithmetic::scores, dtype, narrow, Replayed);
    offer("truncated_output", &Arithmetic::truncated_output, true, "true", Truncation);
    offer("flush_subnormals", &Arithmetic::flush_subnormals, true, "true", Few);
    offer("rounded_cache", &Arithmetic::rounded_cache, true, "true", Noise);
    offer("head_gradients", &Arithmetic::head_gradients, dtype, narrow, Noise);
    offer("partials", &Arithmetic::partials, dtype, narrow, Noise);
    offer("products", &Arithmetic::products, dtype, narrow, Noise);
    offer("accumulator", &Arithmetic::accumulator, dtype, narrow, Noise);
    for (const int64_t every : {256, 32}) {
        const size_t before = result.size();
        offer("gradient_sums", &Arithmetic::gradient_sums, dtype,
              fmt::format("{} and accumulate_every = {}", narrow, every), Noise);
        if (result.size() > before) result.back().arithmetic.accumulate_every = every;
    }
    return result;
}

std::vector<ReplayChoice> replay_choices(const golden::Arithmetic& declared) {
    std::vector<ReplayChoice> of_scores = {{}};
    if (declared.scores != DType::Fp32) {
        of_scores = {
            {"scores stored after each step", {.rounds_product = true, .rounds_scaled = true, .rounds_masked = true}},
            {"scores stored after scaling and after the mask", {.rounds_scaled = true, .rounds_masked = true}},
            {"scores stored once, after the mask", {.rounds_masked = true}},
            {"scores stored once, before the mask", {.rounds_scaled = true}},
            {"scores stored before scaling", {.rounds_product = true}},
            {"scores stored before the mask, which is added in fp32", {.rounds_product = true, .rounds_scaled = true}},
            {"scores stored in base 2", {.rounds_scaled = true, .scores_in_base_2 = true}}};
    }
    // Eager code that stores its scores may as well scale q first, so that needs no declaration of its own.
    std::vector<ReplayChoice> all = declared.scores != DType::Fp32 ? of_scores : std::vector<ReplayChoice>();
    for (const bool base_2 : {false, true}) {
        for (ReplayChoice choice : std::span(of_scores).first(declared.scaled_q ? of_scores.size() : base_2 ? 0 : 1)) {
            choice.text = fmt::format("q rounded after scaling{}{}", base_2 ? " by log2(e) too" : "",
                                      choice.text.empty() ? "" : ", and " + choice.text);
            choice.replay.scales_q = true;
            choice.replay.q_in_base_2 = base_2;
            all.push_back(choice);
        }
    }
    // It may also hold its scale in a tensor of the case's type.
    using Scale = golden::Replay::Scale;
    for (ReplayChoice choice : std::vector(all)) {
        const golden::Replay exact = choice.replay;
        const bool eager = declared.scores == DType::Fp32 || (exact.rounds_product && exact.rounds_masked);
        if (!eager || exact.q_in_base_2) continue;
        choice.text += ", with a rounded scale";
        for (const Scale scale : {Scale::Rounded, Scale::RoundedDivisor}) {
            choice.replay.scale = scale;
            all.push_back(choice);
        }
    }
    return all;
}

}  // namespace rankcheck
