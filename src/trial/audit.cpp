#include "trial/audit.h"

#include <map>

#include "check/case_check.h"

namespace rankcheck {

namespace {

template <class Message>
std::vector<LinkDigest> link_digests(const Buffers& buffers, const std::vector<Message>& messages, int first_rank) {
    std::map<int, uint64_t> by_peer;
    for (const Message& message : messages) {
        if (message.bytes > 0) {
            by_peer[message.peer] = digest_of_message(message, buffers, by_peer[message.peer]);
        }
    }
    std::vector<LinkDigest> links;
    links.reserve(by_peer.size());
    for (const auto& [peer, value] : by_peer) links.push_back({first_rank + peer, value});
    return links;
}

std::optional<SelfAudit> audit_by_operator(const Trial& trial, const Inputs& inputs, Evidence& evidence) {
    if (trial.handed_over()) return std::nullopt;
    const int rank = trial.recorder().rank();
    std::optional<SelfAudit> own =
        trial.plan().op().audit({trial.buffers(), [&](std::string_view name) { return trial.buffers().find(name); },
                                 inputs, rank, evidence.rank - rank, trial.plan().arithmetic()});
    if (!own) return own;
    if (own->changed) {
        evidence.findings.push_back({evidence.rank, -1, own->changed->stage, own->changed->detail});
        evidence.memory_changed = true;
    } else if (own->computed == StageStatus::Wrong) {
        evidence.unless_misled.push_back(
            {evidence.rank, -1, own->stage, "its result is wrong, though all that it was sent arrived unchanged"});
    } else if (own->computed == StageStatus::Unchecked) {
        evidence.unchecked.push_back({evidence.rank, -1, own->stage, "its operands are beyond judging"});
    }
    return own;
}

// Stops at the first wrong stage, since those after it may only have passed its error on.
void check_stages(const Trial& trial, const Inputs& inputs, Evidence& evidence) {
    const Plan& plan = trial.plan();
    const std::optional<SelfAudit> own = audit_by_operator(trial, inputs, evidence);
    if (own && own->changed) return;
    const StageContext context{trial.buffers(), plan.arithmetic(), plan.op().audited_queries(inputs)};
    for (const Trial::Step& step : trial.steps()) {
        const auto checks_it = [&](const StageCheck& check) { return check.family == step.call.family(); };
        if (own && std::ranges::none_of(plan.type().stage_checks, checks_it)) continue;
        const StageStatus status = check_stage(plan.type().stage_checks, step.call, context);
        if (status == StageStatus::Wrong) {
            evidence.findings.push_back(
                {evidence.rank, -1, step.stage, "its output does not follow from its own input"});
            return;
        }
        if (status == StageStatus::Unchecked && evidence.unchecked.empty()) {
            evidence.unchecked.push_back(
                {evidence.rank, -1, step.stage, "it has no check, or its operands are beyond judging"});
        }
    }
}

}  // namespace

Evidence examine(const Trial& trial, const Inputs& inputs, int job_rank, bool failed) {
    const Buffers& buffers = trial.buffers();
    Evidence evidence{.rank = job_rank, .failed = failed, .library_summed = trial.recorder().library_summed()};
    for (const std::string& line : buffers.changed_constants()) {
        evidence.findings.push_back({job_rank, -1, "input", line});
    }
    for (const std::string& line : buffers.broken_guards()) evidence.findings.push_back({job_rank, -1, "memory", line});
    evidence.memory_changed = !evidence.findings.empty();
    if (!trial.plan().type().communicates) {
        if (failed) evidence.findings.push_back(lone_suspect(job_rank, trial.plan()));
        return evidence;
    }
    if (evidence.findings.empty()) check_stages(trial, inputs, evidence);

    evidence.arrivals_right = !failed && trial.plan().type().moves_only;
    const int first_rank = job_rank - trial.recorder().rank();
    evidence.sent = link_digests(buffers, trial.recorder().log().sends, first_rank);
    evidence.received = link_digests(buffers, trial.recorder().log().receives, first_rank);
    return evidence;
}

}  // namespace rankcheck
