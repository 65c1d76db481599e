#include "ops/collective.h"

#include <numeric>

#include "core/random.h"
#include "ops/collective_goldens.h"
#include "ops/collective_steps.h"
#include "ops/quantizers.h"
#include "ops/wire.h"

namespace rankcheck {
namespace {

using golden::Algorithm;
using Kind = CollectiveShape::Kind;

const Names kMatrixAxes = {"bs", "hidden"};

// The keys say of which type files of codes and scales are, so they are read before any file is opened.
void assume_code_types(const Description& description, const CodecReader& codec) {
    const DType format = codec.format();
    if (Codec{format}.is_plain() || !description.files.has("scales")) return;
    description.files.assume_type("x", format, description.keys.has("format") ? std::optional(format) : std::nullopt);
    // One fp32 scale for 128 values takes as many bytes as one e8m0 scale for 32.
    const bool known = description.keys.has("scale_type") || is_integer(format) || format == DType::HiFloat8;
    description.files.assume_type("scales", codec.scale_type(),
                                  known ? std::optional(codec.scale_type()) : std::nullopt);
}

// Empty if neither the key nor the files of an all-gather give them.
std::vector<int64_t> given_shares(const Description& description, Kind kind) {
    Keys& keys = description.keys;
    std::vector<int64_t> rows = keys.integers("shares", 0).value_or(std::vector<int64_t>());
    if (keys.has("shares") && std::ssize(rows) != description.ranks) {
        keys.fail("shares", "shares lists {}, but the case runs on {}", plural(rows.size(), "rank"), description.ranks);
    }
    if (kind != Kind::AllGather || !description.files.has_shape("x")) return rows;
    std::vector<int64_t> of_files(description.ranks);
    for (int rank = 0; rank < description.ranks; ++rank) {
        of_files[rank] = description.files.shape("x", rank, kMatrixAxes)[0];
    }
    if (!rows.empty() && rows != of_files) {
        keys.fail("shares", "shares is {}, but the inputs make it {}; leave the key out", to_string(rows),
                  to_string(of_files));
    }
    keys.note("shares", Value::of_integers(of_files));
    return of_files;
}

TimingProbe probe_of(const char* op, int ranks, Names kept) {
    return {op,
            {fmt::format("ranks={}", ranks), "hidden=4096"},
            "bs",
            concatenated<std::string>({{"format", "scale_type"}, std::move(kept)})};
}

template <CollectiveOperator::Traits kTraits>
OperatorType type_with(const char* name, const char* summary) {
    OperatorType type = CollectiveOperator::type_of(kTraits);
    type.name = name;
    type.summary = summary;
    type.make = [](Description& description) -> std::unique_ptr<Operator> {
        return std::make_unique<CollectiveOperator>(description, kTraits);
    };
    return type;
}

}  // namespace

CollectiveOperator::CollectiveOperator(Description& description, const Traits& traits)
    : shape_{traits.kind, description.dtype, description.ranks} {
    CodecReader codec(description.keys, traits.default_format);
    assume_code_types(description, codec);
    if (traits.kind == Kind::AllGather) description.files.allow_empty("x");
    read_rows(description);
    // Released case files give these to the format none.
    const bool tolerant = traits.takes_codes && codec.format() == DType::Fp32;
    shape_.codec = codec.read(tolerant ? Names{"scale_type", "group"} : Names());
    read_steps(description, codec, traits.takes_codes);
    inputs_ = {description.input("x", {shape_.rows, shape_.hidden}, Role::Payload, shape_.groups().layout.group,
                                 shape_.hidden)};
    if (shape_.prequantized) take_codes_and_scales(description);
}

void CollectiveOperator::read_rows(const Description& description) {
    const auto file = description.file_shape("x", kMatrixAxes);
    const std::vector<int64_t> given = given_shares(description, shape_.kind);
    const int64_t total = std::accumulate(given.begin(), given.end(), int64_t{0});
    if (!given.empty() && total == 0) description.keys.fail("shares", "every rank's share is empty");
    shape_.rows = given.empty() ? description.extent("bs", 16, file[0])
                                : description.implied_extent("bs", total,
                                                             shape_.kind == Kind::AllGather ? std::nullopt : file[0]);
    if (!given.empty() && total != shape_.rows) {
        description.keys.fail("bs", "bs is {}, but the shares add up to {}", shape_.rows, total);
    }
    shape_.hidden = description.extent("hidden", 1024, file[1]);
    elements({shape_.rows, shape_.hidden});
    for (int rank = 0; shape_.kind != Kind::AllReduce && rank < shape_.ranks; ++rank) {
        const int64_t first = rank == 0 ? 0 : shape_.shares.back().end;
        shape_.shares.push_back(given.empty() ? even_part(shape_.rows, shape_.ranks, rank)
                                              : Range{first, first + given[rank]});
    }
}

void CollectiveOperator::read_steps(const Description& description, const CodecReader& codec, bool takes_codes) {
    constexpr int64_t kMostChunks = 1024;
    Keys& keys = description.keys;
    const DType format = shape_.codec.format;
    if (shape_.codec.is_plain()) codec.refuse({"chunks"}, "format " + format_name(format));
    if (shape_.codec.is_plain() && !(takes_codes && format == DType::Fp32)) {
        codec.refuse({"algorithm", "prequantized"}, "format " + format_name(format));
    } else {
        if (shape_.kind == Kind::AllReduce) {
            shape_.algorithm = static_cast<Algorithm>(keys.choice("algorithm", {"oneshot", "twoshot", "ring"}));
        }
        shape_.prequantized =
            takes_codes && keys.flag("prequantized", description.files.has("scales") || format == DType::HiFloat8);
    }
    refuse_misfit_codes(description);
    if (shape_.prequantized) {
        codec.refuse(concatenated({{"quantizer"}, CodecReader::rule_keys()}), "prequantized input");
    }
    if (shape_.algorithm == Algorithm::Ring) codec.refuse({"chunks"}, "algorithm ring");
    if (shape_.groups().needs_amax() && (shape_.prequantized || shape_.algorithm == Algorithm::Ring)) {
        keys.fail(shape_.prequantized ? "prequantized" : "algorithm",
                  "a scale of the whole tensor, as in NVFP4, needs {}",
                  shape_.prequantized ? "input that is not prequantized" : "algorithm oneshot or twoshot");
    }
    shape_.mean = keys.has("reduce") && keys.choice("reduce", {"sum", "avg"}) == 1;
    if (keys.has("chunks")) shape_.chunks = keys.integer("chunks", 1, 1, kMostChunks);
}

void CollectiveOperator::refuse_misfit_codes(const Description& description) const {
    const Keys& keys = description.keys;
    const InputFiles& files = description.files;
    const DType format = shape_.codec.format;
    const bool plain = shape_.codec.is_plain();
    if (plain && (shape_.prequantized || files.has("scales"))) {
        keys.fail("format", "format {} has no codes, so it cannot be prequantized or take scales", format_name(format));
    }
    if (format == DType::HiFloat8 && !shape_.prequantized) {
        keys.fail("prequantized", "format hifloat8 needs prequantized = true, in quant_allreduce");
    }
    if ((shape_.prequantized || plain) && shape_.algorithm != Algorithm::OneShot) {
        keys.fail("algorithm", "algorithm must be oneshot for {}", plain ? "format none" : "prequantized input");
    }
    if (files.has("scales") && !shape_.prequantized) {
        keys.fail("prequantized", "prequantized is false, but scales are among the inputs");
    }
    if (shape_.prequantized && files.has("x") != files.has("scales")) {
        keys.fail("prequantized", "prequantized input needs both x and scales as inputs, or neither");
    }
}

// Generated codes spread over the format's range, and the scales give them the size that `data` asks for.
void CollectiveOperator::take_codes_and_scales(const Description& description) {
    const kernels::Groups groups = shape_.groups();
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
        {"scales", {shape_.rows, groups.layout.per_row()}, groups.scale_type, scales, InputSpec::Reading::Exact});
}

std::vector<InputSpec> CollectiveOperator::inputs(int rank) const {
    std::vector<InputSpec> specs = inputs_;
    specs[0].shape[0] = shape_.input_rows(rank).size();
    return specs;
}

std::vector<OutputSpec> CollectiveOperator::outputs(int rank) const {
    return {{kMainOutput, {shape_.output_rows(rank).size(), shape_.hidden}, shape_.dtype}};
}

std::vector<BufferSpec> CollectiveOperator::workspace(int rank) const {
    return collective_workspace(shape_, rank);
}

void CollectiveOperator::run(Execution& execution) const {
    run_collective(shape_, execution, execution.buffer(kMainOutput));
}

Work CollectiveOperator::work(int rank) const {
    const int64_t count = shape_.output_rows(rank).size() * shape_.hidden;
    const double read = static_cast<double>(count) * (shape_.kind == Kind::ReduceScatter ? shape_.ranks : 1);
    return {.bytes = static_cast<double>(shape_.input_rows(rank).size() * shape_.hidden * size_of(shape_.dtype)),
            .golden_values = shape_.kind == Kind::AllGather ? read / shape_.ranks : read,
            .golden_elements = count,
            .golden_terms = size_of(shape_.codec.format) == 2                      ? 5
                            : shape_.quantizes() || shape_.kind == Kind::AllGather ? 3
                                                                                   : 2};
}

Names CollectiveOperator::idle_arithmetic() const {
    if (size_of(shape_.codec.format) == 2) return {"accumulator", "reciprocal", "like"};
    return shape_.codec.is_plain() && shape_.kind != Kind::AllReduce ? Names{"reciprocal"} : Names();
}

Expectations CollectiveOperator::expect(const Inputs& inputs, int rank, const golden::Arithmetic& arithmetic) const {
    return row_goldens(inputs, rank, arithmetic)->expect({0, shape_.output_rows(rank).size()});
}

Expectations CollectiveOperator::expect_part(const Inputs& inputs, Part part,
                                             const golden::Arithmetic& arithmetic) const {
    return row_goldens(inputs, 0, arithmetic)->expect({0, shape_.rows}, part);
}

std::unique_ptr<RowGoldens> CollectiveOperator::row_goldens(const Inputs& inputs, int rank,
                                                            const golden::Arithmetic& arithmetic) const {
    return goldens_of(shape_, inputs, rank, arithmetic);
}

std::unique_ptr<RowGoldens> CollectiveOperator::goldens_of(const CollectiveShape& shape, const Inputs& inputs, int rank,
                                                           const golden::Arithmetic& arithmetic) const {
    return std::make_unique<CollectiveGoldens>(shape, inputs, rank, arithmetic);
}

std::vector<Rival> CollectiveOperator::rivals(const Inputs& inputs, int rank,
                                              const golden::Arithmetic& arithmetic) const {
    std::vector<Rival> all;
    if (!shape_.quantizes()) return all;
    CollectiveShape other = shape_;
    for (const auto& [keys, codec] : rival_codecs(shape_.codec)) {
        other.codec = codec;
        if (other.groups().needs_amax() && other.algorithm == Algorithm::Ring) continue;
        all.push_back({keys, goldens_of(other, inputs, rank, arithmetic)});
    }
    return all;
}

OperatorType CollectiveOperator::type_of(const Traits& traits) {
    const bool sums = traits.kind != Kind::AllGather;
    OperatorType type{.communicates = true,
                      .same_on_all_ranks = traits.kind != Kind::ReduceScatter,
                      .gathers = !sums,
                      .keys = concatenated<KeyHelp>(
                          {{{"bs", sums ? "rows" : "rows of all ranks together"}, {"hidden", "values in a row"}},
                           CodecReader::keys(),
                           {{"chunks", "pieces in which the built-in steps quantize, send and add, side by side"}}}),
                      .format_key = "format",
                      .opt_in_keys = concatenated({CodecReader::rule_keys(), {"reduce"}}),
                      .tensor_keys = {"bs", "hidden", "same_bits", "prequantized", "chunks"},
                      .inputs = {"x"},
                      .arithmetic = {"reciprocal", "truncated_output"},
                      .stage_checks = {amax_check(), quantize_check(), sum_check()},
                      .faults = concatenated({quantizer_faults(), format_faults()}),
                      .baseline = narrow_sum(),
                      .model = [](const golden::Arithmetic&) { return narrow_sum(); }};
    if (sums) type.arithmetic.insert(type.arithmetic.begin(), "accumulator");
    if (sums) type.keys.push_back({"reduce", "sum, or avg for the mean"});
    if (type.same_on_all_ranks) type.keys.push_back({"same_bits", "fail if the ranks end with different bits"});
    type.keys.push_back(traits.kind == Kind::AllReduce
                            ? KeyHelp{"algorithm", "oneshot, twoshot or ring"}
                            : KeyHelp{"shares", "each rank's rows, as a list; by default the first are longer by one"});
    if (traits.takes_codes) {
        type.keys.push_back({"prequantized", "x holds codes, and comes with scales"});
        type.optional_inputs = {"scales"};
    }
    return type;
}

OperatorType quant_allreduce_type() {
    OperatorType type = type_with<CollectiveOperator::Traits{Kind::AllReduce, DType::Int8, true}>(
        "quant_allreduce", "sum over ranks, sent as block-quantized codes and scales, or as it is");
    type.probe = [](int ranks) { return probe_of("quant_allreduce", ranks, {"algorithm"}); };
    return type;
}

OperatorType quant_reduce_scatter_type() {
    OperatorType type = type_with<CollectiveOperator::Traits{Kind::ReduceScatter}>(
        "quant_reduce_scatter", "the same sum, of which each rank gets its share of the rows");
    type.probe = [](int ranks) { return probe_of("quant_reduce_scatter", ranks, {}); };
    return type;
}

OperatorType quant_allgather_type() {
    OperatorType type = type_with<CollectiveOperator::Traits{Kind::AllGather}>(
        "quant_allgather", "every rank gets all ranks' rows, its own quantized too");
    type.probe = [](int ranks) { return probe_of("quant_allgather", ranks, {}); };
    return type;
}

}  // namespace rankcheck
