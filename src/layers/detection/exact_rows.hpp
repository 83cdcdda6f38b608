// A padded top, for readers that would take its unused rows for real ones.
#pragma once

#include "layers/implement.hpp"
#include "layers/layer_type.hpp"

namespace caffe {

/// Cuts a 1 x 1 x rows x width array before the first row that is negative in that column.
inline void cut_at_negative(Array& rows, Index column) {
  const Index width = rows.shape[3];
  Index used = 0;
  while (used < rows.shape[2] && rows.values[used * width + column] >= 0) ++used;
  rows.shape = rows.shape.with(2, used);
  rows.values.resize(used * width);
}

/// Runs the layer as it is measured, and then has a top of just the rows in use. That costs a wait
/// for the device, and a plan for each number of rows.
template <class Padded>
class ExactRows final : public Padded, public DynamicShape {
 public:
  using Padded::Padded;

  std::vector<Shape> infer(Shapes bottoms) const override {
    const Shape padded = Padded::infer(bottoms)[0];
    return {rows_.values.empty() ? padded : rows_.shape};
  }

  LayoutUse layout_use(Shapes /*bottoms*/) const override { return LayoutUse::kNchwOnly; }

  void measure(const Call& call) override {
    std::vector<Shape> bottoms;
    for (const Tensor& bottom : call.bottoms) bottoms.push_back(bottom.shape);
    const Shape shape = Padded::infer(bottoms)[0];
    if (!padded_ || padded_.shape != shape) padded_ = OwnedTensor(call.device, shape);
    Call inner = call;
    inner.tops = {static_cast<const Tensor*>(&padded_), 1};
    Padded::forward(inner);
    rows_ = read(call.device, padded_);
    Padded::drop_unused_rows(rows_);
  }

  void forward(const Call& call) override { write(call.device, rows_.values, call.tops[0]); }

 private:
  OwnedTensor padded_;
  Array rows_;
};

template <class L>
LayerPointer create_padded(const LayerSetup& setup) {
  return setup.needs_exact_rows ? create<ExactRows<L>>(setup) : create<L>(setup);
}

}  // namespace caffe
