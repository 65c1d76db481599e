#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include <unistd.h>

#include <filesystem>

#include "io/case_file.h"
#include "io/file.h"
#include "io/out_folder.h"
#include "io/tensor_file.h"
#include "run/goldens.h"

namespace rankcheck {
namespace {

class ScratchFolder {
  public:
    ScratchFolder() : path_(testing::TempDir() + "rankcheck-unit-" + std::to_string(getpid())) { make_folders(path_); }
    ~ScratchFolder() {
        std::error_code ignored;
        std::filesystem::remove_all(path_, ignored);
    }
    ScratchFolder(const ScratchFolder&) = delete;
    ScratchFolder& operator=(const ScratchFolder&) = delete;

    std::string file(const std::string& name) const { return path_ + "/" + name; }
    auto entries() const { return std::distance(std::filesystem::directory_iterator(path_), {}); }

  private:
    std::string path_;
};

TEST(Files, AFailedWriteLeavesTheOldFileAndNothingElse) {
    const ScratchFolder folder;
    ASSERT_TRUE(write_new_text(folder.file("a"), "first"));
    EXPECT_FALSE(write_new_text(folder.file("a"), "second"));
    const auto fail_halfway = [](const std::string& temporary) {
        write_text(temporary, "half");
        could_not_run("disk full");
    };
    EXPECT_THROW(write_whole(folder.file("a"), fail_halfway), Error);
    EXPECT_EQ(read_text(folder.file("a")), "first");
    EXPECT_EQ(folder.entries(), 1);
}

TEST(Files, CaseFoldersStayInsideAndApart) {
    EXPECT_EQ(case_folder("out", "prefill 4k"), "out/prefill 4k");
    EXPECT_EQ(case_folder("out", "../x"), "out/%2E.%2Fx");
    EXPECT_EQ(case_folder("out", "results.csv"), "out/results%2Ecsv");
    EXPECT_NE(case_folder("out", "a/b"), case_folder("out", "a%2Fb"));
    const std::string long_name(300, 'x');
    EXPECT_NE(case_folder("out", long_name + "1"), case_folder("out", long_name + "2"));
    EXPECT_LT(case_folder("out", long_name).size(), 255U);
}

// A few bytes replaced, and perhaps the end cut off.
std::string damaged(std::string bytes, size_t within) {
    for (int edits = *rc::gen::inRange(1, 4); edits > 0; --edits) {
        const char plausible = *rc::gen::elementOf(std::string("0123456789-,()[]'\"=. \n"));
        bytes[*rc::gen::resize(100, rc::gen::inRange<size_t>(0, within))] =
            *rc::gen::arbitrary<bool>() ? plausible : *rc::gen::arbitrary<char>();
    }
    if (*rc::gen::resize(100, rc::gen::inRange(0, 4)) == 0) {
        bytes.resize(*rc::gen::resize(100, rc::gen::inRange<size_t>(0, bytes.size())));
    }
    return bytes;
}

RC_GTEST_PROP(DamagedInput, ANpyFileIsReadInsideItsBytesOrRefusedByName, ()) {
    const ScratchFolder folder;
    const std::string bytes = damaged(read_text("tests/data/cases/cdist-column-major/x1.npy"), 80);
    write_text(folder.file("x.npy"), bytes);
    try {
        const auto tensor = open_tensor(folder.file("x.npy"), {});
        std::vector<double> values(elements(tensor->shape()));
        tensor->read(0, values);
        RC_ASSERT(values.size() * size_of(tensor->dtype()) < bytes.size());
    } catch (const Error& error) {
        RC_ASSERT(error.code() == ExitCode::BadInput);
        RC_ASSERT(std::string(error.what()).find("x.npy") != std::string::npos);
    }
}

RC_GTEST_PROP(DamagedInput, ACaseFileIsPlannedOrRefusedWithItsLine, ()) {
    const std::string text(suites().at(*rc::gen::resize(100, rc::gen::inRange<size_t>(0, suites().size()))).text);
    try {
        for (const Case& each : parse_cases(damaged(text, text.size()), "cases.toml")) {
            RC_ASSERT(Plan(each, tensor_reader(), 3).footprint(2).host >= 0);
        }
    } catch (const Error& error) {
        RC_ASSERT(error.code() == ExitCode::BadInput);
        RC_ASSERT(std::string(error.what()).starts_with("cases.toml:"));
    }
}

TEST(CaseFiles, ASweepIsTheProductInTheOrderWritten) {
    Names names;
    for (const Case& each :
         parse_cases("[[case]]\nop = 'cdist'\n[case.sweep]\np = [1, inf]\ndtype = ['fp16', 'fp32']", "x")) {
        names.push_back(each.name);
    }
    EXPECT_EQ(names, (Names{"cdist-p=1-fp16", "cdist-p=1-fp32", "cdist-p=inf-fp16", "cdist-p=inf-fp32"}));
}

TEST(CaseFiles, AStoredCaseMakesTheSameCaseAgain) {
    for (const Suite& suite : suites()) {
        for (const Case& each : parse_cases(suite.text, "suite")) {
            const Plan plan(each, tensor_reader(), 3);
            const Plan again(parse_cases(case_file_text(each, plan.identity()), "stored").at(0), tensor_reader(), 3);
            EXPECT_EQ(again.identity(), plan.identity());
        }
    }
}

}  // namespace
}  // namespace rankcheck
