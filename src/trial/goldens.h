// Goldens on disk: writing them with their case, and checking that stored ones belong to a case.
#pragma once

#include "io/rank_file.h"
#include "trial/trial.h"

namespace rankcheck {

RankFileHeader header_for(const Plan& plan, uint64_t seed, int job_rank, const std::vector<HostInput>& inputs);

// One rank's inputs as far as its file needs them: whole if it stores them, else their start, for the digest.
// They refer to `inputs`.
std::vector<HostInput> inputs_for_file(const Plan& plan, const Inputs& inputs, int rank);

void write_inputs(Hdf5File& file, const Plan& plan, const std::vector<HostInput>& inputs);

// Refuses stored goldens that were made for another case, seed or rank count. With `inputs`, checks those too.
void require_same_case(const std::string& case_folder, const Plan& plan, uint64_t seed, int job_rank,
                       const std::vector<HostInput>* inputs = nullptr);

}  // namespace rankcheck
