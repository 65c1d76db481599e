#include "run/job.h"

#include "core/digest.h"
#include "run/goldens.h"

namespace rankcheck {

std::vector<Plan> plan_job(Control& control, const Selection& selection, const std::string& settings) {
    std::vector<Plan> plans;
    std::string identity = settings;
    progress::enter_step("reading the cases");
    control.together([&] {
        plans = plan_cases(selection, control.size());
        for (const Plan& plan : plans) {
            plan.check_inputs(control.rank());
            identity = std::to_string(digest(identity + plan.name() + plan.identity()));
        }
    });
    require_same_everywhere(control, identity);
    return plans;
}

void require_same_everywhere(Control& control, const std::string& text) {
    const std::string agreed = control.broadcast(text);
    control.together([&] {
        if (text != agreed)
            bad_input("the cases or the flags differ from rank 0's; give every node the same command and files");
    });
}

Names names_of(const std::vector<Plan>& plans) {
    Names names;
    for (const Plan& plan : plans) names.push_back(plan.name());
    return names;
}

}  // namespace rankcheck
