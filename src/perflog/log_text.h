// From a log's bytes to its lines, piece by piece and in bounded memory.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace rankcheck {

using TextSink = std::function<void(std::string_view)>;

// Hands over a file or a pipe in pieces. "-" is standard input.
void read_pieces(const std::string& path, const TextSink& sink);

// Turns UTF-16 of either byte order, with or without a mark, into UTF-8. Other bytes pass as they are.
class TextDecoder {
  public:
    explicit TextDecoder(TextSink sink) : sink_(std::move(sink)) {}
    void feed(std::string_view bytes);
    void finish();

  private:
    enum class Encoding { Unknown, Narrow, LittleEndian, BigEndian };

    void detect();
    void convert();

    TextSink sink_;
    Encoding encoding_ = Encoding::Unknown;
    std::string held_;
};

// Gives each line that is not empty, without its ending, colour codes, NULs or byte-order mark. A very long line loses
// its middle.
class LineSplitter {
  public:
    explicit LineSplitter(TextSink sink) : sink_(std::move(sink)) {}
    void feed(std::string_view text);
    void finish();

  private:
    void hold(std::string_view text);
    void emit(std::string_view line);

    TextSink sink_;
    std::string held_;
    std::string plain_;
};

}  // namespace rankcheck
