#include "ops/registry.h"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>

namespace rankcheck {

OperatorType quant_allreduce_type();
OperatorType quant_reduce_scatter_type();
OperatorType quant_allgather_type();
OperatorType allreduce_rmsnorm_type();
OperatorType ulysses_exchange_type();
OperatorType ulysses_attention_type();
OperatorType ring_attention_type();
OperatorType attention_type();
OperatorType attention_backward_type();
OperatorType paged_attention_type();
OperatorType cdist_type();

const std::vector<OperatorType>& operator_types() {
    // clang-format off
    static const std::vector<OperatorType> kTypes = {
        quant_allreduce_type(),
        quant_reduce_scatter_type(),
        quant_allgather_type(),
        allreduce_rmsnorm_type(),
        ulysses_exchange_type(),
        ulysses_attention_type(),
        ring_attention_type(),
        attention_type(),
        attention_backward_type(),
        paged_attention_type(),
        cdist_type(),
    };
    // clang-format on
    return kTypes;
}

const OperatorType* find_operator(std::string_view name) {
    for (const OperatorType& type : operator_types()) {
        if (type.name == boost::replace_all_copy(boost::to_lower_copy(std::string(name)), "-", "_")) return &type;
    }
    return nullptr;
}

Names operator_names() {
    Names names;
    for (const OperatorType& type : operator_types()) names.push_back(type.name);
    return names;
}

}  // namespace rankcheck
