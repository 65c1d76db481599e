// A row of the table in any of its layouts. It may come in pieces, since its lead and each half are separate writes.
#pragma once

#include "perflog/log_line.h"
#include "perflog/perf_run.h"

namespace rankcheck {

// What the header, or an earlier row, says of the table. A fragment of a log may say none of it.
struct TableLayout {
    int halves = 0;
    size_t half_width = 0;
    bool iterations = false;    // each half ends in the four cells of `-I 1`
    bool more_columns = false;  // after the halves
    bool cpu_time = false;
    std::optional<bool> milliseconds;
    std::optional<bool> counts_wrong;  // else the check cell is an error
    std::optional<bool> lone_half_in_place;
};

// Each of the three lines above the table. They return false, and change nothing, for another line.
bool read_titles(const Words& words, TableLayout& layout);
bool read_column_names(const Words& words, TableLayout& layout);
bool read_units(const Words& words, TableLayout& layout);

// Mostly numbers, or a type's name among some.
bool looks_like_row(const Words& words);

class RowPieces {
  public:
    // `cut` says that other text began in or after the last word. Outside a table, a type of unknown name needs a
    // whole row to count.
    static std::optional<RowPieces> begin(const Words& words, bool cut, bool in_table);

    // False if these words do not go on with a row.
    bool extend(const Words& words, bool cut);

    // Empty unless the cells are exactly a row with that many halves.
    std::optional<PerfRow> row(const TableLayout& layout, int halves) const;

    const std::string& text() const { return text_; }
    bool ended_cleanly() const { return ended_cleanly_; }

  private:
    void take_cells(const Words& words, size_t first, bool cut);
    std::optional<PerfRow> row_with(const TableLayout& layout, int halves, size_t width, bool root) const;

    PerfRow lead_;
    Names cells_;
    Names tail_;               // the words after the last cell
    size_t prefix_words_ = 0;  // of a launcher that is not known
    std::string text_;
    bool ended_cleanly_ = false;
};

}  // namespace rankcheck
