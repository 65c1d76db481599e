// The tokens of Ulysses attention: image tokens that are sharded, and text that every rank holds.
#pragma once

#include <array>

#include "ops/ulysses.h"

namespace rankcheck {

class UlyssesSequence {
  public:
    struct Text {
        int64_t length;
        int64_t valid;  // the rest is padding, which sees only itself
        bool first;

        static Text read(Keys& keys) {
            const int64_t length = keys.integer("text_len", 0, 0);
            return {length, keys.integer("text_valid", length, 0, length), keys.flag("text_first", false)};
        }

        // Where things lie among `image` image rows and the text.
        int64_t image_start() const { return first ? length : 0; }
        int64_t text_start(int64_t image) const { return first ? 0 : image; }
    };

    // Rows of a rank's own tensors, and where they lie in the gathered sequence.
    struct Piece {
        std::string name;
        Range local;
        int64_t gathered;
    };

    explicit UlyssesSequence(const Description& description)
        : text_(Text::read(description.keys)), shards_(description, "q", text_.length) {}

    const Text& text() const { return text_; }
    const Shards& shards() const { return shards_; }
    int64_t tokens() const { return shards_.total() + text_.length; }
    int64_t rows(int rank) const { return shards_.of(rank).size() + text_.length; }

    // The gathered sequence always ends with the padding, so that cu_seqlens can set it apart.
    std::array<Piece, 3> pieces(int rank) const {
        const Range shard = shards_.of(rank);
        const int64_t text = text_.text_start(shard.size());
        return {{{"image",
                  {text_.image_start(), text_.image_start() + shard.size()},
                  (text_.first ? text_.valid : 0) + shard.begin},
                 {"text", {text, text + text_.valid}, text_.first ? 0 : shards_.total()},
                 {"padding", {text + text_.valid, text + text_.length}, shards_.total() + text_.valid}}};
    }

    // Tokens are numbered as the user sees the whole sequence.
    Range text_tokens() const {
        return {text_.text_start(shards_.total()), text_.text_start(shards_.total()) + text_.length};
    }
    Range padding() const { return {text_tokens().begin + text_.valid, text_tokens().end}; }

    int64_t token_of(int rank, int64_t row) const {
        const int64_t own_text = text_.text_start(shards_.of(rank).size());
        return Range{own_text, own_text + text_.length}.holds(row) ? text_tokens().begin + row - own_text
                                                                   : row + shards_.of(rank).begin;
    }

    int64_t gathered_row(int64_t token) const {
        if (padding().holds(token)) return token + tokens() - padding().end;
        return token >= padding().end ? token - padding().size() : token;
    }

  private:
    Text text_;
    Shards shards_;
};

}  // namespace rankcheck
