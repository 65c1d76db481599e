#include "ops/lse.h"

#include <numbers>

namespace rankcheck {
namespace {

// Calls visit(batch, head, query) in the output's order.
template <class Visit>
void for_each_lse(const Shape& shape, const Visit& visit) {
    for (int64_t batch = 0; batch < shape[0]; ++batch) {
        for (int64_t head = 0; head < shape[1]; ++head) {
            for (int64_t query = 0; query < shape[2]; ++query) visit(batch, head, query);
        }
    }
}

void put_heads_first(Expectation& lse) {
    std::swap(lse.shape[1], lse.shape[2]);
    std::swap(lse.axes[1], lse.axes[2]);
}

}  // namespace

std::optional<Lse> Lse::read(Keys& keys, const Shape& shape) {
    if (!keys.has(kLseOutput) || !keys.flag(kLseOutput, false)) {
        for (const char* key : {"lse_base", "lse_empty", "lse_sinks"}) {
            if (keys.has(key)) keys.fail(key, "{} needs lse = true", key);
        }
        return std::nullopt;
    }
    return read_conventions(keys, shape);
}

Lse Lse::read_conventions(Keys& keys, const Shape& shape) {
    Lse lse{{kLseOutput, shape, DType::Fp32}};
    if (!keys.word("lse_base").empty()) {
        if (keys.choice("lse_base", {"e", "2"}) == 1) lse.gain = std::numbers::log2e;
    } else if (keys.has("lse_base")) {
        if (keys.real("lse_base", 2) != 2) keys.fail("lse_base", "lse_base must be 2 or \"e\"");
        lse.gain = std::numbers::log2e;
    }
    if (keys.has("lse_empty")) lse.empty = round_to(DType::Fp32, keys.real("lse_empty", -HUGE_VAL));
    lse.with_sinks = !keys.has("lse_sinks") || keys.flag("lse_sinks", true);
    return lse;
}

std::vector<KeyHelp> Lse::keys(std::string_view axes) {
    return {{kLseOutput, fmt::format("a second output: the log-sum-exp of each row, fp32 {}", axes)},
            {"lse_base", "of that logarithm: e (default) or 2"},
            {"lse_empty", "its value for a row that sees nothing (default: -inf)"},
            {"lse_sinks", "whether it counts a row's sink (default: true)"}};
}

void Lse::attach(Execution& execution, kernels::AttentionArgs& args) const {
    args.lse = reinterpret_cast<float*>(execution.buffer(output.name));
    args.lse_strides = {.batch = args.heads * output.shape.back(), .token = 1, .head = output.shape.back()};
    args.sinks_in_lse = with_sinks;
    args.lse_gain = static_cast<float>(gain);
    args.lse_empty = static_cast<float>(empty);
}

void Lse::restate(Expectation& golden) const {
    for (std::vector<double>* term : {&golden.exact, &golden.bound, &golden.drift, &golden.noise}) {
        for (double& value : *term) value = value == -HUGE_VAL ? empty : value * gain;
    }
}

Expectation lse_by_head(Expectation by_query) {
    put_heads_first(by_query);
    const Shape& shape = by_query.shape;
    for (std::vector<double>* term : by_query.terms()) {
        if (term->empty()) continue;
        std::vector<double> by_head;
        by_head.reserve(term->size());
        for_each_lse(shape, [&](int64_t batch, int64_t head, int64_t query) {
            by_head.push_back((*term)[(batch * shape[2] + query) * shape[1] + head]);
        });
        *term = std::move(by_head);
    }
    return by_query;
}

// The terms stay in their order, and the row map has an entry for each element.
Expectation lse_by_head(Expectation by_query, const ChosenRows& chosen) {
    put_heads_first(by_query);
    by_query.shape[2] = std::ssize(chosen.row_of);
    by_query.row_width = 1;
    const int64_t heads = by_query.shape[1];
    for_each_lse(by_query.shape, [&](int64_t batch, int64_t head, int64_t query) {
        const int64_t row = chosen.row_of[query];
        by_query.row_of.push_back(row < 0 ? -1 : (batch * std::ssize(chosen.queries) + row) * heads + head);
    });
    return by_query;
}

}  // namespace rankcheck
