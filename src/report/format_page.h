// The error of each wire format against its bytes, as text, CSV and a page.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace rankcheck {

struct FormatPoint {
    int ranks = 1;
    std::string format;
    std::string algorithm;
    int64_t bytes_sent = 0;  // by the rank that sends most
    double rel_l2 = 0;       // these three are against the exact answer
    double max_ae = 0;
    double cos_sim = 1;
    bool unbeaten = false;  // on so many ranks, nothing else is as good in both bytes and error, and better in one
};

struct FormatStudy {
    std::string name;  // of the case
    std::string op;
    std::string dtype;
    std::vector<FormatPoint> points;  // those of one rank count are together
};

// Only the unbeaten ones.
std::string formats_text(const FormatStudy& study);
std::string formats_csv(const std::vector<FormatStudy>& studies);
std::string formats_page(const std::vector<FormatStudy>& studies);

}  // namespace rankcheck
