#include "check/evidence.h"

#include <algorithm>
#include <map>

#include "check/links.h"

namespace rankcheck {
namespace {

std::vector<Suspect> bad_links(const std::vector<Evidence>& group) {
    std::map<std::pair<int, int>, uint64_t> sent;
    for (const Evidence& sender : group) {
        // A buffer that its owner spoiled after sending it says nothing about the link.
        if (!sender.findings.empty()) continue;
        for (const LinkDigest& link : sender.sent) sent[{sender.rank, link.peer}] = link.digest;
    }
    std::vector<Suspect> links;
    for (const Evidence& receiver : group) {
        if (!receiver.findings.empty()) continue;
        for (const LinkDigest& link : receiver.received) {
            const auto found = sent.find({link.peer, receiver.rank});
            if (found == sent.end() || found->second == link.digest) continue;
            links.push_back({receiver.rank, link.peer == receiver.rank ? -1 : link.peer, "transfer",
                             "what arrived is not what was sent"});
        }
    }
    return links;
}

// If what arrived is known to be right, the sender's copy must have changed since.
void blame_spoiled_senders(std::vector<Evidence>& group) {
    const int first = group.front().rank;
    for (const Suspect& link : bad_links(group)) {
        if (link.peer < 0 || !group[link.rank - first].arrivals_right) continue;
        Evidence& sender = group[link.peer - first];
        sender.findings.push_back({link.peer, -1, "memory", "a buffer changed after it was sent"});
        sender.memory_changed = true;
    }
}

}  // namespace

Blame name_suspects(std::vector<Evidence> group, const Names& hosts) {
    blame_spoiled_senders(group);
    const std::vector<Suspect> links = bad_links(group);
    Blame blame{.data_changed = !links.empty()};
    std::vector<Suspect>& suspects = blame.suspects;
    std::vector<int> wrong_sums;
    for (const Evidence& each : group) {
        if (!each.findings.empty()) suspects.push_back(each.findings.front());
        if (each.failed && each.library_summed) wrong_sums.push_back(each.rank);
        blame.data_changed = blame.data_changed || each.memory_changed;
    }
    for (Suspect& each : blame_links(links, hosts)) suspects.push_back(std::move(each));
    const bool misled = !suspects.empty();
    for (const Evidence& each : group) {
        if (!misled) suspects.insert(suspects.end(), each.unless_misled.begin(), each.unless_misled.end());
    }
    if (suspects.empty()) {
        suspects = blame_minority(wrong_sums, group.size(), "all-reduce",
                                  "it received a wrong sum, and no other rank or few did");
    }
    if (!suspects.empty()) return blame;
    for (const Evidence& each : group) {
        blame.unchecked.insert(blame.unchecked.end(), each.unchecked.begin(), each.unchecked.end());
    }
    return blame;
}

}  // namespace rankcheck
