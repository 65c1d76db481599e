// The Ulysses exchange: from all heads of a rank's own tokens to a rank's own heads of all tokens, and back.
#pragma once

#include <optional>

#include "kernels/copy.h"
#include "kernels/quantize.h"
#include "ops/operator.h"

namespace rankcheck {

// Which tokens each rank holds.
class Shards {
  public:
    // From the files of `input`, whose rows include `extra_rows` that are not sharded, or else from the keys.
    Shards(const Description& description, const std::string& input, int64_t extra_rows);

    static const std::vector<KeyHelp>& keys();
    // Those of them that give the number of tokens.
    static Names length_keys() { return {"seq_len", "shard_len", "shards"}; }

    int ranks() const { return static_cast<int>(starts_.size()) - 1; }
    int64_t total() const { return starts_.back(); }
    Range of(int rank) const { return {starts_[rank], starts_[rank + 1]}; }
    std::vector<Range> ranges() const;
    int holder_of(int64_t token) const;

  private:
    std::vector<int64_t> starts_;
};

// The order in which ranks talk. All give the same bits.
enum class Schedule { AllToAll, Pairwise, RoundRobin };

Schedule read_schedule(Keys& keys);
void exchange_in_order(Schedule schedule, Transport& transport, const Messages& messages);

// The query heads that each of so many ranks attends with, and every KV head that one of those reads.
std::vector<Range> shares_of_heads(int64_t heads, int ranks);
std::vector<Range> kv_heads_read(const std::vector<Range>& shares, int64_t heads_per_kv);

// One tensor's way through the exchange. It asks for buffers whose names begin with its own.
class HeadExchange {
  public:
    // The ranks that take part follow each other from `first_rank` on, and each has an entry in both lists.
    struct Layout {
        std::vector<Range> tokens;  // where its own lie among all
        DType dtype;
        int64_t heads;
        int64_t head_dim;
        std::vector<Range> owned;  // the heads that each rank needs; KV heads may go to several
        int first_rank = 0;
    };

    // With a `format`, each token and head is quantized on the way out.
    HeadExchange(std::string name, Layout layout, std::optional<DType> format = std::nullopt);

    int64_t head_bytes() const { return layout_.head_dim * size_of(layout_.dtype); }
    int64_t token_bytes() const { return layout_.heads * head_bytes(); }
    int64_t own_token_bytes(int rank) const { return owned(rank).size() * head_bytes(); }
    const Range& owned(int rank) const { return layout_.owned[rank - layout_.first_rank]; }
    const Range& tokens(int rank) const { return layout_.tokens[rank - layout_.first_rank]; }
    const Layout& layout() const { return layout_; }

    // Sequence to heads: `shard` is [own tokens, heads, D] and `gathered` is [all tokens, own heads, D].
    // Between start and finish, the caller exchanges `messages`.
    void reserve_outward(std::vector<BufferSpec>& specs, int rank) const;
    void start_outward(Execution& execution, const std::byte* shard, std::byte* gathered, Messages& messages) const;
    void finish_outward(Execution& execution, std::byte* gathered) const;

    // Heads to sequence: each peer gets the rows `rows_for(peer)` of `gathered`, [tokens, own heads, D], and this
    // rank's `rows` arrive in `shard`, [rows, heads, D]. `part` tells apart several uses in one run.
    void reserve_return(std::vector<BufferSpec>& specs, const std::string& part, int64_t rows) const;
    void start_return(Execution& execution, const std::string& part, const std::byte* gathered,
                      const std::function<Range(int)>& rows_for, Messages& messages) const;
    void finish_return(Execution& execution, const std::string& part, int64_t rows, std::byte* shard) const;

    // Copies a rank's heads of `rows` tokens, [rows, heads, D], to [rows, its heads, D].
    void take_heads(Execution& execution, int rank, const std::byte* source, int64_t rows, std::byte* target) const;

  private:
    kernels::Groups groups(int64_t first, int64_t count) const;
    int64_t packed_heads() const;
    int end_rank() const { return layout_.first_rank + static_cast<int>(layout_.owned.size()); }

    std::string name_;
    Layout layout_;
    std::optional<DType> format_;
};

}  // namespace rankcheck
