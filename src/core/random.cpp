#include "core/random.h"

#include <Random123/philox.h>

#include <cmath>
#include <numbers>

#include "core/digest.h"

namespace rankcheck {
namespace {

double unit_interval(uint32_t word) {
    return (word + 0.5) * 0x1p-32;
}

// log x = 2 atanh((x - 1) / (x + 1)), to 1e-10 once x is reduced to [0.71, 1.41].
double portable_log(double x) {
    int exponent = 0;
    double fraction = std::frexp(x, &exponent);
    if (fraction < std::numbers::sqrt2 / 2) {
        fraction *= 2;
        --exponent;
    }
    const double t = (fraction - 1) / (fraction + 1);
    const double s = t * t;
    const double series = 1 + s * (1. / 3 + s * (1. / 5 + s * (1. / 7 + s * (1. / 9 + s * (1. / 11)))));
    return 2 * t * series + exponent * std::numbers::ln2;
}

// Box-Muller. The low two bits of `angle` pick a quadrant and the rest an angle within 45 degrees of its axis.
std::array<double, 2> normal_pair(uint32_t radius, uint32_t angle) {
    const double length = std::sqrt(-2 * portable_log(unit_interval(radius)));
    const double x = (unit_interval(angle) - 0.5) * (std::numbers::pi / 2);
    const double s = x * x;
    const double sine = x * (1 + s * (-1. / 6 + s * (1. / 120 + s * (-1. / 5040 + s * (1. / 362880)))));
    const double cosine = std::sqrt(1 - sine * sine);
    const double signed_length = (angle & 1) != 0 ? -length : length;
    if ((angle & 2) != 0) return {signed_length * sine, signed_length * cosine};
    return {signed_length * cosine, signed_length * sine};
}

}  // namespace

uint32_t Random::number_of(std::string_view stream) {
    return static_cast<uint32_t>(digest(stream));
}

std::array<uint32_t, 4> Random::block(int64_t counter) const {
    const philox4x32_ctr_t input = {
        {static_cast<uint32_t>(counter), static_cast<uint32_t>(counter >> 32), rank_, stream_}};
    const philox4x32_key_t key = {{static_cast<uint32_t>(seed_), static_cast<uint32_t>(seed_ >> 32)}};
    const philox4x32_ctr_t output = philox4x32(input, key);
    return {output.v[0], output.v[1], output.v[2], output.v[3]};
}

uint32_t Random::bits(int64_t index) const {
    return block(index / 4)[index % 4];
}

double Random::uniform_at(int64_t index) const {
    return unit_interval(bits(index));
}

double Random::normal_at(int64_t index) const {
    const auto words = block(index / 4);
    const int64_t pair = index % 4 / 2;
    return normal_pair(words[2 * pair], words[2 * pair + 1])[index % 2];
}

}  // namespace rankcheck
