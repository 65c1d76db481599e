#include "io/rank_file.h"

#include <algorithm>
#include <array>
#include <boost/algorithm/string/join.hpp>
#include <sstream>
#include <utility>

#include "core/digest.h"
#include "core/error.h"
#include "core/slabs.h"
#include "core/version.h"
#include "io/file.h"

namespace rankcheck {
namespace {

struct Term {
    const char* dataset;
    std::vector<double> Expectation::*values;
    bool required;
};

constexpr std::array<Term, 5> kTerms = {{
    {"/out", &Expectation::exact, true},
    {"/model", &Expectation::model, false},
    {"/bound", &Expectation::bound, true},
    {"/drift", &Expectation::drift, false},
    {"/noise", &Expectation::noise, false},
}};

std::string hex(uint64_t number) {
    return fmt::format("{:016x}", number);
}

// Covers all that a verdict depends on, so that a damaged golden is refused and never judged by. `stored` gives the
// digest of a term that the expectation itself does not hold.
std::string golden_digest(const RankFileHeader& header, const Expectation& expectation,
                          const std::function<uint64_t(const Term&, uint64_t seed)>& stored = nullptr) {
    uint64_t result = digest(fmt::format("{} {} {} {} {} {} {} {} {}", header.identity, header.seed, header.rank,
                                         header.job_ranks, name_of(expectation.dtype), to_string(expectation.shape),
                                         expectation.bit_exact, expectation.row_length, expectation.block_length));
    for (const Term& term : kTerms) {
        result = stored ? stored(term, result) : digest(std::as_bytes(std::span(expectation.*term.values)), result);
    }
    if (expectation.logarithmic) result = digest("logarithmic") ^ result;
    if (expectation.may_cancel) result = digest("may_cancel") ^ result;
    if (!expectation.row_of.empty()) {
        result = digest(std::as_bytes(std::span(expectation.row_of)),
                        digest(to_string(expectation.golden_shape())) ^ result);
    }
    return hex(result);
}

// These two have a digest of their own, so that a reader which does not know them still takes the rest.
std::string freedom_digest(const Expectation& expectation) {
    return hex(
        digest(std::as_bytes(std::span(expectation.kin)), digest(std::as_bytes(std::span(expectation.freedom)))));
}

RankFileHeader header_of(const Hdf5File& file, const std::string& path, int rank) {
    if (const int64_t version = file.number("/", "format_version"); version < 1 || version > kNewestFormat) {
        bad_input("{} has format version {}, but this rankcheck reads versions 1 to {}{}", printable(path), version,
                  kNewestFormat, version > kNewestFormat ? "; use a newer rankcheck" : "");
    }
    RankFileHeader header{.name = file.text("/", "name"),
                          .op = file.text("/", "op"),
                          .dtype = file.dtype("/"),
                          .format = file.text("/", "format"),
                          .case_toml = file.text("/", "case"),
                          .identity = file.text("/", "identity"),
                          .seed = static_cast<uint64_t>(file.number("/", "seed")),
                          .inputs_digest = std::strtoull(file.text("/", "inputs_digest").c_str(), nullptr, 16),
                          .rank = static_cast<int>(file.number("/", "rank")),
                          .ranks = static_cast<int>(file.number("/", "ranks")),
                          .job_ranks = static_cast<int>(file.number("/", "job_ranks")),
                          .inject = file.text("/", "inject"),
                          .has_golden = file.number("/", "format_version") != 3};
    if (header.rank != rank) bad_input("{} holds the golden of rank {}", printable(path), header.rank);
    if (header.ranks < 1 || header.job_ranks <= rank) {
        bad_input("{} is damaged: its rank counts are impossible", printable(path));
    }
    return header;
}

std::string group_of(const std::string& output) {
    return output == kMainOutput ? "/golden" : "/golden/" + output;
}

// All but the terms.
void describe_expectation(Hdf5File& file, const std::string& group, const Expectation& expectation,
                          const std::string& own_digest) {
    if (!expectation.row_of.empty()) {
        file.write(group + "/rows", expectation.rows_shape(), DType::Int32,
                   std::vector<double>(expectation.row_of.begin(), expectation.row_of.end()));
    }
    if (!expectation.freedom.empty()) {
        file.write(group + "/freedom", {std::ssize(expectation.freedom)}, DType::Fp64, expectation.freedom);
        file.write(group + "/kin", {std::ssize(expectation.kin)}, DType::Fp64, expectation.kin);
        file.set(group, "freedom_digest", freedom_digest(expectation));
    }
    file.set(group, "axes", boost::join(expectation.axes, " "));
    file.set(group, "dtype", name_of(expectation.dtype));
    file.set(group, "bit_exact", expectation.bit_exact ? 1 : 0);
    if (expectation.logarithmic) file.set(group, "logarithmic", 1);
    if (expectation.may_cancel) file.set(group, "may_cancel", 1);
    file.set(group, "row_length", expectation.row_length);
    file.set(group, "block_name", expectation.block_name);
    file.set(group, "block_length", expectation.block_length);
    file.set(group, "digest", own_digest);
}

void write_expectation(Hdf5File& file, const RankFileHeader& header, const std::string& group,
                       const Expectation& expectation) {
    for (const Term& term : kTerms) {
        const std::vector<double>& values = expectation.*term.values;
        if (term.required || !values.empty()) {
            file.write(group + term.dataset, expectation.golden_shape(), DType::Fp64, values);
        }
    }
    describe_expectation(file, group, expectation, golden_digest(header, expectation));
}

Expectation read_expectation(const Hdf5File& file, const std::string& path, const RankFileHeader& header,
                             const OutputSpec& output) {
    const std::string group = group_of(output.name);
    Expectation expectation{.dtype = output.dtype,
                            .shape = file.shape(group + "/out"),
                            .bit_exact = file.number(group, "bit_exact") != 0,
                            .logarithmic = file.has(group, "logarithmic"),
                            .may_cancel = file.has(group, "may_cancel"),
                            .row_length = file.number(group, "row_length"),
                            .block_name = file.text(group, "block_name"),
                            .block_length = file.number(group, "block_length")};
    std::istringstream axes(file.text(group, "axes"));
    for (std::string axis; axes >> axis;) expectation.axes.push_back(axis);
    const Shape stored = expectation.shape;
    bool whole = true;
    if (file.has(group + "/rows") && !stored.empty()) {
        const std::vector<double> rows = file.read(group + "/rows");
        whole = std::all_of(rows.begin(), rows.end(),
                            [&](double row) { return row >= -1 && row < static_cast<double>(stored[0]); });
        if (whole) expectation.row_of.assign(rows.begin(), rows.end());
        expectation.row_width = std::max<int64_t>(1, elements({stored.begin() + 1, stored.end()}));
        expectation.shape = file.shape(group + "/rows");
        expectation.shape.insert(expectation.shape.end(), stored.begin() + 1, stored.end());
    }
    for (const Term& term : kTerms) {
        if (!term.required && !file.has(group + term.dataset)) continue;
        whole = whole && file.shape(group + term.dataset) == stored;
        if (whole) expectation.*term.values = file.read(group + term.dataset);
    }
    if (whole && file.has(group, "freedom_digest")) {
        const int64_t rows = std::ssize(expectation.exact) / std::max<int64_t>(expectation.row_length, 1);
        whole = file.shape(group + "/freedom") == Shape{rows} && file.shape(group + "/kin") == Shape{rows};
        if (whole) expectation.kin = file.read(group + "/kin");
        if (whole) expectation.freedom = file.read(group + "/freedom");
        whole = whole && file.text(group, "freedom_digest") == freedom_digest(expectation);
    }
    if (!whole || file.text(group, "digest") != golden_digest(header, expectation)) {
        bad_input("{} is damaged: its golden does not match the digest stored with it; write it again",
                  printable(path));
    }
    return expectation;
}

}  // namespace

std::string rank_file_path(const std::string& case_folder, int rank) {
    return fmt::format("{}/rank{}.h5", case_folder, rank);
}

void write_rank_file(const std::string& case_folder, const RankFileHeader& header, const Expectations& golden,
                     const std::function<void(Hdf5File&)>& add) {
    make_folders(case_folder);
    const std::string path = rank_file_path(case_folder, header.rank);
    write_whole(path, [&](const std::string& temporary) {
        Hdf5File file = Hdf5File::create(temporary, path);
        const bool all_rows =
            std::all_of(golden.begin(), golden.end(), [](const auto& each) { return each.second.row_of.empty(); });
        file.set("/", "format_version", !header.has_golden ? 3 : all_rows ? 1 : 2);
        file.set("/", "rankcheck_version", kVersion);
        file.set("/", "name", header.name);
        file.set("/", "op", header.op);
        file.set("/", "dtype", name_of(header.dtype));
        file.set("/", "format", header.format);
        file.set("/", "case", header.case_toml);
        file.set("/", "identity", header.identity);
        file.set("/", "seed", static_cast<int64_t>(header.seed));
        file.set("/", "inputs_digest", hex(header.inputs_digest));
        file.set("/", "rank", header.rank);
        file.set("/", "ranks", header.ranks);
        file.set("/", "job_ranks", header.job_ranks);
        file.set("/", "inject", header.inject);
        for (const auto& [output, expectation] : golden) write_expectation(file, header, group_of(output), expectation);
        add(file);
        file.close();
    });
}

void write_golden_in_slabs(Hdf5File& file, const RankFileHeader& header, const OutputSpec& output,
                           const std::function<Expectation(Range rows)>& golden_of) {
    const std::string group = group_of(output.name);
    const Slabs slabs(output.shape);
    Expectation rest;
    for (int64_t index = 0; index < slabs.count(); ++index) {
        Expectation own = golden_of(slabs.rows(index));
        for (const Term& term : kTerms) {
            const std::vector<double> values = std::exchange(own.*term.values, {});
            if (!term.required && values.empty()) continue;
            if (index == 0) file.reserve(group + term.dataset, output.shape, DType::Fp64);
            file.write_rows(group + term.dataset, slabs.rows(index), values);
        }
        index == 0 ? void(rest = own) : rest.append(own);
    }
    rest.shape = output.shape;
    // The digest takes the terms one after another, so they are read back.
    const auto stored = [&](const Term& term, uint64_t seed) {
        RunningDigest running(seed);
        for (int64_t index = 0; index < slabs.count() && file.has(group + term.dataset); ++index) {
            const std::vector<double> values = file.read_rows(group + term.dataset, slabs.rows(index));
            running.add(std::as_bytes(std::span(values)));
        }
        return running.value();
    };
    describe_expectation(file, group, rest, golden_digest(header, rest, stored));
}

RankFileHeader read_rank_header(const std::string& case_folder, int rank) {
    const std::string path = rank_file_path(case_folder, rank);
    return header_of(Hdf5File::open(path), path, rank);
}

Expectations read_golden(const std::string& case_folder, int rank, const std::vector<OutputSpec>& outputs) {
    const std::string path = rank_file_path(case_folder, rank);
    const Hdf5File file = Hdf5File::open(path);
    const RankFileHeader header = header_of(file, path, rank);
    Expectations golden;
    for (const OutputSpec& output : outputs) {
        if (output.has_golden()) golden[output.name] = read_expectation(file, path, header, output);
    }
    return golden;
}

}  // namespace rankcheck
