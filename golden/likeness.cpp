#include "golden/likeness.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "golden/attention_row.h"

namespace rankcheck::golden {
namespace {

constexpr int64_t kSampledRows = 48;

// Runs of `run` rows from evenly spread places, with each channel scaled to the same size, as the judge's z is.
std::vector<float> levelled_sample(std::span<const float> rows, int64_t dim, int64_t run) {
    const int64_t starts = std::ssize(rows) / dim - run + 1;
    const int64_t count = std::min(starts, kSampledRows);
    std::vector<float> sample;
    for (int64_t i = 0; i < count; ++i) {
        const auto own = rows.subspan(i * starts / count * dim, run * dim);
        sample.insert(sample.end(), own.begin(), own.end());
    }
    std::vector<double> sizes(dim);
    for (size_t first = 0; first < sample.size(); first += dim) {
        for (int64_t d = 0; d < dim; ++d) sizes[d] += static_cast<double>(sample[first + d]) * sample[first + d];
    }
    for (double& size : sizes) size = size > 0 ? 1 / std::sqrt(size) : 0;
    for (size_t first = 0; first < sample.size(); first += dim) {
        for (int64_t d = 0; d < dim; ++d) sample[first + d] = static_cast<float>(sample[first + d] * sizes[d]);
    }
    return sample;
}

}  // namespace

double likeness_of(std::span<const float> rows, int64_t dim) {
    const std::vector<float> sample = levelled_sample(rows, dim, 1);
    double products = 0;
    double norms = 0;
    double earlier_norms = 0;
    for (size_t i = 0; i < sample.size(); i += dim) {
        for (size_t j = 0; j < i; j += dim) products += std::pow(dot(&sample[i], &sample[j], dim), 2);
        const double norm = dot(&sample[i], &sample[i], dim);
        norms += norm * earlier_norms;
        earlier_norms += norm;
    }
    return norms > 0 ? products / norms : 1;
}

double likeness_of_neighbours(std::span<const float> rows, int64_t dim) {
    const std::vector<float> sample = levelled_sample(rows, dim, 2);
    double products = 0;
    double norms = 0;
    for (size_t i = 0; i < sample.size(); i += 2 * dim) {
        const float* next = &sample[i + dim];
        products += std::pow(dot(&sample[i], next, dim), 2);
        norms += dot(&sample[i], &sample[i], dim) * dot(next, next, dim);
    }
    return norms > 0 ? products / norms : 1;
}

}  // namespace rankcheck::golden
