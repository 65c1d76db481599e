#include "ops/collective_steps.h"

#include "ops/wire.h"

namespace rankcheck {
namespace {

using golden::Algorithm;
using kernels::Groups;
using kernels::SumArgs;
using Kind = CollectiveShape::Kind;

// Consecutive values on the device, from the first of some groups on.
struct Values {
    DType dtype;
    std::byte* data;
    Groups groups;

    std::byte* at(const Groups& part) const {
        return data + groups.element_offset(part.first - groups.first) * size_of(dtype);
    }
};

Groups piece_of(const Groups& groups, int64_t pieces, int64_t index) {
    const Range range = even_part(groups.count, pieces, index);
    return groups.part(range.begin, range.end);
}

class CollectiveRun {
  public:
    CollectiveRun(const CollectiveShape& shape, Execution& execution, std::byte* out)
        : shape_(shape),
          execution_(execution),
          transport_(execution.transport()),
          rank_(transport_.rank()),
          all_(shape.groups()),
          mine_(shape.share(rank_)),
          x_{shape.dtype, execution.buffer("x"), shape.kind == Kind::AllGather ? mine_ : all_},
          out_{shape.dtype, out, shape.kind == Kind::ReduceScatter ? mine_ : all_},
          gain_(shape.mean ? 1.0F / static_cast<float>(shape.ranks) : 1) {}

    void run() {
        if (shape_.codec.is_plain()) return shape_.kind == Kind::AllGather ? plain_gather() : plain_sum();
        if (shape_.kind == Kind::ReduceScatter) return reduce_scatter(out_, gain_);
        if (shape_.kind == Kind::AllGather) return all_gather(x_, "quantize");
        if (shape_.algorithm == Algorithm::OneShot) return one_shot();
        if (shape_.algorithm == Algorithm::Ring) return ring();
        const Values partial{DType::Fp32, execution_.buffer("partial"), mine_};
        reduce_scatter(partial, 1);
        all_gather(partial, "requantize");
    }

  private:
    // Of each rank's tensor, as SumArgs takes them, and the one that this rank quantizes by.
    struct Amaxes {
        const float* all = nullptr;
        const float* own = nullptr;

        const float* of(int rank) const { return all == own ? own : all + rank; }
    };

    Amaxes share_amax(const Values& values, const std::string& name) {
        if (!all_.needs_amax()) return {};
        float* own = execution_.floats(name + " amax");
        std::byte* all = execution_.buffer(name + " amax of each rank");
        execution_.launch("amax", kernels::AmaxArgs{values.dtype, values.data, values.groups.elements(), own});
        transport_.all_gather(reinterpret_cast<std::byte*>(own), all, sizeof(float));
        if (all_.rule.scope != ScaleRule::Scope::Ranks) return {reinterpret_cast<float*>(all), own};
        execution_.launch("amax", kernels::AmaxArgs{DType::Fp32, all, shape_.ranks, own + 1});
        return {own + 1, own + 1};
    }

    // Every rank must find the same number.
    int64_t chunks_for(const std::function<Groups(int peer)>& message) const {
        constexpr int64_t kMostChunks = 32;
        Groups largest = message(0);
        for (int peer = 1; peer < shape_.ranks; ++peer) {
            largest = message(peer).count > largest.count ? message(peer) : largest;
        }
        const int64_t suited = std::min(largest.code_bytes() / transport_.chunk_bytes(), kMostChunks);
        return std::clamp<int64_t>(shape_.chunks > 0 ? shape_.chunks : suited, 1, largest.count);
    }

    void quantize(std::string_view stage, const Values& values, const Wire& wire, const Groups& part,
                  const float* amax) {
        kernels::QuantizeArgs args = wire.at(part).quantize(part, values.dtype, values.at(part));
        args.amax = amax;
        if (part.count > 0) execution_.launch(stage, args);
    }

    void sum(std::string_view stage, SumArgs args, const float* amax, float gain) {
        args.amax = amax;
        args.gain = gain;
        if (args.groups.count > 0) execution_.launch(stage, args);
    }

    // Where all ranks' copies of `piece` lie side by side, in a buffer that has so many copies of `whole`.
    Wire copies_of(const Wire& buffer, const Groups& whole, const Groups& piece) const {
        return buffer.part(whole.part(0, piece.first - whole.first), shape_.ranks);
    }

    void one_shot() {
        const Wire own = shape_.prequantized ? Wire(x_.data, execution_.buffer("scales")) : Wire(execution_, "own");
        const Wire gathered(execution_, "gathered");
        const Amaxes amax = share_amax(x_, "own");
        const int64_t chunks = chunks_for([this](int) { return all_; });
        const auto send = [&](int64_t index) {
            const Groups piece = piece_of(all_, chunks, index);
            if (!shape_.prequantized) quantize("quantize", x_, own, piece, amax.own);
            Messages messages;
            for (int peer = 0; peer < shape_.ranks; ++peer) {
                own.at(piece).send(messages, peer, piece);
                copies_of(gathered, all_, piece).part(piece, peer).receive(messages, peer, piece);
            }
            return messages;
        };
        const auto add = [&](int64_t index) {
            const Groups piece = piece_of(all_, chunks, index);
            sum("sum", copies_of(gathered, all_, piece).sum(piece, shape_.ranks, out_.dtype, out_.at(piece)), amax.all,
                gain_);
        };
        if (chunks > 1) return transport_.pipeline(chunks, send, add);
        if (!shape_.prequantized) quantize("quantize", x_, own, all_, amax.own);
        transport_.all_gather(own.codes, gathered.codes, all_.code_bytes());
        if (all_.scale_bytes() > 0) transport_.all_gather(own.scales, gathered.scales, all_.scale_bytes());
        add(0);
    }

    void reduce_scatter(const Values& sums, float gain) {
        const Wire own(execution_, "own");
        const Wire parts(execution_, "parts");
        const Amaxes amax = share_amax(x_, "own");
        const int64_t chunks = chunks_for([this](int peer) { return shape_.share(peer); });
        const auto send = [&](int64_t index) {
            const Groups piece = piece_of(mine_, chunks, index);
            if (chunks == 1) quantize("quantize", x_, own, all_, amax.own);
            Messages messages;
            for (int peer = 0; peer < shape_.ranks; ++peer) {
                const Groups theirs = piece_of(shape_.share(peer), chunks, index);
                if (chunks > 1) quantize("quantize", x_, own, theirs, amax.own);
                own.at(theirs).send(messages, peer, theirs);
                copies_of(parts, mine_, piece).part(piece, peer).receive(messages, peer, piece);
            }
            return messages;
        };
        transport_.pipeline(chunks, send, [&](int64_t index) {
            const Groups piece = piece_of(mine_, chunks, index);
            sum("sum", copies_of(parts, mine_, piece).sum(piece, shape_.ranks, sums.dtype, sums.at(piece)), amax.all,
                gain);
        });
    }

    void all_gather(const Values& own, std::string_view stage) {
        const Wire result(execution_, "result");
        const Amaxes amax = share_amax(own, "result");
        const int64_t chunks = chunks_for([this](int peer) { return shape_.share(peer); });
        const auto send = [&](int64_t index) {
            const Groups piece = piece_of(mine_, chunks, index);
            quantize(stage, own, result, piece, amax.own);
            Messages messages;
            for (int peer = 0; peer < shape_.ranks; ++peer) {
                if (peer == rank_) continue;
                const Groups theirs = piece_of(shape_.share(peer), chunks, index);
                result.at(piece).send(messages, peer, piece);
                result.at(theirs).receive(messages, peer, theirs);
            }
            return messages;
        };
        transport_.pipeline(chunks, send, [&](int64_t index) {
            if (chunks == 1 && amax.all == amax.own) return decode(result, all_, amax.own);
            for (int peer = 0; peer < shape_.ranks; ++peer) {
                decode(result, piece_of(shape_.share(peer), chunks, index), amax.of(peer));
            }
        });
    }

    void decode(const Wire& wire, const Groups& part, const float* amax) {
        sum("decode", wire.at(part).sum(part, 1, out_.dtype, out_.at(part)), amax, gain_);
    }

    // A rank meets each chunk once, so each has its own place in "sent", "received" and "partial".
    void ring() {
        const int ranks = shape_.ranks;
        const auto behind = [&](int places) { return shape_.share((rank_ + 2 * ranks - places) % ranks); };
        const auto pass_on = [&](const Wire& from, const Wire& to, int places) {
            Messages messages;
            from.at(behind(places)).send(messages, (rank_ + 1) % ranks, behind(places));
            to.at(behind(places + 1)).receive(messages, (rank_ + ranks - 1) % ranks, behind(places + 1));
            transport_.exchange(messages);
        };
        const Wire sent(execution_, "sent");
        const Wire received(execution_, "received");
        const Wire result(execution_, "result");
        const Values partial{DType::Fp32, execution_.buffer("partial"), all_};
        for (int hop = 1; hop <= ranks; ++hop) {
            const Groups chunk = behind(hop);
            SumArgs args = received.at(chunk).sum(chunk, hop == 1 ? 0 : 1, DType::Fp32, partial.at(chunk));
            args.addend_dtype = x_.dtype;
            args.addend = x_.at(chunk);
            sum("sum", args, nullptr, 1);
            quantize("quantize", partial, hop == ranks ? result : sent, chunk, nullptr);
            if (hop < ranks) pass_on(sent, received, hop);
        }
        for (int hop = 0; hop + 1 < ranks; ++hop) pass_on(result, result, hop);
        decode(result, all_, nullptr);
    }

    void convert(bool outward, const Values& from, const Values& to, const Groups& part) {
        const bool wide = shape_.codec.format == DType::Fp32;
        sum(!wide     ? "convert"
            : outward ? "widen"
                      : "narrow",
            {.groups = part,
             .addend_dtype = from.dtype,
             .addend = from.at(part),
             .dtype = to.dtype,
             .out = to.at(part)},
            nullptr, 1);
    }

    void plain_sum() {
        const Values terms{shape_.codec.format, execution_.buffer("terms"), all_};
        const Values sums{terms.dtype, execution_.buffer("sums"), out_.groups};
        LibrarySum call{terms.data, sums.data, terms.dtype, all_.elements(), shape_.mean};
        for (const Range& rows : shape_.shares) {
            call.shares.push_back({rows.begin * shape_.hidden, rows.end * shape_.hidden});
        }
        convert(true, x_, terms, all_);
        transport_.sum(call);
        convert(false, sums, out_, out_.groups);
    }

    void plain_gather() {
        const Values terms{shape_.codec.format, execution_.buffer("terms"), all_};
        convert(true, x_, terms, mine_);
        Messages messages;
        for (int peer = 0; peer < shape_.ranks; ++peer) {
            if (peer == rank_) continue;
            const Groups theirs = shape_.share(peer);
            messages.sends.push_back({peer, terms.at(mine_), mine_.elements() * size_of(terms.dtype)});
            messages.receives.push_back({peer, terms.at(theirs), theirs.elements() * size_of(terms.dtype)});
        }
        transport_.exchange(messages);
        convert(false, terms, out_, all_);
    }

    const CollectiveShape& shape_;
    Execution& execution_;
    Transport& transport_;
    int rank_;
    Groups all_;
    Groups mine_;
    Values x_;
    Values out_;
    float gain_;
};

}  // namespace

std::vector<BufferSpec> collective_workspace(const CollectiveShape& shape, int rank) {
    const Groups all = shape.groups();
    const Groups mine = shape.share(rank);
    std::vector<BufferSpec> specs;
    const auto reserve_sent = [&](const std::string& name) {
        Wire::reserve(specs, name, all);
        if (!all.needs_amax()) return;
        specs.insert(specs.end(),
                     {floats_buffer(name + " amax", {2}), floats_buffer(name + " amax of each rank", {shape.ranks})});
    };
    if (shape.codec.is_plain()) {
        const int64_t row_bytes = shape.hidden * size_of(shape.codec.format);
        specs.push_back({"terms", shape.rows * row_bytes});
        if (shape.kind != Kind::AllGather) specs.push_back({"sums", shape.output_rows(rank).size() * row_bytes});
    } else if (shape.algorithm == Algorithm::Ring) {
        specs.push_back(floats_buffer("partial", {all.elements()}));
        for (const char* name : {"sent", "received", "result"}) reserve_sent(name);
    } else if (shape.kind == Kind::AllReduce && shape.algorithm == Algorithm::OneShot) {
        Wire::reserve(specs, "gathered", all, shape.ranks);
        if (!shape.prequantized) reserve_sent("own");
    } else {
        if (shape.kind == Kind::AllReduce) specs.push_back(floats_buffer("partial", {mine.elements()}));
        if (shape.kind != Kind::ReduceScatter) reserve_sent("result");
        if (shape.kind == Kind::AllGather) return specs;
        reserve_sent("own");
        Wire::reserve(specs, "parts", mine, shape.ranks);
    }
    return specs;
}

void run_collective(const CollectiveShape& shape, Execution& execution, std::byte* out) {
    CollectiveRun(shape, execution, out).run();
}

}  // namespace rankcheck
