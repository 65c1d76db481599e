// All-reduce, reduce-scatter and all-gather of x, which crosses the wire as codes and scales, or as it is.
#pragma once

#include "ops/collective_shape.h"
#include "ops/registry.h"

namespace rankcheck {

class CollectiveOperator : public Operator {
  public:
    struct Traits {
        CollectiveShape::Kind kind;
        DType default_format = DType::Int8;
        bool takes_codes = false;  // it may be pre-quantized
    };

    CollectiveOperator(Description& description, const Traits& traits);

    std::vector<InputSpec> inputs(int rank) const override;
    std::vector<OutputSpec> outputs(int rank) const override;
    std::vector<BufferSpec> workspace(int rank) const override;
    void run(Execution& execution) const override;
    Work work(int rank) const override;
    Names idle_arithmetic() const override;

    Expectations expect(const Inputs& inputs, int rank, const golden::Arithmetic& arithmetic) const override;
    bool splits_golden() const override { return shape_.kind != CollectiveShape::Kind::ReduceScatter; }
    Expectations expect_part(const Inputs& inputs, Part part, const golden::Arithmetic& arithmetic) const override;
    bool has_row_goldens() const override { return true; }
    std::unique_ptr<RowGoldens> row_goldens(const Inputs& inputs, int rank,
                                            const golden::Arithmetic& arithmetic) const override;
    std::vector<Rival> rivals(const Inputs& inputs, int rank, const golden::Arithmetic& arithmetic) const override;

    // What the rows of these operators in the registry have in common.
    static OperatorType type_of(const Traits& traits);

  protected:
    const CollectiveShape& shape() const { return shape_; }
    virtual std::unique_ptr<RowGoldens> goldens_of(const CollectiveShape& shape, const Inputs& inputs, int rank,
                                                   const golden::Arithmetic& arithmetic) const;

  private:
    void read_rows(const Description& description);
    void read_steps(const Description& description, const CodecReader& codec, bool takes_codes);
    void refuse_misfit_codes(const Description& description) const;
    void take_codes_and_scales(const Description& description);

    CollectiveShape shape_;
    std::vector<InputSpec> inputs_;
};

}  // namespace rankcheck
