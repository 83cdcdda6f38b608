// Holds every tuned kernel to the portable one, on awkward sizes: on each vector width of the
// CPU, or on the GPU.
#include <hwy/targets.h>

#include <deque>
#include <set>
#include <span>

#include "backend/cpu/cpu_device.hpp"
#include "backend/cpu/winograd/tiling.hpp"
#include "ops/all.hpp"
#include "ops/box.hpp"
#include "runtime/gpu.hpp"
#include "support/support.hpp"

namespace caffe::testing {
namespace {

// Seeded arrays on one device. Each has a tail that no kernel may write.
class SeededArrays {
 public:
  explicit SeededArrays(Device& device) : device_(device) {}

  float* make(Index count) {
    const OwnedTensor& tensor = tensors_.emplace_back(device_, Shape{count + 16});
    write(device_, random_array(tensor.shape, tensors_.size()).values, tensor);
    return tensor.data();
  }

  std::vector<Array> contents() const {
    std::vector<Array> arrays;
    for (const Tensor& tensor : tensors_) arrays.push_back(read(device_, tensor));
    return arrays;
  }

 private:
  Device& device_;
  std::deque<OwnedTensor> tensors_;
};

void compare_with_portable(const std::function<void(Device&, SeededArrays&)>& work) {
  const auto results = [&](const std::unique_ptr<Device>& device) {
    SeededArrays arrays(*device);
    work(*device, arrays);
    return arrays.contents();
  };
  const std::vector<Array> expected = results(cpu::make_device(2, cpu::Kernels::kPortable));
  const auto compare = [&](const std::unique_ptr<Device>& device) {
    const std::vector<Array> got = results(device);
    for (std::size_t i = 0; i < got.size(); ++i) {
      EXPECT_TRUE(close(got[i], expected[i])) << "array " << i << " on " << device->name();
    }
  };
  if (const RunOptions options = test_options(1); options.gpu) {
    static const std::unique_ptr<Device> gpu = open_gpu(*options.gpu, options.on_gpu);
    return compare(gpu);
  }
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    compare(cpu::make_device(3));
  }
  hwy::SetSupportedTargetsForTest(0);
}

ops::Window sliding(Index input, Index kernel, Index stride, Index pad, Index dilation = 1) {
  return {input,  (input + 2 * pad - dilation * (kernel - 1) - 1) / stride + 1,
          kernel, stride,
          pad,    dilation};
}

void compare_convolution(const ops::ConvolutionGeometry& g) {
  const auto axis = [](const ops::Window& w) {
    return concat(w.input, " k", w.kernel, " s", w.stride, " p", w.pad, " d", w.dilation);
  };
  SCOPED_TRACE(concat(g.images, " x ", g.inputs, " -> ", g.outputs, " in ", g.groups, ", rows ",
                      axis(g.rows), ", columns ", axis(g.columns)));
  compare_with_portable([&](Device& device, SeededArrays& a) {
    const float* x = a.make(g.x().count());
    const float* y = a.make(g.y().count());
    const float* weights = a.make(g.weights().count());
    for (const bool biased : {false, true}) {
      const float* bias = biased ? a.make(g.inputs + g.outputs) : nullptr;
      device.run(ops::Convolve{g, x, weights, bias, a.make(g.y().count())});
      device.run(ops::ConvolveTransposed{g, y, weights, bias, a.make(g.x().count())});
    }
    float* finished = a.make(g.y().count());
    const ops::Affine affine{a.make(g.outputs), a.make(g.outputs), a.make(g.outputs)};
    device.run(ops::Convolve{g, x, weights, a.make(g.outputs), finished},
               ops::ChannelAffine{g.y().around_channels(), finished, affine, finished, 0.1F, y});
    device.run(ops::ConvolutionWeightGradient{{}, g, x, y, a.make(g.weights().count())});
  });
}

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : random_(seed) {}
  Index roll(Index low, Index high) { return low + random_.below(draws_++, high - low + 1); }
  Index among(const std::vector<Index>& choices) {
    return choices[roll(0, std::ssize(choices) - 1)];
  }

  ops::Window window() {
    const Index kernel = roll(1, 5);
    const Index dilation = among({1, 1, 2, 3});
    const Index pad = roll(0, kernel + 1);
    const auto smallest = greatest<Index>(1, dilation * (kernel - 1) + 1 - 2 * pad);
    const Index size = smallest + roll(0, 12);
    return sliding(size, kernel, roll(1, 4), pad, dilation);
  }

 private:
  Random random_;
  Index draws_ = 0;
};

TEST(Kernels, Winograd) {
  Dice dice(1);
  std::set<int> heights;
  std::set<int> widths;
  for (int trial = 0; trial < 60; ++trial) {
    const auto window = [&] {
      const Index dilation = dice.among({1, 1, 2, 3});
      const Index size = 2 * dilation + 1 + dice.roll(0, 17);
      return sliding(size, 3, 1, dice.among({0, dilation, dilation, 2 * dilation + 1}), dilation);
    };
    const Index groups = dice.among({1, 1, 3});
    const ops::ConvolutionGeometry g{dice.roll(2, 3),
                                     groups * dice.among({8, 9, 16, 21}),
                                     groups * dice.among({8, 11, 32, 45}),
                                     groups,
                                     window(),
                                     window(),
                                     Layout::kChannelsLast};
    if (const auto tiling = cpu::winograd::Tiling::choose(g, g.y())) {
      heights.insert(tiling->rows.tile);
      widths.insert(tiling->columns.tile);
    }
    compare_convolution(g);
  }
  EXPECT_THAT(heights, ElementsAre(2, 3, 4, 5, 6));
  EXPECT_THAT(widths, ElementsAre(2, 3, 4, 5, 6));
  // Several strips to a row; and filters that are larger than the images.
  compare_convolution(
      {1, 8, 9, 1, sliding(7, 3, 1, 1), sliding(171, 3, 1, 2, 2), Layout::kChannelsLast});
  compare_convolution(
      {3, 140, 262, 2, sliding(7, 3, 1, 1), sliding(9, 3, 1, 1), Layout::kChannelsLast});
  compare_convolution(
      {2, 128, 70, 1, sliding(16, 3, 1, 1), sliding(12, 3, 1, 1), Layout::kChannelsLast});
  compare_convolution(
      {2, 64, 7, 1, sliding(18, 3, 1, 1), sliding(18, 3, 1, 1), Layout::kChannelsLast});
}

TEST(Kernels, LargeFilters) {
  Dice dice(6);
  for (int trial = 0; trial < 8; ++trial) {
    const auto window = [&] {
      const Index kernel = dice.among({7, 7, 8, 11});
      const Index pad = dice.among({0, kernel / 2, kernel});
      return sliding(kernel + dice.roll(10, 16), kernel, 1, pad);
    };
    const Index groups = dice.among({1, 1, 2});
    compare_convolution({3, groups * dice.among({8, 9}), groups * dice.among({8, 17}), groups,
                         window(), window(), Layout::kChannelsLast});
  }
  // Several strips to a line; and many images to a band.
  compare_convolution(
      {1, 8, 8, 1, sliding(24, 5, 1, 2), sliding(131, 5, 1, 2), Layout::kChannelsLast});
  compare_convolution(
      {40, 8, 8, 1, sliding(4, 7, 1, 3), sliding(7, 7, 1, 3), Layout::kChannelsLast});
}

TEST(Kernels, DirectConvolution) {
  Dice dice(2);
  for (int trial = 0; trial < 120; ++trial) {
    const Index groups = dice.among({1, 1, 2, 4});
    compare_convolution({dice.roll(1, 3), groups * dice.among({1, 3, 8, 17}),
                         groups * dice.among({2, 7, 8, 16, 35}), groups, dice.window(),
                         dice.window(), Layout::kChannelsLast});
  }
  // Several bands, and several panels and stretches of depth.
  compare_convolution(
      {2, 3, 32, 1, sliding(67, 5, 2, 2), sliding(45, 5, 2, 2), Layout::kChannelsLast});
  compare_convolution(
      {1, 24, 150, 1, sliding(9, 4, 1, 1), sliding(7, 4, 1, 1), Layout::kChannelsLast});
}

TEST(Kernels, Depthwise) {
  Dice dice(3);
  for (int trial = 0; trial < 60; ++trial) {
    const Index channels = dice.among({1, 7, 11, 32, 64, 115});
    compare_convolution({dice.roll(1, 3), channels, channels, channels, dice.window(),
                         dice.window(), Layout::kChannelsLast, trial % 2 == 0});
  }
}

TEST(Kernels, LibraryConvolution) {
  Dice dice(4);
  for (int trial = 0; trial < 30; ++trial) {
    const bool planar = trial % 2 == 0;
    const Index groups = dice.among({1, 1, 2});
    const std::vector<Index> widths =
        planar ? std::vector<Index>{1, 3, 16} : std::vector<Index>{32, 35};
    compare_convolution({dice.roll(1, 2), groups * dice.among(widths), groups * dice.among(widths),
                         groups, dice.window(), dice.window(),
                         planar ? Layout::kPlanar : Layout::kChannelsLast});
  }
}

TEST(Kernels, MatrixProduct) {
  compare_with_portable([](Device& device, SeededArrays& a) {
    constexpr Index kRows = 5;
    constexpr Index kColumns = 19;
    constexpr Index kDepth = 33;
    for (int options = 0; options < 8; ++options) {
      device.run(ops::MatrixProduct{kRows,
                                    kColumns,
                                    kDepth,
                                    {a.make(kRows * kDepth), (options & 1) != 0},
                                    {a.make(kDepth * kColumns), (options & 2) != 0},
                                    a.make(kRows * kColumns),
                                    (options & 4) != 0});
    }
  });
}

TEST(Kernels, ChannelOperations) {
  for (const AxisView view :
       {AxisView{1, 1, 1}, {50, 3, 1}, {4999, 7, 1}, {700, 64, 1}, {33, 130, 1}}) {
    SCOPED_TRACE(concat(view.outer, " x ", view.size));
    compare_with_portable([&](Device& device, SeededArrays& a) {
      const auto channels = [&] { return a.make(view.size); };
      const float* x = a.make(view.count());
      const float* dy = a.make(view.count());
      const ops::Affine affine{channels(), channels(), channels()};
      device.run(ops::ChannelAffine{view, x, affine, a.make(view.count()), 0.1F, dy});
      device.run(ops::ChannelAffine{view, x, {.shift = affine.shift}, a.make(view.count())});
      device.run(ops::ChannelSum{view, x, nullptr, channels()});
      device.run(ops::ChannelSum{view, x, dy, channels()});
      device.run(ops::ChannelMoments{view, x, channels(), channels()});
      const ops::NormalizedGradient gradient{x, dy, affine, 0.1F, channels()};
      device.run(ops::NormalizedGradientSums{view, gradient, channels(), channels()});
      device.run(ops::BatchNormBackward{view, gradient, channels(), channels(), 0.3F,
                                        a.make(view.count())});
      device.run(ops::ConvertPixels<std::uint8_t>{view, reinterpret_cast<const std::uint8_t*>(x),
                                                  channels(), 0.01F, a.make(view.count())});
      device.run(ops::Softmax{view, x, a.make(view.count())});
      float* labels = a.make(view.outer);  // some ignored, and some out of range
      device.run(ops::FillLabels{{view.outer}, view.size + 1, Random(1), labels});
      for (const float* weights : {static_cast<float*>(nullptr), channels()}) {
        device.run(ops::SoftmaxLoss{{{}, view.outer, 0, a.make(view.count()), a.make(1), a.make(1)},
                                    view,
                                    x,
                                    {labels, view.size, true, 2},
                                    weights});
      }
      device.run(ops::ScaleByRatio{{view.count()}, x, a.make(1), a.make(1), a.make(view.count())});
    });
  }
}

TEST(Kernels, Pooling) {
  Dice dice(5);
  for (int trial = 0; trial < 40; ++trial) {
    const auto window = [&] {
      const Index kernel = dice.roll(1, 4);
      const Index size = kernel + dice.roll(0, 9);
      const Index stride = dice.roll(1, 3);
      ops::Window w = sliding(size, kernel, stride, dice.roll(0, kernel - 1));
      w.output += dice.roll(0, 1);  // as when the size is rounded up
      return w;
    };
    const ops::PoolingGeometry g{2, dice.among({1, 5, 16, 37}), window(), window(),
                                 Layout::kChannelsLast};
    compare_with_portable([&](Device& device, SeededArrays& a) {
      const float* x = a.make(g.x().count());
      const float* dy = a.make(g.y().count());
      const OwnedTensor winners(device, {g.y().count()}, Element::kInt32);
      auto* winner = winners.data<std::int32_t>();
      device.run(ops::MaxPool{g, x, a.make(g.y().count()), winner});
      device.run(ops::PoolingMask{{g.y().count()}, winner, a.make(g.y().count())});
      device.run(ops::MaxPoolBackward{g, dy, winner, a.make(g.x().count())});
      device.run(ops::AveragePool{g, x, a.make(g.y().count())});
      device.run(ops::AveragePoolBackward{g, dy, a.make(g.x().count())});
    });
  }
}

TEST(Kernels, Unpooling) {
  for (const Index channels : {1, 5, 37}) {
    compare_with_portable([&](Device& device, SeededArrays& a) {
      const ImageView pooled{2, channels, 3, 4, Layout::kChannelsLast};
      const ImageView whole{2, channels, 5, 7, Layout::kChannelsLast};
      float* cells = a.make(pooled.count());
      device.run(ops::FillLabels{
          {pooled.count()}, 38, Random(1), cells});  // some repeat, some name no cell
      const ops::Mask mask{pooled, whole, cells};
      device.run(ops::Unpool{{}, mask, a.make(pooled.count()), a.make(whole.count())});
      device.run(ops::UnpoolBackward{mask, a.make(whole.count()), a.make(pooled.count())});
    });
  }
}

TEST(Kernels, Lstm) {
  for (const std::pair<Index, Index> sizes : {std::pair(1, 1), {7, 21}, {2, 90}, {5, 150}}) {
    const Index streams = sizes.first;
    const Index units = sizes.second;
    SCOPED_TRACE(concat(streams, " x ", units));
    compare_with_portable([&](Device& device, SeededArrays& a) {
      const Index state = streams * units;
      float* weights = a.make(4 * units * units);
      device.run(ops::WeightedSum{{4 * units * units}, 0.1F, weights, 0, nullptr, weights});
      const ops::Recurrence r{3,
                              streams,
                              units,
                              true,
                              a.make(3 * streams),
                              weights,
                              a.make(12 * state),
                              a.make(4 * state),
                              a.make(4 * state)};
      device.run(ops::Recur{{}, r, a.make(4 * state), 4 * units, a.make(3 * state)});
      device.run(ops::RecurBackward{{}, r, a.make(3 * state), a.make(state), a.make(state)});
    });
  }
}

TEST(Kernels, CopiesBetweenLayouts) {
  compare_with_portable([](Device& device, SeededArrays& a) {
    const Shape whole{3, 9, 70, 61};
    for (const Layout from_layout : {Layout::kPlanar, Layout::kChannelsLast}) {
      for (const Layout to_layout : {Layout::kPlanar, Layout::kChannelsLast}) {
        for (const Shape& box :
             {whole, Shape{2, 5, 70, 61}, Shape{3, 9, 6, 7}, Shape{1, 1, 1, 1}}) {
          const Tensor from{{whole, from_layout}, a.make(whole.count())};
          const Tensor to{{box, to_layout}, a.make(box.count())};
          device.run(ops::copy_box(box, {from}, {to}));
        }
      }
    }
  });
}

TEST(Kernels, Snapping) {
  for (const Index count : {1, 37, 70001}) {
    compare_with_portable([&](Device& device, SeededArrays& a) {
      const float* x = a.make(count);
      const OwnedTensor before(device, {ops::FollowRange::kStateSize});
      const OwnedTensor memory(device, {sizeof(ops::Grid)});
      auto* grid = memory.data<ops::Grid>();
      for (const bool offset : {false, true}) {
        const ops::RangeTracking clipping{.expansion = 0.7F};
        device.run(ops::FollowRange{
            {}, count, x, {4, offset, true}, clipping, before.data(), a.make(3), {}, grid});
        device.run(ops::Snap{{1, 1, count}, grid, x, a.make(count)});
      }
    });
  }
}

TEST(Kernels, Update) {
  using Rule = ops::UpdateRule;
  for (int type = 0; type <= static_cast<int>(Rule::Type::kAdam); ++type) {
    compare_with_portable([&](Device& device, SeededArrays& a) {
      std::vector<ops::ParameterStretch> stretches;
      for (const Index count : {Index{1}, Index{37}, ops::ParameterStretch::kLongest}) {
        stretches.push_back(
            {count, 2, 0.5F, a.make(count), a.make(count), a.make(count), a.make(count)});
        for (float* history : {stretches.back().history, stretches.back().second_history})
          device.run(ops::Multiply{{count}, history, history, history});
      }
      const std::size_t bytes = std::span(stretches).size_bytes();
      const Buffer memory = device.allocate(bytes);
      device.upload(stretches.data(), memory.get(), bytes);
      const ops::ParameterTable table{static_cast<ops::ParameterStretch*>(memory.get()), 3};
      const OwnedTensor norm(device, {}, Element::kFloat64);
      const OwnedTensor no_fault(device, {sizeof(Fault)});
      const Rule rule{static_cast<Rule::Type>(type), 0.9F, 0.99F, 1e-3F, type % 2 == 0, 10, 0.5F};
      device.run(ops::SquaredGradientNorm{table.cells(), table, norm.data<double>()});
      device.run(ops::UpdateWeights{table, rule, 0.1F, 0.01F, norm.data<double>(),
                                    no_fault.data<Fault>()});
    });
  }
}

TEST(Kernels, MomentsSurviveALargeMean) {
  const std::unique_ptr<Device> device = cpu::make_device(2);
  const AxisView view{100000, 2, 1};
  Array x = random_array({view.count()}, 1);
  for (float& value : x.values) value += 10000;
  const OwnedTensor values(*device, x.shape);
  const OwnedTensor moments(*device, {4});
  write(*device, x.values, values);
  device->run(ops::ChannelMoments{view, values.data(), moments.data(), moments.data() + 2});
  EXPECT_NEAR(moments.data()[0], 10000, 0.01);
  EXPECT_NEAR(moments.data()[2], 1.0 / 3, 0.005);
}

}  // namespace
}  // namespace caffe::testing
