// Checks every convolution kernel against the reference one, on awkward sizes.
#include <set>

#include "backend/cpu/direct/zero_skipping.hpp"
#include "backend/cpu/winograd/tiling.hpp"
#include "backend/harness.hpp"
#include "core/packed_weights.hpp"
#include "core/rng.hpp"

namespace caffe::testing {
namespace {

constexpr ops::Activation kClip{.clips = true, .low = -0.2F, .high = 0.4F};

void compare_convolution(Harness& harness, const std::string& on_cpu,
                         const ops::ConvolutionGeometry& g) {
  const auto axis = [](const ops::Window& w) {
    return concat(w.input, " k", w.kernel, " s", w.stride, " p", w.pad, " d", w.dilation);
  };
  SCOPED_TRACE(concat(g.images, " x ", g.inputs, " -> ", g.outputs, " in ", g.groups, ", rows ",
                      axis(g.rows), ", columns ", axis(g.columns)));
  // On a GPU, the depthwise kernel races cuDNN for the layers that it suits, unless the geometry
  // asks for our own kernels.
  const bool is_depthwise = g.groups == g.inputs && g.groups == g.outputs;
  const auto slides = [](const ops::Window& w) { return w.stride == 1 || w.dilation == 1; };
  const bool suits = g.layout == Layout::kChannelsLast && slides(g.rows) && slides(g.columns);
  const std::string ours = g.own_kernels ? "depthwise" : "";
  const Family family{on_cpu, is_depthwise && suits ? ours : "cudnn"};
  const Family fused{g.layout == Layout::kNchw ? "" : on_cpu};
  harness.compare([&](Device& device, SeededArrays& a) {
    const float* x = a.make(g.x().count());
    const float* y = a.make(g.y().count());
    const float* weights = a.make(g.weights().count());
    const auto affine = [&](Index channels) {
      return ops::Affine{a.make(channels), a.make(channels), a.make(channels)};
    };
    const auto forward = [&](const float* bias, const ops::Prologue& prologue,
                             PackedWeights* packed) {
      return ops::Convolve{g, x, weights, bias, a.make(g.y().count()), prologue, packed};
    };
    const auto backward = [&](const float* bias, PackedWeights* packed) {
      return ops::ConvolveTransposed{g, y, weights, bias, a.make(g.x().count()), packed};
    };
    const bool clips = on_cpu != "winograd" && g.images % 2 == 0;  // Winograd shares that code
    const ops::Prologue prologue{affine(g.inputs), clips ? kClip : ops::Activation{0.2F}};
    PackedWeights forms;
    PackedWeights* kept = device.gpu() ? nullptr : &forms;
    harness.run(family, forward(nullptr, {}, nullptr));
    harness.run(family, backward(a.make(g.inputs), nullptr));
    harness.run(family,
                ops::ConvolutionWeightGradient{
                    .geometry = g, .x = x, .dy = y, .gradient = a.make(g.weights().count())});

    // The sums are near 0, and their terms are not.
    const auto sums = [&](const ImageView& view) {
      return a.make(view.channels, std::sqrt(static_cast<double>(view.count()) /
                                             static_cast<double>(view.channels)));
    };
    const AxisView outputs = g.y().around_channels();
    const ops::Convolve convolve = forward(a.make(g.outputs), prologue, kept);
    harness.run(
        fused,
        ops::Fused<ops::Convolve>{
            .convolve = convolve,
            .tail = {
                .affine =
                    ops::ChannelAffine{
                        outputs, convolve.y, affine(g.outputs), convolve.y, {0.1F}, nullptr, y, 0},
                .moments = ops::ChannelMoments{
                    {}, outputs, convolve.y, a.make(g.outputs, 1), a.make(g.outputs, 1)}}});
    const auto data_gradient = [&] {
      const ops::ConvolveTransposed transposed = backward(nullptr, kept);
      return ops::Fused<ops::ConvolveTransposed>{
          .convolve = transposed,
          .tail = {.gradient = ops::FinishGradient{.width = g.x().count(),
                                                   .from = transposed.x,
                                                   .tail = {a.make(g.x().count()), x, 0.3F},
                                                   .to = transposed.x},
                   .gradient_sums = ops::NormalizedGradientSums{
                       {},
                       g.x().around_channels(),
                       {x, transposed.x, prologue.affine, prologue.activation, a.make(g.inputs)},
                       sums(g.x()),
                       sums(g.x())}}};
    };
    harness.run(fused, data_gradient());
    if (is_depthwise) {
      harness.run(fused, ops::ConvolutionBackward{
                             .weights = {{}, g, x, y, a.make(g.weights().count()), prologue},
                             .bias = ops::ChannelSum{{}, outputs, y, nullptr, sums(g.y())},
                             .data = data_gradient()});
      harness.run(fused,
                  ops::ConvolutionBackward{.weights = {{}, g, x, y, a.make(g.weights().count())},
                                           .data = {.convolve = backward(nullptr, nullptr)}});
    }
    harness.run(fused, ops::ConvolutionGradients{
                           .weights = {{}, g, x, y, a.make(g.weights().count()), prologue},
                           .bias = {{}, outputs, y, nullptr, sums(g.y())}});
    const float deviation = std::sqrt(static_cast<float>(g.taps() * g.group_inputs())) / 3;
    const ops::Activation clip{.clips = true, .low = -deviation, .high = 2 * deviation};
    const Index pitch = g.outputs + 3;
    float* unneeded = a.make_unchecked(outputs.count());
    harness.run(fused,
                ops::Fused<ops::Convolve>{
                    .convolve = {g, x, weights, a.make(g.outputs), unneeded},
                    .tail = {.affine =
                                 ops::ChannelAffine{
                                     .view = outputs,
                                     .x = unneeded,
                                     .y = unneeded,
                                     .activation = g.images % 2 == 0 ? clip : ops::Activation(),
                                     .slopes = g.images % 2 == 0 ? nullptr : a.make(g.outputs)},
                             .placement = ops::StridedCopy{
                                 2,
                                 {{outputs.positions(), g.outputs, pitch}, {g.outputs, 1, 1}},
                                 unneeded,
                                 a.make(outputs.positions() * pitch) + 2}}});
    harness.run(family, forward(nullptr, {}, kept));  // from the form that is kept
  });
}

ops::Window random_window(Rng& rng) {
  const int kernel = rng.pick(1, 5);
  const int dilation = rng.choose<int>({1, 1, 2, 3});
  const int pad = rng.pick(0, kernel + 1);
  const Index size = max(1, dilation * (kernel - 1) + 1 - 2 * pad) + rng.pick(0, 12);
  return sliding(size, kernel, rng.pick(1, 4), pad, dilation);
}

TEST(Kernels, Winograd) {
  Harness harness;
  harness.avoid({"depthwise", "direct"});
  Rng rng(Random(1));
  std::set<int> heights;
  std::set<int> widths;
  for (int trial = 0; trial < 60; ++trial) {
    const auto window = [&] {
      const auto dilation = rng.choose<Index>({1, 1, 2, 3});
      const Index size = 2 * dilation + 1 + rng.pick(0, 17);
      return sliding(size, 3, 1, rng.choose<Index>({0, dilation, dilation, 2 * dilation + 1}),
                     dilation);
    };
    const auto groups = rng.choose<Index>({1, 1, 3});
    const ops::ConvolutionGeometry g{rng.pick(2, 3),
                                     groups * rng.choose<Index>({8, 9, 16, 21}),
                                     groups * rng.choose<Index>({8, 11, 32, 45}),
                                     groups,
                                     window(),
                                     window(),
                                     Layout::kChannelsLast};
    if (const auto tiling = cpu::winograd::Tiling::choose(g, cpu::winograd::Pass::kForward)) {
      heights.insert(tiling->rows.tile);
      widths.insert(tiling->columns.tile);
    }
    compare_convolution(harness, "winograd", g);
  }
  EXPECT_THAT(heights, ElementsAre(2, 3, 4, 5, 6));
  EXPECT_THAT(widths, ElementsAre(2, 3, 4, 5, 6));
  // Several strips to a row; and filters that are larger than the images.
  compare_convolution(
      harness, "winograd",
      {1, 8, 9, 1, sliding(7, 3, 1, 1), sliding(171, 3, 1, 2, 2), Layout::kChannelsLast});
  compare_convolution(
      harness, "winograd",
      {3, 140, 262, 2, sliding(7, 3, 1, 1), sliding(9, 3, 1, 1), Layout::kChannelsLast});
  compare_convolution(
      harness, "winograd",
      {2, 128, 70, 1, sliding(16, 3, 1, 1), sliding(12, 3, 1, 1), Layout::kChannelsLast});
  compare_convolution(
      harness, "winograd",
      {2, 64, 7, 1, sliding(18, 3, 1, 1), sliding(18, 3, 1, 1), Layout::kChannelsLast});
}

TEST(Kernels, WinogradWithOtherTaps) {
  Harness harness;
  harness.avoid({"direct"});
  for (const auto& [rows, columns] :
       {std::pair(5, 5), {5, 3}, {1, 3}, {3, 1}, {1, 5}, {7, 1}, {3, 7}, {2, 2}, {4, 3}, {2, 6}}) {
    compare_convolution(harness, "winograd",
                        {3, 9, 11, 1, sliding(23, rows, 1, rows / 2),
                         sliding(30, columns, 1, columns / 2), Layout::kChannelsLast});
  }
  compare_convolution(
      harness, "winograd",
      {2, 16, 18, 2, sliding(21, 5, 1, 1, 2), sliding(17, 5, 1, 5), Layout::kChannelsLast});
}

TEST(Kernels, StridedWinograd) {
  Harness harness;
  harness.avoid({"direct"});
  Rng rng(Random(8));
  for (int trial = 0; trial < 40; ++trial) {
    const auto window = [&] {
      const auto [kernel, stride] = rng.choose<std::pair<Index, Index>>(
          {{4, 2}, {4, 2}, {5, 2}, {6, 2}, {7, 2}, {6, 3}, {11, 4}, {3, 1}});
      return sliding(kernel + stride * rng.pick(0, 9) + rng.pick(0, 3), kernel, stride,
                     rng.choose<Index>({0, 1, kernel / 2, kernel}));
    };
    const auto groups = rng.choose<Index>({1, 1, 2});
    compare_convolution(
        harness, "winograd",
        {3, groups * rng.choose<Index>({1, 3, 8, 18}), groups * rng.choose<Index>({7, 16, 35}),
         groups, window(), window(), Layout::kChannelsLast});
  }
  // Several strips to a row; and a filter that is larger than the images.
  compare_convolution(
      harness, "winograd",
      {2, 3, 48, 1, sliding(31, 11, 4, 0), sliding(331, 11, 4, 0), Layout::kChannelsLast});
  compare_convolution(
      harness, "winograd",
      {2, 70, 150, 2, sliding(22, 4, 2, 1), sliding(34, 4, 2, 1), Layout::kChannelsLast});
  // A strided axis with one tap to a phase; and one beside a dilated axis.
  compare_convolution(
      harness, "winograd",
      {2, 9, 17, 1, sliding(15, 2, 2, 0), sliding(26, 7, 1, 3), Layout::kChannelsLast});
  compare_convolution(
      harness, "winograd",
      {2, 9, 17, 1, sliding(21, 3, 1, 2, 2), sliding(26, 4, 2, 1), Layout::kChannelsLast});
}

TEST(Kernels, WinogradIsChosenWhereItPays) {
  const auto pays = [](Index images, Index inputs, Index outputs, const ops::Window& w) {
    const ops::ConvolutionGeometry g{images, inputs, outputs, 1, w, w, Layout::kChannelsLast};
    const auto tiling = cpu::winograd::Tiling::choose(g, cpu::winograd::Pass::kForward);
    return tiling && tiling->beats_direct(g, cpu::winograd::Pass::kForward);
  };
  EXPECT_TRUE(pays(1, 64, 64, sliding(56, 3, 1, 1)));
  EXPECT_TRUE(pays(1, 64, 128, sliding(48, 4, 2, 1)));
  EXPECT_TRUE(pays(1, 3, 96, sliding(227, 11, 4, 0)));
  EXPECT_FALSE(pays(8, 3, 64, sliding(224, 3, 1, 1)));    // too narrow
  EXPECT_FALSE(pays(1, 512, 512, sliding(7, 3, 1, 1)));   // too few tiles
  EXPECT_FALSE(pays(8, 128, 128, sliding(56, 3, 2, 1)));  // too few taps to a phase
}

TEST(Kernels, LargeFilters) {
  Harness harness;
  harness.avoid({"depthwise", "direct"});
  Rng rng(Random(6));
  for (int trial = 0; trial < 8; ++trial) {
    const auto window = [&] {
      const auto kernel = rng.choose<Index>({7, 7, 8, 11});
      const auto pad = rng.choose<Index>({0, kernel / 2, kernel});
      return sliding(kernel + rng.pick(10, 16), kernel, 1, pad);
    };
    const auto groups = rng.choose<Index>({1, 1, 2});
    compare_convolution(harness, "winograd",
                        {3, groups * rng.choose<Index>({8, 9}), groups * rng.choose<Index>({8, 17}),
                         groups, window(), window(), Layout::kChannelsLast});
  }
  // Several strips to a line; and many images to a band.
  compare_convolution(
      harness, "winograd",
      {1, 8, 8, 1, sliding(24, 7, 1, 3), sliding(131, 7, 1, 3), Layout::kChannelsLast});
  compare_convolution(
      harness, "winograd",
      {40, 8, 8, 1, sliding(4, 7, 1, 3), sliding(7, 7, 1, 3), Layout::kChannelsLast});
}

TEST(Kernels, DirectConvolution) {
  Harness harness;
  harness.avoid({"winograd", "depthwise"});
  Rng rng(Random(2));
  for (int trial = 0; trial < 120; ++trial) {
    const auto groups = rng.choose<Index>({1, 1, 2, 4});
    compare_convolution(harness, "direct",
                        {rng.pick(1, 3), groups * rng.choose<Index>({1, 3, 8, 17}),
                         groups * rng.choose<Index>({2, 7, 8, 16, 35}), groups, random_window(rng),
                         random_window(rng), Layout::kChannelsLast});
  }
  // Several bands, and several panels and stretches of depth.
  compare_convolution(
      harness, "direct",
      {2, 3, 32, 1, sliding(67, 5, 2, 2), sliding(45, 5, 2, 2), Layout::kChannelsLast});
  compare_convolution(
      harness, "direct",
      {1, 24, 150, 1, sliding(9, 4, 1, 1), sliding(7, 4, 1, 1), Layout::kChannelsLast});
}

TEST(Kernels, WindowsThatLieMostlyInThePadding) {
  Harness harness;
  const auto compare = [&](Index images, Index inputs, Index outputs, const ops::Window& rows,
                           const ops::Window& columns) {
    compare_convolution(harness, "direct",
                        {images, inputs, outputs, 1, rows, columns, Layout::kChannelsLast});
  };
  compare(2, 19, 37, sliding(13, 3, 1, 9, 9), sliding(17, 3, 1, 9, 9));  // several blocks of pixels
  compare(3, 64, 16, sliding(4, 3, 1, 12, 12), sliding(5, 3, 1, 3, 3));  // taps that never count
  compare(1, 200, 70, sliding(2, 5, 1, 2), sliding(3, 1, 1, 0));
}

TEST(Kernels, PointwiseConvolution) {
  Harness harness;
  const auto compare = [&](Index images, Index inputs, Index outputs, Index side, Index stride,
                           Index groups = 1) {
    compare_convolution(harness, "direct",
                        {images, inputs, outputs, groups, sliding(side, 1, stride, 0),
                         sliding(side + 2, 1, stride, 0), Layout::kChannelsLast});
  };
  compare(2, 5, 21, 37, 1);    // many bands
  compare(1, 576, 130, 2, 1);  // few pixels, and several blocks of depth
  compare(1, 64, 150, 13, 1);  // a pitch that conflicts in the cache
  compare(9, 64, 70, 5, 2);    // several images to a band
  compare(1, 24, 40, 31, 3);
  compare(2, 128, 192, 3, 1, 4);
}

// Zeroes three quarters of an array, at random.
float* sparse(Device& device, SeededArrays& a, Index count) {
  float* values = a.make(count);
  device.run(ops::Dropout{{count, 1, 1}, values, 0.75F, Random(1), values});
  return values;
}

TEST(Kernels, ZeroSkipping) {
  Harness harness;
  harness.avoid({"winograd"});
  for (const ops::ConvolutionGeometry& g :
       {ops::ConvolutionGeometry{1, 203, 139, 1, sliding(13, 1, 1, 0), sliding(35, 1, 1, 0),
                                 Layout::kChannelsLast},
        {2, 130, 300, 1, sliding(5, 3, 2, 1), sliding(4, 3, 2, 1), Layout::kChannelsLast},
        {2, 70, 139, 1, sliding(7, 3, 1, 5, 5), sliding(6, 3, 1, 5, 5), Layout::kChannelsLast},
        {1, 64, 128, 1, sliding(1, 1, 1, 0), sliding(1, 1, 1, 0), Layout::kChannelsLast}}) {
    harness.compare([&](Device& device, SeededArrays& a) {
      const float* weights = a.make(g.weights().count());
      const ops::Convolve convolve{g, sparse(device, a, g.x().count()), weights, a.make(g.outputs),
                                   a.make(g.y().count())};
      harness.run({"direct"},
                  ops::Fused<ops::Convolve>{
                      .convolve = convolve,
                      .tail = {.affine = ops::ChannelAffine{.view = g.y().around_channels(),
                                                            .x = convolve.y,
                                                            .y = convolve.y,
                                                            .activation = {0},
                                                            .residual = a.make(g.y().count())}}});
      harness.run({"direct"}, ops::ConvolveTransposed{g, sparse(device, a, g.y().count()), weights,
                                                      nullptr, a.make(g.x().count())});
    });
  }
}

// An infinite weight shows whether its zero was multiplied.
TEST(Kernels, ZerosAreSkippedUnlessAvoidedOrAlone) {
  if (cpu::ZeroSkipping::width() == 0) GTEST_SKIP() << "skipped: the vectors are too narrow";
  constexpr Index kChannels = 128;
  const auto first_result = [](const std::vector<float>& first_inputs, bool avoided) {
    const std::unique_ptr<Device> device = cpu::make_device(1);
    if (avoided) device->avoid_kernels("zero_skipping");
    const OwnedTensor x(*device, {kChannels});
    const OwnedTensor weights(*device, {kChannels, kChannels});
    const OwnedTensor y(*device, {kChannels});
    std::ranges::copy(first_inputs, x.data());
    std::fill_n(weights.data(), kChannels, 1.0F);
    weights.data()[kChannels - 1] = INFINITY;
    device->run(ops::Convolve{{1, kChannels, kChannels, 1, sliding(1, 1, 1, 0), sliding(1, 1, 1, 0),
                               Layout::kChannelsLast},
                              x.data(),
                              weights.data(),
                              nullptr,
                              y.data()});
    return y.data()[0];
  };
  EXPECT_EQ(first_result({1, 2, 0, 3, 4}, false), 10);
  EXPECT_TRUE(std::isnan(first_result({1, 2, 0, 3, NAN}, false)));
  EXPECT_TRUE(std::isnan(first_result({1, 2, 0, 3, 4}, true)));
  EXPECT_TRUE(std::isnan(first_result({}, false)));
}

TEST(Kernels, NarrowGroups) {
  Rng rng(Random(7));
  for (const Index width : {2, 4, 8}) {
    Harness harness;
    harness.needs_lanes(2 * width);
    for (int trial = 0; trial < 10; ++trial) {
      const auto groups = rng.choose<Index>({2, 3, 9});
      compare_convolution(harness, "depthwise",
                          {rng.pick(1, 3), groups * width, groups * width, groups,
                           random_window(rng), random_window(rng), Layout::kChannelsLast});
    }
  }
}

TEST(Kernels, Depthwise) {
  Harness harness;
  Rng rng(Random(3));
  for (int trial = 0; trial < 60; ++trial) {
    const auto channels = rng.choose<Index>({1, 7, 11, 32, 64, 115});
    compare_convolution(harness, "depthwise",
                        {rng.pick(1, 3), channels, channels, channels, random_window(rng),
                         random_window(rng), Layout::kChannelsLast, trial % 2 == 0});
  }
  for (const Index stride : {1, 2}) {  // long runs, and many tasks
    compare_convolution(harness, "depthwise",
                        {2, 20, 20, 20, sliding(19, 3, stride, 1), sliding(77, 3, stride, 1),
                         Layout::kChannelsLast});
  }
}

TEST(Kernels, DepthwiseStencils) {
  Harness harness;
  Rng rng(Random(9));
  for (const Index taps : {3, 5}) {
    for (const Index stride : {1, 2}) {
      for (Index columns = 1; columns < 18; ++columns) {  // every size of block, at both edges
        const auto channels = rng.choose<Index>({3, 16, 21});
        const Index pad = columns >= taps && columns % 3 == 0 ? taps / 2 - 1 : taps / 2;
        compare_convolution(harness, "depthwise",
                            {rng.pick(1, 2), channels, channels, channels, random_window(rng),
                             sliding(columns, taps, stride, pad), Layout::kChannelsLast});
      }
    }
  }
  compare_convolution(
      harness, "depthwise",  // enough pixels for their sums to move to doubles
      {3, 9, 9, 9, sliding(70, 3, 1, 1), sliding(75, 3, 1, 1), Layout::kChannelsLast});
}

TEST(Kernels, WideGroupsAndNchw) {
  Harness harness;
  harness.avoid({"winograd", "depthwise", "copy"});
  Rng rng(Random(4));
  for (int trial = 0; trial < 30; ++trial) {
    const bool nchw = trial % 2 == 0;
    const auto groups = rng.choose<Index>({1, 1, 2});
    const std::vector<Index> widths =
        nchw ? std::vector<Index>{1, 3, 16} : std::vector<Index>{32, 35};
    const ops::ConvolutionGeometry g{rng.pick(1, 2),
                                     groups * rng.choose<Index>(widths),
                                     groups * rng.choose<Index>(widths),
                                     groups,
                                     random_window(rng),
                                     random_window(rng),
                                     nchw ? Layout::kNchw : Layout::kChannelsLast};
    compare_convolution(harness, "direct", g);
  }
}

}  // namespace
}  // namespace caffe::testing
