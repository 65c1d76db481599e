#include <set>

#include "report/documents.h"
#include "report/markup.h"

namespace rankcheck {
namespace {

// CI reads the checks alone, so an ending that none of them explains is one more.
std::optional<Check> check_of_ending(const Account& account, const Names& leads) {
    if (account.verdict == Outcome::Pass) return std::nullopt;
    if (account.verdict == Outcome::Fail && account.error.empty() && account.count(Outcome::Fail) > 0) {
        return std::nullopt;
    }
    return Check{"run", "the whole run", account.verdict, account.error.empty() ? account.summary : account.error,
                 leads};
}

// GitLab shows the text and Jenkins the attribute first, so both have the message.
std::string junit_outcome(const Check& check) {
    if (check.outcome == Outcome::Pass) return "";
    Names lines = {check.message};
    lines.insert(lines.end(), check.details.begin(), check.details.end());
    if (!check.replay.empty()) lines.push_back("replay: " + check.replay);
    if (check.outcome == Outcome::Skipped) return fmt::format(R"(<skipped message="{}"/>)", escaped(check.message));
    return fmt::format(R"(<{0} type="{1}" message="{2}">{3}</{0}>)",
                       check.outcome == Outcome::Fail ? "failure" : "error", outcome_name(check.outcome),
                       escaped(check.message), escaped_lines(lines));
}

std::string junit_cases(const std::vector<Check>& checks) {
    std::string xml;
    std::set<std::string> taken;
    for (const Check& check : checks) {
        // GitLab drops the second test of a name, which may be the one that failed.
        std::string name = escaped(check.name);
        for (int copy = 2; !taken.insert(name).second; ++copy) name = fmt::format("{} ({})", escaped(check.name), copy);
        xml += fmt::format("    <testcase classname=\"rankcheck.{}\" name=\"{}\">{}</testcase>\n", escaped(check.group),
                           name, junit_outcome(check));
    }
    return xml;
}

}  // namespace

std::string junit_xml(const Account& account) {
    Names leads;
    for (const Lead& lead : account.leads) leads.push_back(lead_text(lead));
    Account all{.checks = account.checks};
    if (const auto ending = check_of_ending(account, leads)) all.checks.push_back(*ending);
    std::string counts = fmt::format(
        R"(name="rankcheck" tests="{}" failures="{}" errors="{}")", all.checks.size(), all.count(Outcome::Fail),
        all.count(Outcome::NotRun) + all.count(Outcome::Unchecked) + all.count(Outcome::Error));
    if (account.seconds > 0) counts += fmt::format(R"( time="{:.3f}")", *account.seconds);
    std::string properties;
    for (const auto& [name, value] : account.facts) {
        properties += fmt::format("      <property name=\"{}\" value=\"{}\"/>\n", escaped(name), escaped(value));
    }
    Names output = {account.summary};
    output.insert(output.end(), account.warnings.begin(), account.warnings.end());
    output.insert(output.end(), leads.begin(), leads.end());
    return fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites {0}>
  <testsuite {0} skipped="{1}" timestamp="{2}">
    <properties>
{3}    </properties>
{4}    <system-out>{5}</system-out>
  </testsuite>
</testsuites>
)",
                       counts, all.count(Outcome::Skipped), escaped(account.started), properties,
                       junit_cases(all.checks), escaped_lines(output));
}

}  // namespace rankcheck
