#include <gtest/gtest.h>

#include <cmath>

#include "core/csv.h"
#include "core/parallel.h"
#include "core/random.h"
#include "core/tensor.h"

namespace rankcheck {
namespace {

std::vector<double> normals(const Random& random, int64_t offset, size_t count) {
    std::vector<double> values(count);
    random.normal(offset, values);
    return values;
}

TEST(Random, AnySliceEqualsThatPartOfTheWhole) {
    const Random random(7, 3, "x");
    const std::vector<double> whole = normals(random, 0, 40);
    for (int offset = 0; offset < 9; ++offset) {
        EXPECT_EQ(normals(random, offset, 11), std::vector(whole.begin() + offset, whole.begin() + offset + 11));
    }
}

TEST(Random, SeedRankStreamAndHighIndexBitsAllMatter) {
    const std::vector<double> base = normals({1, 0, "q"}, 0, 4);
    EXPECT_NE(normals({1 + (uint64_t{1} << 32), 0, "q"}, 0, 4), base);
    EXPECT_NE(normals({1, 1, "q"}, 0, 4), base);
    EXPECT_NE(normals({1, 0, "k"}, 0, 4), base);
    EXPECT_NE(normals({1, 0, "q"}, int64_t{1} << 34, 4), base);
}

TEST(Random, NormalsHaveTheMomentsAndTailsOfANormal) {
    const std::vector<double> values = normals({1, 0, "x"}, 0, 400000);
    const auto mean_of = [&](auto term) {
        double sum = 0;
        for (size_t i = 1; i < values.size(); ++i) sum += term(values[i], values[i - 1]);
        return sum / static_cast<double>(values.size());
    };
    // Each margin is five standard errors.
    EXPECT_NEAR(mean_of([](double x, double) { return x; }), 0, 0.008);
    EXPECT_NEAR(mean_of([](double x, double) { return x * x; }), 1, 0.012);
    EXPECT_NEAR(mean_of([](double x, double) { return x * x * x * x; }), 3, 0.08);
    EXPECT_NEAR(mean_of([](double x, double) { return std::abs(x) > 3 ? 1 : 0; }), 0.0027, 0.00042);
    EXPECT_NEAR(mean_of([](double x, double before) { return x * before; }), 0, 0.008);
}

TEST(Shapes, UnevenPartsAreLongerFirst) {
    Shape sizes;
    for (int part = 0; part < 4; ++part) sizes.push_back(even_part(7, 4, part).size());
    EXPECT_EQ(sizes, (Shape{2, 2, 2, 1}));
    EXPECT_EQ(even_part(2, 4, 3).size(), 0);
    EXPECT_EQ(coordinates({2, 3, 4}, 23), (Shape{1, 2, 3}));
    EXPECT_THROW(elements({INT64_MAX, 2}), std::length_error);
}

TEST(Text, SuggestsOnlyANearWord) {
    EXPECT_EQ(suggest("hedas", {"heads", "hidden"}), "did you mean 'heads'?");
    EXPECT_EQ(suggest("zebra", {"heads", "hidden"}), "choose from: heads, hidden");
    EXPECT_EQ(rank_list({0, 1, 2, 5, 7, 8}), "0-2, 5, 7-8");
    EXPECT_EQ(shell_line({"run", "a b", "it's", "x\ny"}), R"(run 'a b' 'it'\''s' $'x\x0ay')");
}

TEST(Csv, AnyTextComesBackAndNoneIsAFormula) {
    const Names texts = {"plain", "a,b", "say \"no\"", "two\r\nlines", "=1+1", " @cmd", "'quoted", "-2", ""};
    Names fields;
    for (const std::string& text : texts) fields.push_back(defuse(text));
    EXPECT_EQ(fields[4], "'=1+1");
    EXPECT_EQ(fields[5], "' @cmd");
    const std::vector<Names> rows = parse_csv(csv_line(fields) + csv_line(fields));
    ASSERT_EQ(rows.size(), 2U);
    for (size_t i = 0; i < texts.size(); ++i) EXPECT_EQ(without_defusing(rows[1].at(i)), texts[i]);
}

TEST(Parallel, AnExceptionReachesTheCaller) {
    const auto body = [](int64_t i) {
        if (i == 37) throw std::domain_error("37");
    };
    EXPECT_THROW(parallel_for(100, body), std::domain_error);
}

}  // namespace
}  // namespace rankcheck
