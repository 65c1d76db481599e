#include "run/job.h"

#include "core/digest.h"
#include "run/goldens.h"

namespace rankcheck {

std::vector<Plan> plan_job(Control& control, const Selection& selection, const std::string& settings) {
    std::vector<Plan> plans;
    std::string identity = settings;
    control.together([&] {
        plans = plan_cases(selection, control.size());
        for (const Plan& plan : plans) {
            plan.check_inputs(control.rank());
            identity = std::to_string(digest(identity + plan.name() + plan.identity()));
        }
    });
    const std::string agreed = control.broadcast(identity);
    control.together([&] {
        if (identity != agreed) {
            bad_input("the cases or the flags differ from rank 0's; give every node the same command and files");
        }
    });
    return plans;
}

Names names_of(const std::vector<Plan>& plans) {
    Names names;
    for (const Plan& plan : plans) names.push_back(plan.name());
    return names;
}

}  // namespace rankcheck
