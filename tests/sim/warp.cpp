// The operations that a warp does together: shuffles, ldmatrix and mma.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <sstream>
#include <string>

#include "golden/tensor_core.h"
#include "tests/sim/block.h"
#include "tests/sim/defects.h"
#include "tests/sim/elements.h"
#include "tests/sim/settings.h"
#include "tests/sim/violation.h"

namespace rankcheck::sim {
namespace {

constexpr const char* kLayoutTable =
#include "mma_layouts.csv.inc"
    ;

struct Cell {
    int row = 0;
    int column = 0;
};

// For each lane and each of its elements, the row and column in the matrix. For ldmatrix, `row` is the lane whose
// pointer is read.
using Layout = std::array<std::array<Cell, 16>, kLanes>;

Layout read_layout(const std::string& instruction, const std::string& operand) {
    const std::string prefix = instruction + "," + operand + ",";
    Layout layout{};
    int rows = 0;
    std::istringstream table(kLayoutTable);
    for (std::string line; std::getline(table, line);) {
        if (!line.starts_with(prefix)) continue;
        std::replace(line.begin(), line.end(), ',', ' ');
        std::istringstream fields(line.substr(prefix.size()));
        int lane = 0;
        int element = 0;
        fields >> lane >> element;
        fields >> layout.at(lane).at(element).row >> layout.at(lane).at(element).column;
        ++rows;
    }
    if (rows == 0) throw Violation("mma_layouts.csv has no rows for {}", prefix);
    return layout;
}

void require_all_lanes(unsigned mask) {
    if (mask != ~0U) throw Violation("a warp operation with the mask {:#x}; only whole warps are emulated", mask);
}

struct Shuffle {
    uint32_t value;
    int lane_mask;
    uint32_t result;
};

void shuffle_warp(const WarpOperands& lanes) {
    for (int lane = 0; lane < kLanes; ++lane) {
        auto& own = *static_cast<Shuffle*>(lanes[lane]);
        own.result = static_cast<const Shuffle*>(lanes[(lane ^ own.lane_mask) % kLanes])->value;
    }
}

struct MatrixLoad {
    uint32_t* fragment;
    const void* row;
};

template <bool kTransposed>
void ldmatrix_warp(const WarpOperands& lanes) {
    static const Layout kLayout = read_layout(kTransposed ? "ldmatrix.x4.trans" : "ldmatrix.x4", "D");
    for (int lane = 0; lane < kLanes; ++lane) {
        std::array<uint16_t, 8> elements{};
        for (int e = 0; e < 8; ++e) {
            const Cell cell = kLayout[lane][e];
            const auto* row = static_cast<const std::byte*>(static_cast<const MatrixLoad*>(lanes[cell.row])->row);
            std::memcpy(&elements[e], row + sizeof(uint16_t) * cell.column, sizeof(uint16_t));
        }
        std::memcpy(static_cast<const MatrixLoad*>(lanes[lane])->fragment, elements.data(), sizeof elements);
    }
}

struct Product {
    uint32_t* c;
    const uint32_t* a;
    const uint32_t* b;
};

struct MmaForm {
    const char* name;
    Unit unit;
    golden::MmaInput format;
    int bytes;  // of an element of a or b
};

constexpr MmaForm form_of(DType input) {
    using enum golden::MmaInput;
    switch (input) {
        case DType::Fp32: return {"mma.m16n8k8.tf32", Unit::MmaTf32, Tf32, 4};
        case DType::Bf16: return {"mma.m16n8k16.bf16", Unit::MmaBf16, Bf16, 2};
        case DType::Fp16: return {"mma.m16n8k16.f16", Unit::MmaFp16, Fp16, 2};
        case DType::Fp8E4M3: return {"mma.m16n8k32.e4m3", Unit::MmaFp8, E4M3, 1};
        case DType::Fp8E5M2: return {"mma.m16n8k32.e5m2", Unit::MmaFp8, E5M2, 1};
        default: return {"mma.m16n8k32.s8", Unit::MmaInt8, Fp16, 1};
    }
}

template <DType kInput>
void mma_warp(const WarpOperands& lanes) {
    using golden::TensorCore;
    constexpr MmaForm kForm = form_of(kInput);
    constexpr int kLength = 32 / kForm.bytes;
    static const Layout kA = read_layout(kForm.name, "A");
    static const Layout kB = read_layout(kForm.name, "B");
    static const Layout kC = read_layout(kForm.name, "C");
    static const std::optional<TensorCore> kCore = TensorCore::of_mma_sync(settings().card.capability, kForm.format);
    if (!kCore) throw Violation("this card has no {}", kForm.name);
    const auto factor = [](const uint32_t* fragment, int element) {
        return kCore->factor(element_value(kInput, fragment, element));
    };
    std::array<std::array<TensorCore::Factor, kLength>, 16> a;  // [m][k]
    std::array<std::array<TensorCore::Factor, kLength>, 8> b;   // [n][k]
    for (int lane = 0; lane < kLanes; ++lane) {
        const auto& own = *static_cast<const Product*>(lanes[lane]);
        for (int e = 0; e < kLength / 2; ++e) a[kA[lane][e].row][kA[lane][e].column] = factor(own.a, e);
        for (int e = 0; e < kLength / 4; ++e) b[kB[lane][e].column][kB[lane][e].row] = factor(own.b, e);
    }
    for (int lane = 0; lane < kLanes; ++lane) {
        uint32_t* c = static_cast<const Product*>(lanes[lane])->c;
        for (int e = 0; e < 4; ++e) {
            const auto& row = a[kC[lane][e].row];
            const auto& column = b[kC[lane][e].column];
            if constexpr (kInput == DType::Int8) {
                for (int k = 0; k < kLength; ++k) c[e] += static_cast<int32_t>(row[k].value * column[k].value);
            } else {
                c[e] = std::bit_cast<uint32_t>(kCore->dot(row, column, std::bit_cast<float>(c[e])));
            }
            c[e] = through_unit(kForm.unit, c[e]);
        }
    }
}

}  // namespace

void sync_warp(unsigned mask, Site site) {
    require_all_lanes(mask);
    join_warp([](const WarpOperands&) {}, nullptr, site);
}

uint32_t shuffle_xor(unsigned mask, uint32_t value, int lane_mask, Site site) {
    require_all_lanes(mask);
    Shuffle operands{value, lane_mask, 0};
    join_warp(shuffle_warp, &operands, site);
    return operands.result;
}

void ldmatrix(uint32_t* fragment, const void* row, bool transposed, Site site) {
    require_shared_chunk(row, "a row of ldmatrix");
    MatrixLoad operands{fragment, row};
    join_warp(transposed ? ldmatrix_warp<true> : ldmatrix_warp<false>, &operands, site);
}

void mma(uint32_t* c, const uint32_t* a, const uint32_t* b, DType input, Site site) {
    Product operands{c, a, b};
    switch (input) {
        case DType::Fp32: return join_warp(mma_warp<DType::Fp32>, &operands, site);
        case DType::Bf16: return join_warp(mma_warp<DType::Bf16>, &operands, site);
        case DType::Fp16: return join_warp(mma_warp<DType::Fp16>, &operands, site);
        case DType::Fp8E4M3: return join_warp(mma_warp<DType::Fp8E4M3>, &operands, site);
        case DType::Fp8E5M2: return join_warp(mma_warp<DType::Fp8E5M2>, &operands, site);
        default: return join_warp(mma_warp<DType::Int8>, &operands, site);
    }
}

}  // namespace rankcheck::sim
