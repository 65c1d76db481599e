// The all-reduce's fast golden gives the bits of the plain loops, on every vector target.
#include "golden/allreduce_tile.h"

#include <gtest/gtest.h>

#include <random>

#include "core/convert.h"
#include "ops/data.h"
#include "tests/unit/vector_targets.h"

namespace rankcheck::golden {
namespace {

bool same_bits_or_nan(const std::vector<double>& a, const std::vector<double>& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](double x, double y) {
        return (x == y && std::signbit(x) == std::signbit(y)) || (std::isnan(x) && std::isnan(y));
    });
}

RankReader generated_ranks(const DataRequest& request, uint64_t seed, double gain) {
    return [=, generate = data_generator(request)](int rank, int64_t offset, std::span<float> values) {
        std::vector<double> raw(values.size());
        generate({seed, rank, 0, offset}, raw);
        for (double& value : raw) value *= gain;
        round_array(request.dtype, raw, values);
    };
}

AllReduceProblem random_allreduce(int seed) {
    std::mt19937 engine(seed);
    const auto one_of = [&engine]<class T>(std::initializer_list<T> choices) {
        return choices.begin()[engine() % choices.size()];
    };
    AllReduceProblem problem{.ranks = one_of({1, 2, 3, 4, 8}),
                             .rows = one_of({1, 3, 5}),
                             .hidden = one_of({1, 37, 128, 203}),
                             .dtype = one_of({DType::Fp32, DType::Fp16, DType::Bf16}),
                             .algorithm = one_of({Algorithm::OneShot, Algorithm::TwoShot, Algorithm::Ring})};
    problem.group = std::min<int64_t>(problem.hidden, one_of({1, 5, 32, 128, 1000}));
    problem.arithmetic.accumulator = one_of({DType::Fp32, DType::Fp32, DType::Fp16, DType::Bf16});
    const auto kind = static_cast<DataKind>(engine() % data_names().size());
    problem.x =
        generated_ranks({"x", kind, problem.dtype, Role::Payload, problem.hidden, problem.group, problem.hidden}, seed,
                        one_of({1.0, 1.0, 1.0, 1.0, 1.0, 1e-36, 5e37}));
    const DType format = one_of({DType::Int8, DType::Int4, DType::Fp8E4M3, DType::Fp8E5M2, DType::Fp4E2M1,
                                 DType::Fp6E3M2, DType::Fp8E4M3Fnuz, DType::Fp32});
    if (format != DType::Fp32) {
        problem.quantizer = {format, is_integer(format) ? DType::Fp32 : one_of({DType::Fp32, DType::Fp8E8M0}),
                             one_of({false, false, true})};
        if (problem.quantizer->scale_type == DType::Fp8E8M0) {
            problem.quantizer->rule.rounding = static_cast<ScaleRule::Rounding>(engine() % 4);
        }
    } else {
        problem.algorithm = Algorithm::OneShot;
        if (one_of({false, true})) problem.scales = generated_ranks({"scales", DataKind::Uniform}, seed, 1);
    }
    if (one_of({false, false, true})) problem.groups = {group_count(problem) / 3, group_count(problem) * 3 / 4};
    problem.mean = one_of({false, false, true});
    return problem;
}

TEST(AllReduceTiles, GiveThePlainLoopsBits) {
    for (int seed = 0; seed < 500; ++seed) {
        const AllReduceProblem problem = random_allreduce(seed);
        const Expectation plain = plain_allreduce(problem);
        on_every_vector_target([&] {
            const Expectation fast = allreduce(problem);
            EXPECT_TRUE(same_bits_or_nan(fast.exact, plain.exact)) << seed;
            EXPECT_TRUE(same_bits_or_nan(fast.model, plain.model)) << seed;
            EXPECT_TRUE(same_bits_or_nan(fast.bound, plain.bound)) << seed;
        });
    }
}

TEST(AllReduceTiles, LeaveOnlyOverflowToThePlainLoops) {
    on_every_vector_target([] {
        for (const Algorithm algorithm : {Algorithm::OneShot, Algorithm::TwoShot, Algorithm::Ring}) {
            for (const double gain : {1.0, 3e38}) {
                const AllReduceProblem problem{.ranks = 4,
                                               .hidden = 100,
                                               .group = 100,
                                               .quantizer = Quantizer{},
                                               .algorithm = algorithm,
                                               .x = generated_ranks({"x"}, 1, gain)};
                Expectation result = plain_allreduce(problem);
                EXPECT_EQ(fill_tile(problem, {0, 1}, 0, result), gain == 1);
            }
        }
    });
}

TEST(AllReduceTiles, FindTheChunkOfEachGroup) {
    for (const int64_t rows : {1, 4, 5, 23}) {
        const AllReduceProblem problem{.ranks = 5, .rows = rows};
        for (int64_t group = 0; group < rows; ++group) {
            EXPECT_TRUE(even_part(rows, 5, ring_chunk_of(problem, group)).holds(group));
        }
    }
}

TEST(QuantizerRoundTrip, StoresWhatTheWireGives) {
    for (const Quantizer quantizer : {Quantizer{}, {DType::Fp8E4M3}, {DType::Fp4E2M1, DType::Fp8E8M0}}) {
        std::vector<float> group(301);
        generated_ranks({"x", DataKind::Outliers}, 1, 1)(0, 0, group);
        std::vector<Enclosure> sent;
        for (const float x : group) sent.push_back(Enclosure::of(x));
        quantizer.through_wire(sent);
        quantizer.round_trip(group, DType::Bf16);
        for (size_t i = 0; i < group.size(); ++i) {
            EXPECT_EQ(group[i], round_to(DType::Bf16, static_cast<float>(sent[i].value)));
        }
    }
}

}  // namespace
}  // namespace rankcheck::golden
