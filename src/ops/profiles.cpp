#include "ops/profiles.h"

#include <algorithm>
#include <boost/algorithm/string/join.hpp>

namespace rankcheck {

const std::vector<Profile>& profiles() {
    static const Names kAttention = {"attention", "ulysses_attention", "paged_attention", "ring_attention"};
    static const Profile::Declared kByHead = {{"head_gradients", "dtype"}};
    static const std::vector<Profile> kProfiles = {
        {"flash-attention-2",
         kAttention,
         {{"fast_tanh", "true"}},
         "flash-attention 0251105a, csrc/flash_attn/src",
         kByHead},
        {"flash-attention-3",
         kAttention,
         {{"fast_tanh", "true"}},
         "flash-attention 0251105a, hopper/softmax.h",
         Profile::Declared{}},
        {"flash-attention-3-fp8",
         kAttention,
         {{"probabilities", "fp8_e4m3"}, {"fp8_sums", "true"}, {"fast_tanh", "true"}},
         "flash-attention 0251105a, hopper/softmax.h, and its report #2250"},
        {"flash-attention-4",
         kAttention,
         {{"fast_exp", "true"}, {"fast_tanh", "true"}},
         "flash-attention 0251105a, flash_attn/cute/softmax.py",
         Profile::Declared{}},
        {"flashinfer",
         kAttention,
         {{"partials", "dtype"}, {"fast_tanh", "true"}},
         "FlashInfer fb28d724, include/flashinfer/attention"},
        {"pytorch-eager",
         kAttention,
         {{"scores", "dtype"}},
         "matmul, scale, mask and softmax as separate PyTorch calls"},
        {"pytorch-flash", kAttention, {}, "the flash back ends of PyTorch's scaled_dot_product_attention", kByHead},
        {"pytorch-cpu-flash",
         kAttention,
         {},
         "PyTorch 2.16's flash kernel for the CPU",
         Profile::Declared{{"gradient_sums", "dtype"}, {"accumulate_every", "256"}}},
        {"ring-attention",
         kAttention,
         {{"partials", "dtype"}, {"fast_tanh", "true"}},
         "ring-flash-attention 8996282, utils.py; yunchang and PyTorch merge likewise",
         kByHead},
        {"nccl-ring",
         {"quant_allreduce", "quant_reduce_scatter", "allreduce_rmsnorm"},
         {{"accumulator", "dtype"}},
         "NCCL's ring, which rounds at each hop"},
    };
    return kProfiles;
}

Value Profile::table(DType dtype, bool gradients) const {
    Value result;
    for (const Declared& some : {keys, gradients ? *gradient_keys : Declared{}}) {
        for (const auto& [key, value] : some) {
            result.set(key, value == "true"               ? Value::of_flag(true)
                            : std::isdigit(value[0]) != 0 ? Value::of_integer(std::stoi(value))
                                                          : Value::of_text(value == "dtype" ? name_of(dtype) : value));
        }
    }
    return result;
}

Value with_profile(const Value& arithmetic, const std::string& op, bool gradients, DType dtype,
                   const std::string& subject) {
    Keys keys(arithmetic, subject);
    if (!keys.has("like")) return arithmetic;
    Names names;
    for (const Profile& profile : profiles()) names.push_back(profile.name);
    const Profile& profile = profiles()[keys.choice("like", names)];
    if (gradients && !profile.covers(op, gradients)) {
        keys.fail("like", "nothing is known of a backward pass of {}; declare its roundings key by key", profile.name);
    }
    if (!profile.covers(op, gradients)) {
        keys.fail("like", "{} is a kernel of {}, not of {}", profile.name, boost::join(profile.operators, " and "), op);
    }
    Value all = arithmetic;
    all.erase("like");
    const Value implied = profile.table(dtype, gradients);
    for (const Value& key : implied.items) {
        if (!keys.has(key.key)) all.set(key.key, key);
    }
    return all;
}

}  // namespace rankcheck
