// CASE/rankR.h5: one rank's golden, inputs and output. docs/results.md describes the format.
#pragma once

#include <functional>
#include <string>

#include "io/hdf5_file.h"
#include "ops/outputs.h"

namespace rankcheck {

// A file without a golden is of version 3, one with a golden for only some rows of version 2, and any other of
// version 1.
constexpr int64_t kNewestFormat = 3;

// The root attributes.
struct RankFileHeader {
    std::string name;
    std::string op;
    DType dtype = DType::Fp32;  // the case's
    std::string format;         // the quantization, or empty
    std::string case_toml;      // a case file that makes this case again
    std::string identity;       // Plan::identity()
    uint64_t seed = 0;
    uint64_t inputs_digest = 0;
    int rank = 0;   // in the job
    int ranks = 1;  // of a group
    int job_ranks = 1;
    std::string inject;
    bool has_golden = true;
};

std::string rank_file_path(const std::string& case_folder, int rank);

// Writes the header and the golden, and lets `add` write /inputs and /actual.
void write_rank_file(const std::string& case_folder, const RankFileHeader& header, const Expectations& golden,
                     const std::function<void(Hdf5File&)>& add);

// For `add`, in place of a golden that is too large to hold: that of one output, from those of its Slabs.
void write_golden_in_slabs(Hdf5File& file, const RankFileHeader& header, const OutputSpec& output,
                           const std::function<Expectation(Range rows)>& golden_of);

// These refuse a file that is damaged, from a newer format, or another rank's.
RankFileHeader read_rank_header(const std::string& case_folder, int rank);
Expectations read_golden(const std::string& case_folder, int rank, const std::vector<OutputSpec>& outputs);

}  // namespace rankcheck
