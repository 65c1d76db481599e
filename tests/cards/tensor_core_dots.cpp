// Usage: tensor-core-dots CAPABILITY INPUT RESULT K. Reads rows of fp32 values (K of a, K of b, then c), and writes the
// model's result for each. Exits with 2 if there is no such model. The RESULT "mma.sync" is that instruction's fp32.
#include <cstdio>
#include <map>
#include <string>
#include <vector>

#include "golden/tensor_core.h"

int main(int argc, char** argv) {
    using namespace rankcheck::golden;
    if (argc != 5) return 1;
    const std::map<std::string, MmaInput> inputs = {{"fp16", MmaInput::Fp16},
                                                    {"bf16", MmaInput::Bf16},
                                                    {"tf32", MmaInput::Tf32},
                                                    {"e4m3", MmaInput::E4M3},
                                                    {"e5m2", MmaInput::E5M2}};
    const MmaResult result = std::string(argv[3]) == "fp16" ? MmaResult::Fp16 : MmaResult::Fp32;
    const auto core = std::string(argv[3]) == "mma.sync"
                          ? TensorCore::of_mma_sync(std::stoi(argv[1]), inputs.at(argv[2]))
                          : TensorCore::of(std::stoi(argv[1]), inputs.at(argv[2]), result);
    if (!core) return 2;
    const size_t length = std::stoul(argv[4]);
    std::vector<float> row(2 * length + 1);
    std::vector<TensorCore::Factor> factors(2 * length);
    while (std::fread(row.data(), sizeof(float), row.size(), stdin) == row.size()) {
        for (size_t i = 0; i < factors.size(); ++i) factors[i] = core->factor(row[i]);
        const float sum = core->dot(std::span(factors).first(length), std::span(factors).last(length), row.back());
        std::fwrite(&sum, sizeof sum, 1, stdout);
    }
    return 0;
}
