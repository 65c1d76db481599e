// Recognises how a kernel makes its declared roundings of q and the scores, so that the golden can make them too.
#pragma once

#include "check/sampled_rows.h"
#include "ops/declarations.h"

namespace rankcheck {

// Empty unless most of the rows bear the marks of one known way. `declared` must round the scores.
std::optional<ReplayChoice> recognise_replay(const SampledOutput& rows, const golden::Arithmetic& declared);

struct ReplayedGolden {
    Expectations golden;
    std::string way;
};

// The golden of the way that `rows` show, or of a like one if the rest of the output shows that. Empty as above.
std::optional<ReplayedGolden> replay_declaration(const JudgedOutput& output, const SampledOutput& rows);

// The same arithmetic without those roundings.
golden::Arithmetic without_rounded_scores(golden::Arithmetic declared);

}  // namespace rankcheck
