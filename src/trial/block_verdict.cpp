#include "trial/block_verdict.h"

#include "check/block_check.h"
#include "trial/case_run.h"
#include "trial/split_golden.h"

namespace rankcheck {
namespace {

class BlockVerdict {
  public:
    BlockVerdict(Control& control, const Trial& trial, const Inputs& inputs, const Rules& rules)
        : control_(control), trial_(trial), plan_(trial.plan()), inputs_(inputs), rules_(rules) {
        together([&] { row_goldens_ = plan_.op().row_goldens(inputs, trial.recorder().rank(), plan_.arithmetic()); });
    }

    // `earlier` are the verdicts on the outputs before this one.
    Assessment of(const OutputSpec& output, Expectations& whole, const std::vector<Assessment>& earlier) {
        const Slabs slabs(output.shape);
        BlockCheck check(plan_, inputs_, control_.rank(), output, rules_, row_goldens_.get());
        const auto for_blocks = [&](const std::function<void(Range)>& visit) {
            for (int64_t index = 0; index < slabs.count(); ++index) visit(slabs.rows(index));
        };
        const auto actual = [&](Range rows) { return trial_.read_output(output, slabs.elements_of(rows)); };
        const auto add = [&](Range rows, Expectations golden) {
            golden = plan_.as_declared(std::move(golden));
            if (output.name != kMainOutput || earlier.empty() || earlier[0].verdict.status == Status::Fail) {
                return check.add(rows, golden.at(output.name), actual(rows));
            }
            const BlockCheck::First first{
                earlier[0], trial_.read_output(plan_.outputs(control_.rank()).front(), slabs.elements_of(rows))};
            check.add(rows, golden.at(output.name), actual(rows), &first);
        };
        if (!output.has_golden()) {
            together([&] { for_blocks([&](Range rows) { check.add_copy(rows, actual(rows)); }); });
        } else if (!row_goldens_) {
            together([&] { add_mapped(check, slabs, whole.at(output.name), actual); });
        } else if (!plan_.op().splits_golden()) {
            together([&] { for_blocks([&](Range rows) { add(rows, row_goldens_->expect(rows)); }); });
        } else {
            for_blocks([&](Range rows) {
                Expectations golden = compute_in_parts(control_, plan_.ranks(), plan_,
                                                       [&](Part part) { return row_goldens_->expect(rows, part); });
                together([&] { add(rows, std::move(golden)); });
            });
        }
        return check.result();
    }

  private:
    void together(const std::function<void()>& step) { control_.together(in_case(plan_, step)); }

    // Every block has the same terms, under its own part of the row map.
    static void add_mapped(BlockCheck& check, const Slabs& slabs, Expectation& golden,
                           const std::function<std::vector<double>(Range)>& actual) {
        // A rank with few rows has a golden for all of them.
        if (golden.row_of.empty()) golden.map_single_rows();
        const Shape shape = golden.shape;
        std::vector<int64_t> row_of = std::move(golden.row_of);
        for (int64_t index = 0; index < slabs.count(); ++index) {
            const Range rows = slabs.rows(index);
            const Range elements = slabs.elements_of(rows);
            golden.shape = slabs.shape_of(rows);
            golden.row_of.assign(row_of.begin() + elements.begin / golden.row_width,
                                 row_of.begin() + elements.end / golden.row_width);
            check.add(rows, golden, actual(rows));
        }
        golden.origin.clear();
        golden.shape = shape;
        golden.row_of = std::move(row_of);
    }

    Control& control_;
    const Trial& trial_;
    const Plan& plan_;
    const Inputs& inputs_;
    const Rules& rules_;
    std::unique_ptr<RowGoldens> row_goldens_;
};

}  // namespace

std::vector<Assessment> check_in_blocks(Control& control, const Trial& trial, const Inputs& inputs,
                                        Expectations& golden, const Rules& rules) {
    BlockVerdict verdict(control, trial, inputs, rules);
    std::vector<Assessment> rows;
    for (const OutputSpec& output : trial.plan().outputs(control.rank())) {
        output.has_golden() ? rows.push_back(verdict.of(output, golden, rows))
                            : add_copy(rows.front(), verdict.of(output, golden, rows));
    }
    return rows;
}

}  // namespace rankcheck
