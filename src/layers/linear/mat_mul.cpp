#include "layers/implement.hpp"
#include "ops/box.hpp"
#include "ops/broadcasting.hpp"
#include "ops/matrix.hpp"

namespace caffe {

/// The products of the matrices in the last two axes of its bottoms. The other axes broadcast.
class MatMulLayer final : public Layer, public OnnxExportable {
 public:
  explicit MatMulLayer(const LayerSetup& /*setup*/) : Layer({.bottoms = {2, 2}}) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    const Shape& a = bottoms[0];
    const Shape& b = bottoms[1];
    if (min(a.rank(), b.rank()) < 2)
      fail("its bottoms need two or more axes, but are ", join(bottoms, " and "));
    if (columns(a) != rows(b))
      fail("it cannot multiply ", a, " by ", b, ": ", columns(a), " columns meet ", rows(b),
           " rows");
    const std::optional<Shape> both = ops::broadcast_shape(batch(a), batch(b));
    if (!both) fail("the leading axes of ", a, " and ", b, " do not broadcast to one shape");
    return {matrices(*both, rows(a), columns(b))};
  }

  /// For each bottom, its repetition over the whole batch, which the backward pass replaces with
  /// that repetition's gradient. It is empty if the bottom can be read as it is.
  std::vector<TensorType> saved(Shapes bottoms) const override {
    const Shape all = batch(infer(bottoms)[0]);
    std::vector<TensorType> types;
    for (const std::size_t i : {0, 1}) {
      const Index own = batch(bottoms[i]).count();
      const bool repeats = own != all.count() && !(i == 1 && own == 1);
      types.push_back({repeats ? matrices(all, rows(bottoms[i]), columns(bottoms[i])) : Shape{0}});
    }
    return types;
  }

  void forward(const Call& call) override {
    const Sizes sizes = sizes_of(call);
    multiply(call, sizes.count,
             {.rows = sizes.rows,
              .columns = sizes.columns,
              .depth = sizes.depth,
              .a = {operand(call, 0), false},
              .b = {operand(call, 1), false},
              .c = call.tops[0].data()});
  }

  void backward(const Call& call) override {
    const Sizes sizes = sizes_of(call);
    const float* dy = call.top_gradients[0].data();
    for (const std::size_t i : {0, 1}) {
      const Tensor& dx = call.bottom_gradients[i];
      if (!dx) continue;
      const Tensor& whole = call.saved[i].count() > 0 ? call.saved[i] : dx;
      const ops::Matrix other{operand(call, 1 - i), true};
      multiply(call, sizes.count,
               i == 0 ? ops::MatrixProduct{.rows = sizes.rows,
                                           .columns = sizes.depth,
                                           .depth = sizes.columns,
                                           .a = {dy, false},
                                           .b = other,
                                           .c = whole.data()}
                      : ops::MatrixProduct{.rows = sizes.depth,
                                           .columns = sizes.columns,
                                           .depth = sizes.rows,
                                           .a = other,
                                           .b = {dy, false},
                                           .c = whole.data()});
      if (whole.address != dx.address) call.device.run(ops::reduce_to(dx, whole));
    }
  }

  BackwardReads backward_reads(const std::vector<bool>& /*learned*/) const override {
    return {.bottoms = true};
  }
  double multiply_adds(Shapes bottoms) const override {
    return static_cast<double>(infer(bottoms)[0].count()) * static_cast<double>(rows(bottoms[1]));
  }

  Names to_onnx(OnnxBuilder& onnx) const override { return {onnx("MatMul", onnx.bottoms)}; }

 private:
  struct Sizes {
    Index count, rows, columns, depth;
  };

  static Index rows(const Shape& x) { return x[x.rank() - 2]; }
  static Index columns(const Shape& x) { return x[x.rank() - 1]; }
  static Shape batch(const Shape& x) { return x.slice(0, x.rank() - 2); }
  static Shape matrices(const Shape& batch, Index rows, Index columns) {
    std::vector<Index> sizes = batch.sizes();
    sizes.insert(sizes.end(), {rows, columns});
    return Shape(sizes);
  }

  static Sizes sizes_of(const Call& call) {
    const Shape& y = call.tops[0].shape;
    const Shape& b = call.bottoms[1].shape;
    const Index count = batch(y).count();
    // With one right-hand matrix, the left-hand ones are a single tall matrix.
    if (batch(b).count() == 1) return {1, count * rows(y), columns(y), rows(b)};
    return {count, rows(y), columns(y), rows(b)};
  }

  static const float* operand(const Call& call, std::size_t i) {
    if (call.saved[i].count() == 0) return call.bottoms[i].data();
    call.device.run(ops::copy_broadcast(call.bottoms[i], call.saved[i]));
    return call.saved[i].data();
  }

  static void multiply(const Call& call, Index count, const ops::MatrixProduct& first) {
    count == 1 ? call.device.run(first) : call.device.run(ops::BatchedProduct{count, first});
  }
};

template LayerPointer create<MatMulLayer>(const LayerSetup&);

}  // namespace caffe
