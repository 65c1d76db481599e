#include "ops/scores.h"

#include <bit>
#include <cmath>

#include "core/random.h"

namespace rankcheck {
namespace {

constexpr const char* kSinks = "sinks";
constexpr const char* kSlopes = "alibi_slopes";

golden::Sight read_sight(Keys& keys, bool causal) {
    const std::vector<int64_t> window = keys.integers("window", -1).value_or(std::vector<int64_t>{-1, -1});
    if (window.size() != 2) keys.fail("window", "window must be [left, right], with -1 for no limit");
    return {.causal = causal,
            .left = window[0],
            .right = window[1],
            .chunk = keys.has("chunk") ? keys.integer("chunk", 0, 1) : 0,
            .top_left = keys.has("causal_align") && keys.choice("causal_align", {"bottom_right", "top_left"}) == 1};
}

double read_softcap(Keys& keys) {
    const double softcap = keys.real("softcap", 0);
    if (softcap != 0 && !(softcap > 1e-30 && softcap < 1e30)) {
        keys.fail("softcap", "softcap must be positive and finite, or 0 for none, not {}", softcap);
    }
    return softcap;
}

// An input that a file gives, or that a key of the same name generates. The key is resolved either way.
bool has_input(const Description& description, const char* name) {
    const bool from_file = description.files.has(name);
    if (!from_file && !description.keys.has(name)) return false;
    const bool wanted = description.keys.flag(name, true);
    if (from_file && !wanted) description.keys.fail(name, "{0} is false, but {0} is among the inputs", name);
    return wanted;
}

// The paper's: powers of two for the largest power of two of heads, and for the rest those in between.
double usual_slope(int64_t head, int64_t heads) {
    const auto whole = static_cast<double>(std::bit_floor(static_cast<uint64_t>(heads)));
    const auto index = static_cast<double>(head);
    return std::exp2(index < whole ? -8 * (index + 1) / whole : -4 * (2 * (index - whole) + 1) / whole);
}

}  // namespace

Scores::Scores(const Description& description, bool causal, int64_t heads)
    : sight_(read_sight(description.keys, causal)),
      softcap_(read_softcap(description.keys)),
      heads_(heads),
      has_sinks_(has_input(description, kSinks)),
      has_alibi_(has_input(description, kSlopes)) {}

const std::vector<KeyHelp>& Scores::keys() {
    static const std::vector<KeyHelp> kKeys = {
        {"causal_align", "bottom_right: the last query is at the last key; or top_left: the first at the first"},
        {"window", "[left, right], inclusive; -1 for no limit"},
        {"chunk", "a query sees only the keys in its own run of so many"},
        {"softcap", "c * tanh(score / c), before the mask"},
        {kSinks, "generate that input: for each head, one more logit in a row's sum, with no value"},
        {kSlopes, "generate that input: for each head, a score falls by so much with each key of distance"},
    };
    return kKeys;
}

const Names& Scores::input_names() {
    static const Names kNames = {kSinks, kSlopes};
    return kNames;
}

std::string_view Scores::position_matters() const {
    if (sight_.causal) return "causal";
    if (sight_.left >= 0 || sight_.right >= 0) return "window";
    return sight_.chunk > 0 ? "chunk" : has_alibi_ ? kSlopes : "";
}

std::vector<InputSpec> Scores::inputs(int64_t keys) const {
    for (const int64_t most : {sight_.chunk, sight_.left < 0 ? 0 : sight_.left + 1}) {
        if (most > 0) keys = std::min(keys, most);
    }
    const auto sinks = [keys](const Draw& draw, std::span<double> values) {
        Random(draw.seed, draw.rank, kSinks).normal(draw.offset, values);
        for (double& value : values) value += std::log(static_cast<double>(keys));
    };
    const auto slopes = [heads = heads_](const Draw& draw, std::span<double> values) {
        for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = usual_slope(draw.offset + i, heads);
    };
    std::vector<InputSpec> specs;
    if (has_sinks_) specs.push_back({kSinks, {heads_}, DType::Fp32, sinks});
    if (has_alibi_) specs.push_back({kSlopes, {heads_}, DType::Fp32, slopes});
    return specs;
}

void Scores::attach(Execution& execution, kernels::AttentionArgs& args) const {
    args.softcap = static_cast<float>(softcap_);
    args.left = static_cast<int>(sight_.left);
    args.right = sight_.causal ? 0 : static_cast<int>(sight_.right);
    args.chunk = static_cast<int>(sight_.chunk);
    args.top_left = sight_.top_left;
    if (has_sinks_) args.sinks = reinterpret_cast<const float*>(execution.buffer(kSinks));
    if (has_alibi_) args.alibi_slopes = reinterpret_cast<const float*>(execution.buffer(kSlopes));
}

void Scores::attach(const Inputs& inputs, int rank, golden::AttentionProblem& problem) const {
    problem.softcap = softcap_;
    if (has_sinks_) problem.sinks = inputs.whole(kSinks, rank);
}

void Scores::describe(AttentionView& view, std::function<golden::Sequence(int64_t query)> sequence_of) const {
    view.top_left = sight_.top_left;
    view.chunk = sight_.chunk;
    view.only_alibi = has_alibi_;
    if (has_alibi_) view.bias_name = "ALiBi";
    golden::Sight realigned = sight_;
    realigned.top_left = !realigned.top_left;
    view.realigned_span = [realigned, sequence_of = std::move(sequence_of)](int64_t query) {
        return realigned.keys_of(sequence_of(query), query);
    };
}

std::vector<float> Scores::alibi_slopes(const Inputs& inputs, int rank) const {
    return has_alibi_ ? inputs.whole(kSlopes, rank) : std::vector<float>();
}

}  // namespace rankcheck
