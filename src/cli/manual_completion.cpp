#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/join.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <sstream>

#include "bench/swept_operators.h"
#include "cli/manual.h"
#include "ops/operator.h"
#include "trial/faults/catalogue.h"

namespace rankcheck::cli {
namespace {

constexpr const char* kCompletionScript = R"(# Completion for rankcheck, from `rankcheck --bash-completion`.
_rankcheck() {
    local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} words='' flags='' files=''
    # bash cuts --flag=value into three words.
    if [[ $word == = ]]; then word=''; elif [[ $before == = ]]; then before=${COMP_WORDS[COMP_CWORD - 2]}; fi
    if ((COMP_CWORD == 1)); then
        words='@COMMANDS@' flags='--help --version'
    else
        case ${COMP_WORDS[1]} in
@CASES@        esac
    fi
    if [[ $word == -* ]]; then words=$flags files=''; fi
    mapfile -t COMPREPLY < <(
        compgen -W "$words" -- "$word"
        [[ -z $files ]] || compgen "$files" -- "$word"
    )
}
complete -o filenames -F _rankcheck rankcheck
)";

// The literal words of a usage text such as "auto|cuda|cpu" or "[faults | SUITE]...", without the placeholders.
Names literal_words(std::string usage) {
    for (const char* mark : {"|", "[", "]"}) usage = boost::replace_all_copy(usage, mark, " ");
    Names words;
    std::istringstream parts(usage);
    for (std::string word; parts >> word;) {
        if (word == boost::to_lower_copy(word) && std::isalnum(static_cast<unsigned char>(word[0])) != 0) {
            words.push_back(word);
        }
    }
    return words;
}

Names values_of(const Command& command, const Flag& flag) {
    if (flag.value == "OP") return operator_names();
    Names words = literal_words(flag.value);
    if (flag.name == "inject" && command.name == "run") {
        for (const Fault& fault : faults()) words.emplace_back(fault.name);
    }
    return words;
}

Names arguments_of(const Command& command) {
    Names words = literal_words(command.arguments);
    if (command.arguments.find("SUITE") != std::string::npos) {
        for (const Suite& suite : suites()) words.emplace_back(suite.name);
    }
    if (command.arguments == "COLLECTIVE") {
        for (const CollectiveType& type : collective_types()) words.push_back(type.name);
        words = concatenated({words, swept_names()});
    }
    return words;
}

std::string completion_case(const Command& command) {
    Names flags = {"--help"};
    std::string values;
    for (const Flag& flag : command.flags) {
        flags.push_back("--" + flag.name);
        if (flag.value.empty()) continue;
        const bool file = flag.value == "FILE" || flag.value.find('.') != std::string::npos;
        values += fmt::format("            --{}{}) words='{}' files='{}' ;;\n", flag.name,
                              flag.letter != 0 ? fmt::format(" | -{}", flag.letter) : "",
                              boost::join(values_of(command, flag), " "),
                              flag.value == "DIR" ? "-d"
                              : file              ? "-f"
                                                  : "");
    }
    const bool files = !command.arguments.empty() && command.arguments != "COLLECTIVE";
    return fmt::format(
        "        {})\n            case $before in\n{}            *) words='{}' files='{}' flags='{}' ;;\n"
        "            esac\n            ;;\n",
        command.name, values, boost::join(arguments_of(command), " "), files ? "-f" : "", boost::join(flags, " "));
}

}  // namespace

std::string bash_completion(const std::vector<Command>& commands) {
    Names names;
    std::string cases;
    for (const Command& command : commands) {
        names.push_back(command.name);
        cases += completion_case(command);
    }
    return boost::replace_all_copy(
        boost::replace_all_copy(std::string(kCompletionScript), "@COMMANDS@", boost::join(names, " ")), "@CASES@",
        cases);
}

}  // namespace rankcheck::cli
