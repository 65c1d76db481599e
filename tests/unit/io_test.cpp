#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "cases/case_file.h"
#include "core/rank_pattern.h"
#include "io/file.h"
#include "io/out_folder.h"
#include "io/rank_file.h"
#include "io/tensor_reader.h"
#include "job/selection.h"
#include "ops/plan.h"
#include "scratch_folder.h"

namespace rankcheck {
namespace {

TEST(Files, AFailedWriteLeavesTheOldFileAndNothingElse) {
    const ScratchFolder folder;
    ASSERT_TRUE(write_new_text(folder.file("a"), "first"));
    EXPECT_FALSE(write_new_text(folder.file("a"), "second"));
    const auto fail_halfway = [](const std::string& temporary) {
        std::ofstream(temporary) << "half";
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

TEST(Files, RowsAreAppendedAfterOneHeaderAndOnALineOfTheirOwn) {
    const ScratchFolder folder;
    append_rows(folder.file("a"), "header\n", "cut");
    append_rows(folder.file("a"), "header\n", "second\n");
    EXPECT_EQ(read_text(folder.file("a")), "header\ncut\nsecond\n");
}

TEST(Names, ShapesAsPeopleWriteThem) {
    for (const char* text : {"16,1024", "16x1024", "(16, 1024)", "[16, 1024]", "16 1024", "torch.Size([16, 1024])"}) {
        EXPECT_EQ(parse_shape(text), (Shape{16, 1024})) << text;
    }
    EXPECT_EQ(parse_shape("(7,)"), Shape{7});
    for (const char* text : {"", "0", "4,-1", "4,,2", "1,024", "1.5", "4,a", "99999999999,99999999999"}) {
        EXPECT_FALSE(parse_shape(text)) << text;
    }
}

TEST(Names, ARankIsFoundOnlyInTheNameThatItGives) {
    EXPECT_EQ(name_for_rank("r{rank}/x{rank:03d}.{ranks}", 12), "r12/x012.{ranks}");
    EXPECT_EQ(rank_in_name("x1{rank}0.npy", "x1230.npy"), 23);
    EXPECT_EQ(rank_in_name("x{rank:02}", "x07"), 7);
    EXPECT_FALSE(rank_in_name("x{rank}", "x07"));
    EXPECT_FALSE(rank_in_name("x{rank}.npy", "x7.npy.bak"));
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
