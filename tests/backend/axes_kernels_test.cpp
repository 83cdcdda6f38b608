// Checks the tuned kernels that work along any axes against the reference ones.
#include "backend/harness.hpp"
#include "core/rng.hpp"
#include "ops/broadcasting.hpp"

namespace caffe::testing {
namespace {

// The shape with a size of 1 along the axes whose bits are set.
Shape without_axes(Shape shape, int bits) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if ((bits >> axis & 1) != 0) shape = shape.with(axis, 1);
  }
  return shape;
}

TEST(Kernels, BroadcastsAndReductions) {
  Harness harness;
  const Family family{"elementwise"};
  for (const Layout layout : {Layout::kNchw, Layout::kChannelsLast}) {
    for (int bits = 0; bits < 16; ++bits) {
      SCOPED_TRACE(bits);
      harness.compare([&](Device& /*device*/, SeededArrays& a) {
        const auto tensor = [&](const Shape& shape, double min_scale = 0) {
          return Tensor{{shape, layout}, a.make(shape.count(), min_scale)};
        };
        const Shape whole{2, 21, 13, 31};
        const Shape part = without_axes(whole, bits);
        const Tensor x = tensor(whole);
        const Tensor operand = tensor(part);
        const auto kind = static_cast<ops::Combine::Kind>(bits % 8);
        harness.run(family, bits < 8 ? ops::combine(kind, x, operand, tensor(whole))
                                     : ops::combine(kind, operand, x, tensor(whole)));
        const double spread = std::sqrt(whole.count() / part.count());
        harness.run(family, ops::reduce_to(tensor(part, spread), x, {}, -1));
        harness.run(family, ops::reduce_to(tensor(part, spread), x,
                                           tensor(without_axes(whole, bits * 7 % 16))));
        ops::ReduceAxes<ops::Greatest> least = ops::reduce_to<ops::Greatest>(tensor(part), x);
        least.sign = least.factor = -1;
        harness.run(family, least);
      });
    }
  }
}

TEST(Kernels, Padding) {
  Harness harness;
  Rng rng(Random(3));
  for (int trial = 0; trial < 24; ++trial) {
    ops::Padding padding{.mode = static_cast<ops::Padding::Mode>(trial % 4),
                         .rank = rng.pick(1, 3),
                         .block = rng.choose<Index>({1, 5})};
    for (ops::Padding::Axis& axis : padding.axes) {
      axis = {rng.pick(1, 6), rng.pick(0, 7)};
      axis.padded = axis.before + axis.size + rng.pick(0, 7);
    }
    harness.compare([&](Device& /*device*/, SeededArrays& a) {
      const auto array = [&](bool padded) { return a.make(padding.count(padded), 1); };
      harness.run({"copy"}, ops::Pad{array(false), array(true), 0.5F, padding});
      harness.run({"copy"}, ops::PadBackward{array(true), array(false), padding});
    });
  }
}

TEST(Kernels, LayerNorm) {
  Harness harness;
  for (const AxisView view : {AxisView{50, 5, 1}, {300, 96, 1}, {3, 2077, 1}}) {
    harness.compare([&](Device& /*device*/, SeededArrays& a) {
      const ops::Standardized input{view, a.make(view.count()), a.make(view.outer, 0.5),
                                    a.make(view.outer)};
      for (const bool has_affine : {true, false}) {
        const auto parameter = [&] { return has_affine ? a.make(view.size) : nullptr; };
        const float* gamma = parameter();
        harness.run({"channel", "channel"},
                    ops::LayerNorm{{}, input, 0.01F, gamma, parameter(), a.make(view.count())});
        harness.run(
            {"channel", "channel"},
            ops::LayerNormBackward{{},
                                   {{}, input, a.make(view.count()), parameter(), parameter()},
                                   gamma,
                                   a.make_unchecked(2 * view.outer),
                                   a.make(view.count())});
      }
    });
  }
}

TEST(Kernels, BatchedProduct) {
  Harness harness;
  using Sizes = std::array<Index, 4>;
  for (const Sizes sizes : {Sizes{7, 5, 19, 33}, {2, 51, 300, 9}, {3, 9, 2, 290}}) {
    harness.compare([&](Device& /*device*/, SeededArrays& a) {
      const auto [count, rows, columns, depth] = sizes;
      for (int options = 0; options < 4; ++options) {
        harness.run({"gemm", "cublas"},
                    ops::BatchedProduct{count,
                                        {rows,
                                         columns,
                                         depth,
                                         {a.make(count * rows * depth), (options & 1) != 0},
                                         {a.make(count * depth * columns), (options & 2) != 0},
                                         a.make(count * rows * columns),
                                         false}});
      }
    });
  }
}

}  // namespace
}  // namespace caffe::testing
