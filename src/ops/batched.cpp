#include "ops/batched.h"

#include <algorithm>

namespace rankcheck {
namespace {

// One entry's part of the inputs and outputs, and a workspace of its own.
class EntryBuffers {
  public:
    EntryBuffers(const Operator& one, int rank, int64_t entry) : entry_(entry) {
        for (const InputSpec& input : one.inputs(rank)) entry_bytes_[input.name] = input.device_bytes();
        for (const OutputSpec& output : one.outputs(rank)) entry_bytes_[output.name] = output.bytes();
    }

    static std::string workspace_name(std::string_view name, int64_t entry) {
        return fmt::format("{} of batch entry {}", name, entry);
    }

    // `whole` finds a buffer of the whole batch.
    template <class Find>
    auto find(std::string_view name, const Find& whole) const {
        const auto tensor = entry_bytes_.find(name);
        return tensor != entry_bytes_.end() ? whole(name) + entry_ * tensor->second
                                            : whole(workspace_name(name, entry_));
    }

  private:
    std::map<std::string, int64_t, std::less<>> entry_bytes_;
    int64_t entry_;
};

class EntryExecution final : public Execution {
  public:
    EntryExecution(Execution& whole, EntryBuffers buffers) : whole_(whole), buffers_(std::move(buffers)) {}

    std::byte* buffer(std::string_view name) override {
        return buffers_.find(name, [this](std::string_view own) { return whole_.buffer(own); });
    }
    Transport& transport() override { return whole_.transport(); }
    void poison(std::byte* target, int64_t bytes) override { whole_.poison(target, bytes); }
    void launch(std::string_view stage, const kernels::Call& call) override { whole_.launch(stage, call); }
    void* hand_over(const std::string& name) override { return whole_.hand_over(name); }

  private:
    Execution& whole_;
    EntryBuffers buffers_;
};

// A sample of one entry, with its rows numbered in the whole output.
class EntrySample final : public RowSample {
  public:
    EntrySample(const Operator& op, Inputs inputs, int rank, std::span<const int64_t> rows, int64_t first_row)
        : inputs_(std::move(inputs)), own_(op.sample(inputs_, rank, rows)) {
        if (!own_) return;
        rows_ = own_->rows();
        for (int64_t& row : rows_) row += first_row;
    }

    const std::vector<int64_t>& rows() const override { return rows_; }
    Expectation expect(const golden::Arithmetic& arithmetic, bool values_only) const override {
        return own_->expect(arithmetic, values_only);
    }
    Mistake likeliest_mistake(const Expectation& golden, std::span<const double> actual) const override {
        return own_->likeliest_mistake(golden, actual);
    }

  private:
    Inputs inputs_;
    std::unique_ptr<RowSample> own_;
    std::vector<int64_t> rows_;
};

class Batched final : public Operator {
  public:
    Batched(std::unique_ptr<Operator> one, int64_t batch) : one_(std::move(one)), batch_(batch) {}

    std::vector<InputSpec> inputs(int rank) const override {
        std::vector<InputSpec> specs = one_->inputs(rank);
        for (InputSpec& spec : specs) {
            spec.generate = [generate = spec.generate, length = elements(spec.shape)](const Draw& draw,
                                                                                      std::span<double> values) {
                for (int64_t at = draw.offset; !values.empty();) {
                    const std::span<double> own = values.first(std::min(std::ssize(values), length - at % length));
                    const int shift = Inputs::rank_shift(at / length);
                    generate({draw.seed, draw.rank + shift, draw.first_rank + shift, at % length}, own);
                    at += std::ssize(own);
                    values = values.subspan(own.size());
                }
            };
            spec.shape.insert(spec.shape.begin(), batch_);
        }
        return specs;
    }

    std::vector<OutputSpec> outputs(int rank) const override {
        std::vector<OutputSpec> specs = one_->outputs(rank);
        for (OutputSpec& spec : specs) {
            spec.shape.insert(spec.shape.begin(), batch_);
            if (!spec.axes.empty()) spec.axes.insert(spec.axes.begin(), "batch");
        }
        return specs;
    }

    int64_t rows(int rank) const override { return one_->rows(rank); }
    bool has_row_map() const override { return one_->has_row_map(); }
    bool has_gradients() const override { return one_->has_gradients(); }
    int64_t golden_bytes() const override { return one_->golden_bytes(); }

    Work work(int rank) const override {
        Work all = one_->work(rank);
        for (double* cost : {&all.flops, &all.bytes, &all.golden_flops, &all.golden_values}) {
            *cost *= static_cast<double>(batch_);
        }
        all.golden_elements = elements({batch_, all.golden_elements});
        return all;
    }

    std::vector<BufferSpec> workspace(int rank) const override {
        std::vector<BufferSpec> specs;
        for (BufferSpec spec : one_->workspace(rank)) {
            const std::string name = spec.name;
            for (int64_t entry = 0; entry < batch_; ++entry) {
                spec.name = EntryBuffers::workspace_name(name, entry);
                specs.push_back(spec);
            }
        }
        return specs;
    }

    void run(Execution& execution) const override {
        const int rank = execution.transport().rank();
        for (int64_t entry = 0; entry < batch_; ++entry) {
            EntryExecution own(execution, {*one_, rank, entry});
            one_->run(own);
        }
    }

    std::optional<SelfAudit> audit(const AuditedRun& run) const override {
        SelfAudit all;
        for (int64_t entry = 0; entry < batch_ && !all.changed; ++entry) {
            const EntryBuffers buffers(*one_, run.rank, entry);
            const std::optional<SelfAudit> own =
                one_->audit({run.memory, [&](std::string_view name) { return buffers.find(name, run.buffer); },
                             entry_of(run.inputs, entry), run.rank, run.first_rank, run.arithmetic});
            if (!own) return std::nullopt;
            all.changed = own->changed;
            all.note(own->computed, own->stage);
        }
        return all;
    }

    void check_inputs(const Inputs& inputs, int rank) const override {
        for (int64_t entry = 0; entry < batch_; ++entry) one_->check_inputs(entry_of(inputs, entry), rank);
    }

    std::vector<int64_t> audited_queries(const Inputs& inputs) const override {
        return one_->audited_queries(entry_of(inputs, 0));
    }

    Expectations expect(const Inputs& inputs, int rank, const golden::Arithmetic& arithmetic) const override {
        return stacked([&](int64_t entry) { return one_->expect(entry_of(inputs, entry), rank, arithmetic); });
    }

    bool splits_golden() const override { return one_->splits_golden(); }
    int64_t golden_pieces() const override { return one_->golden_pieces(); }

    Expectations expect_part(const Inputs& inputs, Part part, const golden::Arithmetic& arithmetic) const override {
        return stacked([&](int64_t entry) { return one_->expect_part(entry_of(inputs, entry), part, arithmetic); });
    }

    // The terms come by part and then by entry, and each entry needs its own of all the parts.
    Expectations expect_from(Expectations parts, int count, const Inputs& inputs, int rank) const override {
        return stacked([&](int64_t entry) {
            Expectations own;
            for (auto& [name, all] : parts) {
                Expectation& one = own[name] = {.dtype = all.dtype, .row_length = all.row_length};
                for (size_t term = 0; term < all.terms().size(); ++term) {
                    const std::vector<double>& from = *all.terms()[term];
                    const int64_t per_piece = std::ssize(from) / batch_ / golden_pieces();
                    for (int part = 0; part < count; ++part) {
                        const Range pieces = even_part(golden_pieces(), count, part);
                        const auto first = from.begin() + (pieces.begin * batch_ + entry * pieces.size()) * per_piece;
                        one.terms()[term]->insert(one.terms()[term]->end(), first, first + pieces.size() * per_piece);
                    }
                }
            }
            return one_->expect_from(std::move(own), count, entry_of(inputs, entry), rank);
        });
    }

    // Of the first row's entry.
    std::unique_ptr<RowSample> sample(const Inputs& inputs, int rank, std::span<const int64_t> rows) const override {
        const Shape q = one_->inputs(rank).front().shape;
        const int64_t per_entry = elements(q) / q.back();
        const int64_t entry = rows[0] / per_entry;
        std::vector<int64_t> own;
        for (const int64_t row : rows) {
            if (row / per_entry == entry) own.push_back(row % per_entry);
        }
        auto result = std::make_unique<EntrySample>(*one_, entry_of(inputs, entry), rank, own, entry * per_entry);
        return result->rows().empty() ? nullptr : std::move(result);
    }

  private:
    Inputs entry_of(const Inputs& inputs, int64_t entry) const {
        return inputs.of_entry(entry, [this](int rank) { return one_->inputs(rank); });
    }

    Expectations stacked(const std::function<Expectations(int64_t entry)>& golden_of) const {
        Expectations all = golden_of(0);
        for (int64_t entry = 1; entry < batch_; ++entry) {
            for (auto& [name, next] : golden_of(entry)) all.at(name).append(next);
        }
        for (auto& [name, golden] : all) {
            golden.shape.insert(golden.shape.begin(), batch_);
            golden.axes.insert(golden.axes.begin(), "batch");
        }
        return all;
    }

    std::unique_ptr<Operator> one_;
    int64_t batch_;
};

}  // namespace

KeyHelp batch_key() {
    return {"batch", "gives every tensor a leading axis of so many sequences"};
}

std::unique_ptr<Operator> with_batch_axis(Description& description, const std::string& first_input,
                                          std::unique_ptr<Operator> (*make)(Description&)) {
    InputFiles& files = description.files;
    const Shape given = files.has_shape(first_input) ? files.get(first_input, 0).shape() : Shape();
    if (given.size() != 4 && !description.keys.has("batch")) return make(description);
    files.expect_leading_axis("batch");
    const int64_t batch =
        description.implied_extent("batch", 1, given.size() == 4 ? std::optional(given[0]) : std::nullopt);
    if (batch > Inputs::kMostEntries) {
        description.keys.fail("batch", "batch must be at most {}, not {}", Inputs::kMostEntries, batch);
    }
    return std::make_unique<Batched>(make(description), batch);
}

}  // namespace rankcheck
