// Attention in blocks of rows that read one KV head, and tiles of keys, with an online softmax in fp32.
// A row is one query of one head. Rows lie side by side in the lanes of a panel, so that no sum crosses lanes and
// neither K nor V is transposed. Where the rows would fill half of a vector or less, as in grouped decoding, the panel
// is folded: each row has 2 or 4 lanes, which take its channels in turn.
#include "kernels/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/parallel.h"
#include "core/progress.h"
#include "core/tensor.h"
#include "kernels/cpu/convert.h"
#include "kernels/cpu/scratch.h"
#include "kernels/launch.h"
#include "kernels/pages.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which reads this file again for each target.
#include "kernels/cpu/product-inl.h"
#include "kernels/cpu/softmax-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rankcheck::kernels::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kTileKeys = 64;
constexpr int64_t kBlockRows = 512;  // at most: their queries and outputs stay in the second cache

struct Row {
    int query;
    int head;
    KeySpan keys;
    int64_t position;
};

// Some rows of one batch entry and KV head, over the keys of one split.
class Block {
  public:
    // `width` rows make a panel. With 1, the lanes hold channels instead. A folded panel is the only one.
    Block(const AttentionArgs& args, int batch, int split, std::span<const Row> rows, int64_t width, int64_t fold)
        : args_(args),
          batch_(batch),
          split_(split),
          rows_(rows),
          width_(width),
          fold_(fold),
          pitch_(round_up(args.head_dim, 16)),
          v_pitch_(round_up(args.value_dim(), std::max<int64_t>(16, 8 * fold))),
          keys_(hull(rows)) {
        const int64_t padded = round_up(std::ssize(rows), width);
        const int64_t tile = std::min(kTileKeys, round_up(keys_.size(), 16));
        const std::array<std::pair<float**, int64_t>, 8> parts = {{{&q_, padded * pitch_},
                                                                   {&out_, padded * v_pitch_},
                                                                   {&k_, tile * pitch_},
                                                                   {&v_, tile * v_pitch_},
                                                                   {&scores_, tile * width},
                                                                   {&bias_, tile * width},
                                                                   {&sum_, padded},
                                                                   {&top_, padded}}};
        int64_t total = 0;
        for (const auto& part : parts) total += part.second;
        memory_ = scratch_floats(total);
        float* next = memory_.get();
        std::fill_n(next, total, 0.0F);
        for (const auto& [start, size] : parts) *start = std::exchange(next, next + size);
        std::fill_n(top_, padded, kHidden);
    }

    void attend() {
        read_queries();
        for (Range tile{0, keys_.begin}; tile.end < keys_.end;) {
            tile = {tile.end, std::min(keys_.end, (tile.end / kTileKeys + 1) * kTileKeys)};
            read_tile(args_.k, args_.k_strides, args_.head_dim, tile, k_, pitch_);
            read_tile(args_.v, args_.v_strides, args_.value_dim(), tile, v_, v_pitch_);
            for (int64_t first = 0; first < std::ssize(rows_); first += width_) visit(first, tile);
            progress::tick();  // a block with many keys takes long, and must not look like a hang
        }
    }

    bool finite() const {
        Floats zero = floats(0);
        const int64_t count = round_up(std::ssize(rows_), width_) * v_pitch_;
        for (int64_t i = 0; i < count; i += kLanes) zero = hn::Add(zero, hn::Mul(load_floats(out_ + i), floats(0)));
        return hn::AllFalse(kFloats, hn::IsNaN(zero));
    }

    void write() const {
        const int dim = args_.value_dim();
        std::array<float, kLargestHeadDim> values{};
        for (int64_t r = 0; r < std::ssize(rows_); ++r) {
            const Row& row = rows_[r];
            const float* out = out_ + first_channel(r, v_pitch_);
            for (int d = 0; d < dim; ++d) values[d] = out[channel_offset(d)];
            if (args_.splits == 1) {
                write_row(args_, batch_, row.query, row.head, top_[r * fold_], sum_[r * fold_], values.data());
                continue;
            }
            const int64_t index = (int64_t{batch_} * args_.q_len + row.query) * args_.heads + row.head;
            float* partial = args_.partials + (index * args_.splits + split_) * (2 + dim);
            partial[0] = top_[r * fold_];
            partial[1] = sum_[r * fold_];
            std::copy_n(values.begin(), dim, partial + 2);
        }
    }

    // `values` has room for whole vectors.
    static void write_row(const AttentionArgs& args, int batch, int query, int head, float top, float sum,
                          float* values) {
        const float divisor = row_divisor(args, head, top, sum);
        for (int64_t d = 0; d < args.value_dim(); d += kLanes) {
            store_floats(sum == 0 ? floats(0) : hn::Div(load_floats(values + d), floats(divisor)), values + d);
        }
        narrow(args.out_dtype(), values, args.value_dim(),
               args.out + args.out_strides.at(batch, query, head) * size_of(args.out_dtype()));
        write_lse(args, batch, query, head, top, sum);
    }

  private:
    // From the first key that any of the rows sees to the last.
    static Range hull(std::span<const Row> rows) {
        Range keys;
        for (const Row& row : rows) {
            if (row.keys.begin >= row.keys.end) continue;
            keys.begin = keys.size() == 0 ? row.keys.begin : std::min<int64_t>(keys.begin, row.keys.begin);
            keys.end = std::max<int64_t>(keys.end, row.keys.end);
        }
        return keys;
    }

    // The offsets of a row and of a channel in q_ and out_, which are [panel, pitch / fold_, row, fold_].
    int64_t first_channel(int64_t row, int64_t pitch) const {
        return row / width_ * width_ * pitch + row % width_ * fold_;
    }
    int64_t channel_offset(int64_t channel) const { return (channel >> fold_ / 2) * width_ + (channel & (fold_ - 1)); }

    // A page at a time, if there are pages.
    void read_tile(const std::byte* array, const HeadStrides& strides, int dim, Range tile, float* target,
                   int64_t pitch) const {
        const int kv_head = args_.kv_head(rows_[0].head);
        const Pages& pages = args_.pages;
        const DType type = args_.paged() ? pages.format : args_.dtype;
        for (int64_t key = tile.begin, count = 0; key < tile.end; key += count) {
            count = args_.paged() ? std::min(tile.end - key, pages.size - key % pages.size) : tile.size();
            const int64_t at =
                args_.paged() ? pages.at(strides, static_cast<int>(key), kv_head) : strides.at(batch_, key, kv_head);
            widen_cached(type, array + at * size_of(type), {dim, count, strides.token, pitch},
                         target + (key - tile.begin) * pitch);
        }
    }

    void read_queries() {
        std::array<float, kLargestHeadDim> values{};
        for (int64_t r = 0; r < std::ssize(rows_); ++r) {
            const int64_t at = args_.q_strides.at(batch_, rows_[r].query, rows_[r].head);
            widen(args_.dtype, args_.q + at * size_of(args_.dtype), {args_.head_dim}, values.data());
            float* q = q_ + first_channel(r, pitch_);
            for (int d = 0; d < args_.head_dim; ++d) q[channel_offset(d)] = values[d];
        }
    }

    void visit(int64_t first, Range tile) {
        const auto panel = rows_.subspan(first, std::min(width_, std::ssize(rows_) - first));
        const auto sees_some = [tile](const Row& row) {
            return row.keys.begin < tile.end && row.keys.end > tile.begin;
        };
        const auto sees_all = [tile](const Row& row) {
            return row.keys.begin <= tile.begin && row.keys.end >= tile.end;
        };
        if (std::none_of(panel.begin(), panel.end(), sees_some)) return;
        const bool biased = args_.mask_kind != MaskKind::None || args_.alibi_slopes != nullptr ||
                            !std::all_of(panel.begin(), panel.end(), sees_all);
        for (int64_t lane = 0; biased && lane < std::ssize(panel) * fold_; ++lane) {
            write_bias(panel[lane / fold_], tile, bias_ + lane);
        }
        if (width_ == 1) return visit_row(first, tile.size(), biased);
        if (fold_ == 4) return visit_panel<8, 1, 4>(first, tile.size(), biased);
        if (fold_ == 2) return visit_panel<8, 1, 2>(first, tile.size(), biased);
        if (width_ == kLanes) return visit_panel<8, 1, 1>(first, tile.size(), biased);
        visit_panel<4, kWideVectors, 1>(first, tile.size(), biased);
    }

    void write_bias(const Row& row, Range tile, float* bias) const {
        const int64_t begin = std::clamp<int64_t>(row.keys.begin, tile.begin, tile.end) - tile.begin;
        const int64_t end = std::clamp<int64_t>(row.keys.end - tile.begin, begin, tile.size());
        std::array<float, kTileKeys> seen{};
        if (begin < end) read_mask(row, tile.begin + begin, end - begin, seen.data());
        for (int64_t j = begin; args_.alibi_slopes != nullptr && j < end; ++j) {
            seen[j - begin] -=
                args_.alibi_slopes[row.head] * static_cast<float>(std::abs(tile.begin + j - row.position));
        }
        for (int64_t j = 0; j < begin; ++j) bias[j * width_] = kHidden;
        for (int64_t j = begin; j < end; ++j) bias[j * width_] = seen[j - begin];
        for (int64_t j = end; j < tile.size(); ++j) bias[j * width_] = kHidden;
    }

    void read_mask(const Row& row, int64_t key, int64_t count, float* bias) const {
        constexpr std::array<float, 2> kByFlag = {kHidden, 0};
        const int64_t step = args_.mask_key_stride;
        const int64_t at = args_.mask_strides.at(batch_, row.query, row.head) + key * step;
        if (args_.adds_mask()) {
            widen(args_.mask_dtype(), args_.mask + at * size_of(args_.mask_dtype()),
                  step == 1 ? RowShape{count} : RowShape{1, count, step, 1}, bias);
        } else if (args_.mask_kind == MaskKind::Integer) {
            const auto* flags = reinterpret_cast<const int32_t*>(args_.mask) + at;
            for (int64_t j = 0; j < count; ++j) bias[j] = kByFlag[flags[j * step] != 0];
        } else if (args_.mask_kind == MaskKind::Bool) {
            for (int64_t j = 0; j < count; ++j) bias[j] = kByFlag[args_.mask[at + j * step] != std::byte{0}];
        }
    }

    // Turns products into scores. A hidden key's product is dropped, since it may be NaN.
    void finish_scores(int64_t count, bool biased) const {
        const float softcap = args_.softcap;
        const Floats scale = floats(args_.scale);
        float* scores = scores_;
        for (int64_t i = 0; i < count; i += kLanes) {
            Floats score = hn::Mul(load_floats(scores + i), scale);
            if (softcap > 0) score = hn::Mul(floats(softcap), tanh_of(hn::Div(score, floats(softcap))));
            if (biased) {
                const Floats bias = load_floats(bias_ + i);
                score = hn::IfThenElse(hn::Eq(bias, floats(kHidden)), bias, hn::Add(score, bias));
            }
            store_floats(score, scores + i);
        }
    }

    template <int kTall, int kVectors, int kFold>
    void visit_panel(int64_t first, int64_t keys, bool biased) {
        constexpr int64_t kWidth = kVectors * kLanes;
        multiply<kTall, kVectors, kFold>({k_, pitch_, kFold}, q_ + first * pitch_, ceil_div(args_.head_dim, kFold),
                                         nullptr, scores_, keys);
        // Every lane of a row gets the whole of its product.
        for (int64_t i = 0; kFold > 1 && i < keys * kWidth; i += kLanes) {
            const Floats parts = load_floats(scores_ + i);
            const Floats pairs = hn::Add(parts, hn::Reverse2(kFloats, parts));
            store_floats(kFold == 2 ? pairs : hn::Add(pairs, hn::Reverse4(kFloats, pairs)), scores_ + i);
        }
        finish_scores(keys * kWidth, biased);
        std::array<float, kWidth> keep{};
        for (int64_t lane = 0; lane < kWidth; lane += kLanes) {
            float* scores = scores_ + lane;
            const Floats before = load_floats(top_ + first + lane);
            Floats top = before;
            for (int64_t j = 0; j < keys; ++j) top = hn::Max(top, load_floats(scores + j * kWidth));
            const Floats reference = reference_of(top);
            Floats sum = floats(0);
            for (int64_t j = 0; j < keys; ++j) {
                const Floats weight = exp_of(hn::Sub(load_floats(scores + j * kWidth), reference));
                store_floats(weight, scores + j * kWidth);
                sum = hn::Add(sum, weight);
            }
            const Floats kept = exp_of(hn::Sub(before, reference));
            store_floats(kept, keep.data() + lane);
            store_floats(top, top_ + first + lane);
            store_floats(hn::MulAdd(load_floats(sum_ + first + lane), kept, sum), sum_ + first + lane);
        }
        multiply<kTall, kVectors, kFold>({v_, kFold, v_pitch_}, scores_, keys, keep.data(), out_ + first * v_pitch_,
                                         ceil_div(args_.value_dim(), kFold));
    }

    // Unlike the code for panels, this never multiplies by the values of a hidden key.
    void visit_row(int64_t row, int64_t keys, bool biased) {
        const int64_t pitch = pitch_;
        const float* q = q_ + row * pitch;
        for (int64_t j = 0; j < keys; ++j) {
            Floats dot = floats(0);
            for (int64_t d = 0; d < pitch; d += kLanes) {
                dot = hn::MulAdd(load_floats(q + d), load_floats(k_ + j * pitch + d), dot);
            }
            scores_[j] = hn::GetLane(hn::SumOfLanes(kFloats, dot));
        }
        finish_scores(keys, biased);
        std::fill(scores_ + keys, scores_ + round_up(keys, kLanes), kHidden);
        const Floats before = floats(top_[row]);
        Floats top = before;
        for (int64_t j = 0; j < keys; j += kLanes) top = hn::Max(top, load_floats(scores_ + j));
        top = hn::MaxOfLanes(kFloats, top);
        std::array<float, kTileKeys> weights{};
        Floats sum = floats(0);
        for (int64_t j = 0; j < keys; j += kLanes) {
            const Floats weight = exp_of(hn::Sub(load_floats(scores_ + j), reference_of(top)));
            store_floats(weight, weights.data() + j);
            sum = hn::Add(sum, weight);
        }
        const Floats kept = exp_of(hn::Sub(before, reference_of(top)));
        top_[row] = hn::GetLane(top);
        sum_[row] = sum_[row] * hn::GetLane(kept) + hn::GetLane(hn::SumOfLanes(kFloats, sum));
        const int64_t v_pitch = v_pitch_;
        float* out = out_ + row * v_pitch;
        for (int64_t d = 0; d < v_pitch; d += kLanes) {
            Floats added = floats(0);
            for (int64_t j = 0; j < keys; ++j) {
                if (scores_[j] != kHidden) {
                    added = hn::MulAdd(floats(weights[j]), load_floats(v_ + j * v_pitch + d), added);
                }
            }
            store_floats(hn::MulAdd(load_floats(out + d), kept, added), out + d);
        }
    }

    const AttentionArgs& args_;
    int batch_;
    int split_;
    std::span<const Row> rows_;
    int64_t width_;
    int64_t fold_;
    int64_t pitch_;    // head_dim, padded with zeros to whole vectors
    int64_t v_pitch_;  // the same of v and the output
    Range keys_;
    Scratch memory_;
    float* q_ = nullptr;
    float* out_ = nullptr;  // not yet divided by sum_
    float* k_ = nullptr;    // [key, pitch_]
    float* v_ = nullptr;
    float* scores_ = nullptr;  // [key, width_]
    float* bias_ = nullptr;
    float* sum_ = nullptr;  // of exp(score - top_), for each row
    float* top_ = nullptr;
};

void attend_rows(const AttentionArgs& args, int batch, int split, std::span<const Row> rows) {
    constexpr int64_t kWide = kWideVectors * kLanes;
    const int64_t count = std::ssize(rows);
    const bool fills_wide = 4 * count > 3 * round_up(count, kWide);
    const int64_t width = fills_wide ? kWide : count > 1 ? kLanes : 1;
    Block block(args, batch, split, rows, width, width == 1 || 2 * count > kLanes ? 1 : 4 * count > kLanes ? 2 : 4);
    block.attend();
    if (width == 1 || block.finite()) return block.write();
    // A hidden key's weight is 0, which does not cancel a value that is NaN or infinite.
    Block careful(args, batch, split, rows, 1, 1);
    careful.attend();
    careful.write();
}

void merge_splits(const AttentionArgs& args, int64_t row) {
    const int64_t stride = 2 + args.value_dim();
    const float* partials = args.partials + row * args.splits * stride;
    float top = kHidden;
    for (int split = 0; split < args.splits; ++split) top = std::max(top, partials[split * stride]);
    float sum = 0;
    std::array<float, kLargestHeadDim> out{};
    for (int split = 0; split < args.splits; ++split) {
        const float* partial = partials + split * stride;
        if (partial[1] == 0) continue;
        const float weight = hn::GetLane(exp_of(floats(partial[0] - top)));
        sum += weight * partial[1];
#pragma omp simd
        for (int d = 0; d < stride - 2; ++d) out[d] += weight * partial[2 + d];
    }
    const int64_t token = row / args.heads;
    Block::write_row(args, static_cast<int>(token / args.q_len), static_cast<int>(token % args.q_len),
                     static_cast<int>(row % args.heads), top, sum, out.data());
}

// The blocks of a call without pages, or of one request. They depend on the shape alone, so the number of threads
// changes no bit.
class Blocks {
  public:
    explicit Blocks(const AttentionArgs& call) : args(call) {
        constexpr int64_t kLeastBlocks = 16;
        constexpr int64_t kWide = kWideVectors * kLanes;
        kv_heads_ = args.kv_head(args.heads - 1) - args.kv_head(0) + 1;
        block_rows_ =
            std::clamp(round_up(ceil_div(args.rows(), kLeastBlocks), kWide), kWide, kBlockRows / kWide * kWide);
        per_head_ = ceil_div(int64_t{args.q_len} * std::min(args.heads, args.heads_per_kv), block_rows_);
    }

    int64_t count() const { return per_head_ * kv_heads_ * args.splits * args.batch; }

    void attend(int64_t index) const {
        const int64_t kv_head = args.kv_head(0) + index / per_head_ % kv_heads_;
        const auto split = static_cast<int>(index / per_head_ / kv_heads_ % args.splits);
        const int64_t first_head = kv_head * args.heads_per_kv - args.first_head;
        const Range heads{std::max<int64_t>(first_head, 0),
                          std::min<int64_t>(first_head + args.heads_per_kv, args.heads)};
        std::vector<Row> rows;
        const int64_t first = index % per_head_ * block_rows_;
        for (int64_t r = first; r < std::min(first + block_rows_, args.q_len * heads.size()); ++r) {
            const auto query = static_cast<int>(r / heads.size());
            const auto [keys, position] = keys_of_split(args, query, split);
            rows.push_back({query, static_cast<int>(heads.begin + r % heads.size()), keys, position});
        }
        if (rows.empty()) return;
        attend_rows(args, static_cast<int>(index / per_head_ / kv_heads_ / args.splits), split, rows);
    }

    AttentionArgs args;

  private:
    int64_t kv_heads_;
    int64_t block_rows_;
    int64_t per_head_;
};

// Calls body(call, i) for each i below count(call), in one loop over all the calls.
template <class Count, class Body>
void for_items(const std::vector<Blocks>& calls, const Count& count, const Body& body) {
    std::vector<int64_t> firsts = {0};
    for (const Blocks& call : calls) firsts.push_back(firsts.back() + count(call));
    parallel_for(firsts.back(), [&](int64_t item) {
        const auto index = std::ranges::upper_bound(firsts, item) - firsts.begin() - 1;
        body(calls[index], item - firsts[index]);
    });
}

void attend_all(const AttentionArgs& args) {
    std::vector<Blocks> calls;
    for (int index = 0; args.paged() && index < args.sequences; ++index) calls.emplace_back(request_of(args, index));
    if (!args.paged()) calls.emplace_back(args);
    for_items(calls, std::mem_fn(&Blocks::count), std::mem_fn(&Blocks::attend));
    for_items(
        calls, [](const Blocks& call) { return call.args.splits > 1 ? call.args.rows() : 0; },
        [](const Blocks& call, int64_t row) { merge_splits(call.args, row); });
}

}  // namespace
}  // namespace rankcheck::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankcheck::kernels::cpu {

HWY_EXPORT(attend_all);

std::string_view queue_attention(const AttentionArgs& args, void* /*stream*/) {
    if (args.rows() > 0) HWY_DYNAMIC_DISPATCH(attend_all)(args);
    if (args.paged()) return "paged_online";
    return args.splits > 1 ? "attention_split_k" : "attention_online";
}

const Registration kAttentionKernel("cpu", queue_attention);

}  // namespace rankcheck::kernels::cpu
#endif
