// The kernels of `burn`. Each compares its results on the device, and leaves only a tally for the host.
#pragma once

#include <type_traits>

#include "core/unit.h"
#include "kernels/operand.h"
#include "kernels/portable.h"

namespace rankcheck::kernels {

// CUDA's atomics take this type, which is not uint64_t on Linux.
using Counter = unsigned long long;  // NOLINT(google-runtime-int)

struct ErrorTally {
    Counter wrong;
    Counter bits;  // every bit that was wrong in some result
};

// SMs are not always numbered without gaps, so this is far more than any GPU has.
constexpr int kMostSms = 1024;
constexpr int kWitnesses = 7;

struct UnitTally {
    Counter visits[kMostSms];
    ErrorTally errors[kMostSms];
    Counter claims;  // SMs that have been visited
    Counter witness_sms[kWitnesses];
    Counter not_built;  // set if the program has no code for this unit on this card
};

// The first block to reach an SM computes all the tiles there. Later blocks do nothing, so the call is repeated until
// every SM has had one.
struct UnitArgs {
    Unit unit;
    const UnitTile* tiles;
    int count;
    int passes;  // over all the tiles
    int sms;
    UnitTally* tally;
    const uint64_t* expected;  // [count, results]; null to write `witnessed` instead
    uint64_t* witnessed;       // [kWitnesses, count, results], from the first SMs
};

enum class MemoryPattern : uint8_t { Address, WalkingBit, Random };

// What a stretch of memory holds.
struct MemoryFill {
    MemoryPattern pattern;
    bool inverted;
    uint64_t seed;

    RANKCHECK_PORTABLE uint64_t at(uint64_t word) const {
        uint64_t bits = word;
        if (pattern == MemoryPattern::WalkingBit) bits = uint64_t{1} << (word + seed) % 64;
        if (pattern == MemoryPattern::Random) {
            // Multiplications by odd numbers and these shifts can be undone, so no two words are equal.
            bits = (word ^ seed) * 0x9E3779B97F4A7C15U;
            bits = (bits ^ bits >> 32) * 0x9E3779B97F4A7C15U;
            bits ^= bits >> 29;
        }
        return inverted ? ~bits : bits;
    }
};

struct MemoryTally {
    static constexpr int kListed = 8;

    ErrorTally errors;
    Counter words[kListed];  // the first wrong ones
    Counter flips[kListed];
};

// Checks that each word holds `before`, and then writes `after`. Either may be left out.
struct MemoryArgs {
    uint64_t* words;
    int64_t count;
    uint64_t first_word;  // the number of words[0] in all the memory that is tested
    bool checks;
    MemoryFill before;
    bool writes;
    MemoryFill after;
    MemoryTally* tally;
};

// The matrices of a GEMM are copies of this many distinct rows, so its answer has only so many distinct values.
constexpr int kDistinctRows = 32;

// out[i] = distinct[choices[i]], for rows of `row_words` words.
struct GatherRowsArgs {
    const uint64_t* distinct;
    const uint8_t* choices;
    uint64_t* out;
    int rows;
    int row_words;
};

// out[j][i] = a[i] . b[j] for square matrices, by the backend's library. Throws MissingKernel if it cannot.
struct GemmArgs {
    Unit unit;
    const std::byte* a;
    const std::byte* b;
    std::byte* out;
    int side;
    std::byte* workspace;
    size_t workspace_bytes;
};

// Checks that out[j][i] has the bits of answers[b_choices[j]][a_choices[i]]. Zeros may have either sign.
struct GemmCheckArgs {
    DType result;
    const std::byte* out;
    const uint64_t* answers;
    const uint8_t* a_choices;
    const uint8_t* b_choices;
    int side;
    ErrorTally* tally;
};

template <class Word>
RANKCHECK_PORTABLE Word wrong_bits(Word actual, Word answer, bool is_float) {
    return is_float && static_cast<Word>((actual | answer) << 1) == 0 ? 0 : actual ^ answer;
}

// No fault is planted in these calls, so they name no operand.
template <class Args>
    requires std::is_same_v<Args, UnitArgs> || std::is_same_v<Args, MemoryArgs> || std::is_same_v<Args, GemmArgs> ||
             std::is_same_v<Args, GatherRowsArgs> || std::is_same_v<Args, GemmCheckArgs>
Operand first_read(const Args& /*args*/, DType dtype) {
    return {nullptr, dtype, 0};
}

}  // namespace rankcheck::kernels
