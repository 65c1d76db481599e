#include "tests/fuzz/targets.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <utility>

#include "core/csv.h"
#include "core/rank_pattern.h"
#include "io/case_file.h"
#include "io/npy.h"
#include "io/safetensors.h"
#include "io/tensor_file.h"
#include "io/toml.h"
#include "judge/table.h"
#include "run/goldens.h"

namespace rankcheck::fuzz {
namespace {

void require(bool holds, const std::string& rule) {
    if (!holds) throw std::logic_error(rule);
}

class SampleFile {
  public:
    SampleFile(const std::string& extension, const std::string& bytes)
        : path_(std::filesystem::temp_directory_path() / fmt::format("rankcheck-{}-sample{}", getpid(), extension)) {
        std::ofstream(path_, std::ios::binary) << bytes;
    }
    ~SampleFile() { unlink(path_.c_str()); }
    SampleFile(const SampleFile&) = delete;
    SampleFile& operator=(const SampleFile&) = delete;

    const std::string& path() const { return path_; }

  private:
    std::string path_;
};

void read_tensor(const std::string& name, size_t file_bytes, DType declared) {
    std::vector<Bytes> readings;
    for (const Access access : {Access::Random, Access::Sequential}) {
        const auto tensor = open_tensor(name, {.dtype = declared, .access = access});
        const int64_t count = elements(tensor->shape());
        require(std::cmp_less_equal(count * info(tensor->dtype()).bits, 8 * file_bytes), "more values than bytes");
        std::vector<double> values(count);
        const int64_t split = access == Access::Random ? 0 : count / 3;
        tensor->read(split, std::span(values).subspan(split));
        tensor->read(0, std::span(values).first(split));
        const auto bytes = std::as_bytes(std::span(values));
        readings.emplace_back(bytes.begin(), bytes.end());
    }
    require(readings[0] == readings[1], "reading in pieces gives other values");
}

Target npy_target() {
    const std::string plain = npy_header({2, 3, 2}, DType::Fp16) + std::string(24, '\x3C');
    return {"npy",
            {plain, replace_all(replace_all(plain, "False", " True"), "<f2", ">u2"), replace_all(plain, "<f2", "|V2"),
             npy_header({}, DType::Fp64) + std::string(8, '\0')},
            [](const std::string& bytes) { read_tensor(SampleFile(".npy", bytes).path(), bytes.size(), DType::Bf16); },
            "sample.npy"};
}

Target safetensors_target() {
    const std::string two = safetensors_header({{"a", {2, 2}, DType::Bf16}, {"b", {3}, DType::Fp8E8M0}});
    const std::string packed = R"({"__metadata__":{"k":"v"},"a":{"dtype":"F4","shape":[3,2],"data_offsets":[0,3]}})";
    return {"safetensors",
            {two + std::string(11, '\x7F'), static_cast<char>(packed.size()) + std::string(7, '\0') + packed + "abc"},
            [](const std::string& bytes) {
                read_tensor(SampleFile(".safetensors", bytes).path() + ":a", bytes.size(), DType::Fp8E4M3);
            },
            "sample.safetensors"};
}

// Input files are never opened: each is a raw file with the shape that was declared for it, if any.
Target case_file_target() {
    struct Zeros final : StoredTensor {
        explicit Zeros(Header header) : StoredTensor(std::move(header)) {}
        void read_inside(int64_t /*offset*/, std::span<double> /*values*/) const override {}
    };
    const auto open = [](const std::string& name, const TensorHints& hints) {
        return std::make_unique<Zeros>(StoredTensor::Header{name, hints.shape.value_or(Shape{8}),
                                                            hints.dtype.value_or(DType::Fp32), !hints.shape});
    };
    Names samples = {
        "[[case]]\nop = 'quant_allreduce'\n[case.inputs]\nx = {file = 'x{rank}.bin', dtype = 'half', shape = [2, "
        "4]}\n"};
    for (const Suite& suite : suites()) samples.emplace_back(suite.text);
    return {"cases", samples,
            [reader = TensorReader{open, [](const std::string&) { return 3; }}](const std::string& text) {
                for (const Case& each : parse_cases(text, "cases.toml")) {
                    require(Plan(each, reader, 3).footprint(2).host >= 0, "a size overflowed");
                }
            },
            "cases.toml:"};
}

Target thresholds_target() {
    return {"thresholds",
            {"[[limit]]\ndtype = 'bf16'\nop = 'cdist'\nformat = 'int8'\nrel_mae = 0.004\ncos_sim = 0.99\n"},
            [](const std::string& text) {
                ThresholdTable table;
                table.add(parse_toml(text, "limits.toml"), operator_names());
                for (const ThresholdTable::Entry& entry : table.entries()) {
                    require(entry.limit.mae > 0 && entry.limit.cos_sim < 1, "a limit that nothing can pass");
                }
            },
            "limits.toml:"};
}

// Type names, shapes, rank patterns and CSV refuse nothing, but what they give must survive a round trip.
Target words_target() {
    return {"words",
            {"torch.float8_e4m3fn", "(16, 1024)", "r{rank}/x_{rank:03d}.npy", "a,\"b\"\"c\"\r\n1,2\n"},
            [](const std::string& text) {
                const std::optional<DType> dtype = parse_dtype(text);
                require(!dtype || parse_dtype(name_of(*dtype)) == dtype, "a type's name changes it");
                const std::optional<Shape> shape = parse_shape(text);
                require(!shape || (elements(*shape) > 0 && parse_shape(to_string(*shape)) == shape), "a shape changes");
                require(!has_rank_place(text) || rank_in_name(text, name_for_rank(text, 107)) == 107, "a rank is lost");
                const std::vector<Names> rows = parse_csv(text);
                std::string written;
                for (const Names& row : rows) written += csv_line(row);
                require(parse_csv(written) == rows, "CSV rows change");
            },
            ""};
}

}  // namespace

const std::vector<Target>& targets() {
    static const std::vector<Target> kTargets = {npy_target(), safetensors_target(), case_file_target(),
                                                 thresholds_target(), words_target()};
    return kTargets;
}

bool accepts(const Target& target, const std::string& bytes) {
    try {
        target.parse(bytes);
        return true;
    } catch (const Error& error) {
        const std::string message = error.what();
        require(error.code() == ExitCode::BadInput, "not refused as bad input: " + message);
        require(message.find(target.named) != std::string::npos, "the message does not name the file: " + message);
        return false;
    }
}

}  // namespace rankcheck::fuzz
