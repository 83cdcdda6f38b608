// Checks the other tuned kernels against the reference ones, on awkward sizes.
#include <gtest/gtest-spi.h>

#include <span>

#include "backend/harness.hpp"
#include "core/rng.hpp"
#include "ops/box.hpp"

namespace caffe::testing {
namespace {

TEST(Kernels, MatrixProduct) {
  Harness harness;
  using Sizes = std::array<Index, 3>;
  for (const Sizes sizes :
       {Sizes{5, 19, 33}, {1, 301, 67}, {3, 2, 1}, {70, 75, 290}, {401, 9, 5}, {7, 1100, 70}}) {
    SCOPED_TRACE(join(sizes, " x "));
    harness.compare([&](Device& /*device*/, SeededArrays& a) {
      const auto [rows, columns, depth] = sizes;
      for (int options = 0; options < 8; ++options) {
        harness.run({"gemm", "cublas"},
                    ops::MatrixProduct{rows,
                                       columns,
                                       depth,
                                       {a.make(rows * depth), (options & 1) != 0},
                                       {a.make(depth * columns), (options & 2) != 0},
                                       a.make(rows * columns),
                                       (options & 4) != 0});
      }
    });
  }
}

TEST(Kernels, ElementwiseOperations) {
  Harness harness;
  const Family family{"elementwise"};
  for (const Index count : {1, 37, 20011}) {
    harness.compare([&](Device& device, SeededArrays& a) {
      const float* x = a.make(count);
      const float* z = a.make(count);
      const auto y = [&] { return a.make(count); };
      harness.run(family, ops::Relu{{}, count, x, 0.1F, y()});
      harness.run(family, ops::ReluBackward{{}, count, x, z, 0, y()});
      harness.run(family, ops::WeightedSum{{}, count, 0.5F, x, -2, z, y()});
      harness.run(family, ops::WeightedSum{.count = count, .a = x, .y = y()});
      harness.run(family, ops::Multiply{{}, count, x, z, y()});
      harness.run(family, ops::FinishGradient{1, count, 0, x, {z, x, 0.2F}, y()});
      harness.run(family, ops::FinishGradient{5,
                                              count,
                                              count + 3,
                                              a.make(5 * count + 12),
                                              {.sign = a.make(5 * count)},
                                              a.make(5 * count)});
      harness.run(family, ops::TanhBackward{{}, count, x, z, y()});
      using ops::Curve;
      using Kind = ops::Function::Kind;
      for (const float scale : {1.0F, 200.0F}) {
        float* scaled = y();
        device.run(ops::WeightedSum{.count = count, .alpha = scale, .a = x, .y = scaled});
        harness.run(family, ops::Tanh{{}, count, scaled, y()});
        for (const auto& [kind, first] : {std::pair(Kind::kAbs, 0.7F),
                                          {Kind::kClip, -0.3F},
                                          {Kind::kElu, 0.7F},
                                          {Kind::kPower, 2.0F},
                                          {Kind::kSigmoid, 0.7F},
                                          {Kind::kSwish, 0.7F}}) {
          const ops::Function f{kind, first, 0.6F};
          harness.run(family, ops::ApplyFunction{{}, count, f, scaled, a.make(count, 1e-6)});
          harness.run(family, ops::FunctionBackward{{}, count, f, scaled, z, a.make(count, 1e-6)});
        }
        for (const ops::Function& f :
             {ops::Function{Kind::kErf}, ops::Function::of(Curve::kSwish),
              ops::Function::of(Curve::kHardSwish), ops::Function::of(Curve::kGelu),
              ops::Function::of(Curve::kTanhGelu), ops::Function::of(Curve::kMish)}) {
          // Far below zero, a gate is the small difference of numbers near 1.
          harness.run(family, ops::ApplyFunction{{}, count, f, scaled, a.make(count, 0.1)});
          harness.run(family, ops::FunctionBackward{{}, count, f, scaled, z, a.make(count, 0.1)});
        }
      }
      for (const AxisView order : {AxisView{count, 1, 1}, {2, count, 3}})
        harness.run(family, ops::Dropout{order, a.make(order.count()), 0.4F, Random(3),
                                         a.make(order.count())});
      float* variance = y();
      device.run(ops::Multiply{{}, count, x, x, variance});
      harness.run(family, ops::NormalizingFactors{
                              {}, count, x, variance, variance, z, 0.01F, y(), y(), y()});
    });
  }
}

// The comparison above is relative to an array's largest value, which would hide small ones.
TEST(Kernels, ExponentialsArePreciseAtEveryMagnitude) {
  using Kind = ops::Function::Kind;
  Array x{{}, {0, INFINITY, -INFINITY, 1e30F, -1e30F, NAN}};
  for (int step = -3000; step < 440; ++step) {
    for (const float sign : {1.0F, -1.0F})
      x.values.push_back(sign * std::exp(static_cast<float>(step) / 100));
  }
  const Index count = std::ssize(x.values);
  const std::unique_ptr<Device> device = cpu::make_device(1);
  const OwnedTensor in(*device, {count});
  const OwnedTensor out(*device, {count});
  write(*device, x.values, in);
  const auto expect = [&](const auto& exact) {
    for (Index i = 0; i < count; ++i) {
      const auto wanted = static_cast<float>(exact(double{x.values[i]}));
      ASSERT_THAT(out.data()[i], ::testing::NanSensitiveFloatNear(
                                     wanted, std::isfinite(wanted) ? 1e-6F * std::abs(wanted) : 0))
          << x.values[i];
    }
  };
  device->run(ops::Tanh{{}, count, in.data(), out.data()});
  expect([](double u) { return std::tanh(u); });
  device->run(ops::ApplyFunction{{}, count, {Kind::kSigmoid}, in.data(), out.data()});
  expect([](double u) { return 1 / (1 + std::exp(-u)); });
  device->run(ops::ApplyFunction{{}, count, {Kind::kElu}, in.data(), out.data()});
  expect([](double u) { return u > 0 ? u : std::expm1(u); });
  device->run(ops::ApplyFunction{{}, count, {Kind::kErf}, in.data(), out.data()});
  expect([](double u) { return std::erf(u); });
}

TEST(Kernels, LocalResponse) {
  Harness harness;
  for (const Index channels : {1, 5, 32, 43}) {
    for (const bool across : {true, false}) {
      harness.compare([&](Device& /*device*/, SeededArrays& a) {
        const ImageView view{2, channels, 29, 17, Layout::kChannelsLast};
        const auto tensor = [&] { return a.make(view.count()); };
        for (const auto& [side, beta] : {std::pair(5, 0.75F), {3, 0.6F}}) {
          // A GPU's kernels do not store the bases.
          float* bases = test_options(1).gpu ? a.make_unchecked(view.count()) : tensor();
          ops::LocalResponse op{{view, side, across}, 1.5F, 0.3F, beta, tensor(), bases, tensor()};
          harness.run({"lrn"}, op);
          harness.run({"lrn"}, ops::LocalResponseBackward{op, tensor(), tensor()});
          op.base = nullptr;
          op.y = tensor();
          harness.run({"lrn"}, op);
        }
      });
    }
  }
}

TEST(Kernels, Interpolation) {
  Harness harness;
  Rng rng(Random(8));
  for (int trial = 0; trial < 30; ++trial) {
    const auto channels = rng.choose<Index>({1, 5, 16, 37});
    const auto stretch = [&] {
      return ops::Stretch{rng.pick(0, 2), rng.pick(1, 9), rng.pick(1, 20)};
    };
    const ops::Stretch rows = stretch();
    const ops::Stretch columns = stretch();
    const ImageView x{2, channels, rows.first + rows.length + 1, columns.first + columns.length,
                      Layout::kChannelsLast};
    const ImageView y{2, channels, rows.outputs, columns.outputs, Layout::kChannelsLast};
    harness.compare([&](Device& /*device*/, SeededArrays& a) {
      harness.run({"interpolation"}, ops::Interpolate{rows, columns, false, x, y, a.make(x.count()),
                                                      a.make(y.count())});
      harness.run({"interpolation"}, ops::Interpolate{rows, columns, true, y, x, a.make(y.count()),
                                                      a.make(x.count())});
    });
  }
}

TEST(Kernels, ChannelOperations) {
  Harness harness;
  for (const ChannelView view : {ChannelView{1, 1, 1},
                                 {50, 3, 1},
                                 {4999, 7, 1},
                                 {700, 64, 1},
                                 {33, 130, 1},
                                 {3, 5, 9},
                                 {2, 7, 49},
                                 {1, 2, 20011},
                                 {{1, 5, 1}, 3},
                                 {{49, 21, 1}, 4},
                                 {{1300, 16, 1}, 2},
                                 {{2, 3, 35}, 2}}) {
    SCOPED_TRACE(concat(view.samples, " x ", view.each.outer, " x ", view.each.size, " x ",
                        view.each.inner));
    harness.compare([&](Device& /*device*/, SeededArrays& a) {
      const auto channels = [&] { return a.make(view.channels()); };
      const float* x = a.make(view.count());
      const float* dy = a.make(view.count());
      const ops::Affine affine{.center = channels(), .scale = channels(), .shift = channels()};
      harness.run({"channel"}, ops::ChannelAffine{.view = view,
                                                  .x = x,
                                                  .affine = affine,
                                                  .y = a.make(view.count()),
                                                  .activation = {0.1F},
                                                  .residual = dy,
                                                  .sum_slope = 0.2F});
      const ops::Activation clip{.clips = true, .low = -0.2F, .high = 0.4F};
      harness.run({"channel"}, ops::ChannelAffine{view, x, affine, a.make(view.count()), clip});
      harness.run({"channel"},
                  ops::ChannelAffine{view, x, {}, a.make(view.count()), {}, channels()});
      harness.run({"channel"}, ops::LeakByChannel{view, x, dy, channels(), a.make(view.count())});
      harness.run({"channel"}, ops::SlopeGradient{{}, view, x, dy, channels()});
      harness.run(
          {"channel"},
          ops::ChannelAffine{
              .view = view, .x = x, .affine = {.shift = affine.shift}, .y = a.make(view.count())});
      harness.run({"channel"},
                  ops::ChannelSum{.view = view, .a = x, .b = nullptr, .sums = channels()});
      harness.run({"channel"}, ops::ChannelSum{.view = view, .a = x, .b = dy, .sums = channels()});
      float* means = a.make(view.channels(), 0.5);  // they are near 0, and their terms are not
      harness.run({"channel"},
                  ops::ChannelMoments{.view = view, .x = x, .mean = means, .variance = channels()});
      const ops::NormalizedGradient gradient{
          .x = x,
          .dy = dy,
          .affine = affine,
          .activation = view.channels() % 2 == 0 ? clip : ops::Activation{0.1F},
          .inverse_deviation = channels()};
      harness.run(
          {"channel"},
          ops::NormalizedGradientSums{
              .view = view, .gradient = gradient, .dbeta = channels(), .dgamma = channels()});
      harness.run({"channel"}, ops::BatchNormBackward{.view = view,
                                                      .gradient = gradient,
                                                      .dbeta = channels(),
                                                      .dgamma = channels(),
                                                      .weight = 0.3F,
                                                      .dx = a.make(view.count()),
                                                      .tail = {dy, x, 0.1F}});
      ops::NormalizedGradient curved = gradient;
      curved.activation = {.curve = ops::Curve::kSwish};
      harness.run({"channel"}, ops::ChannelAffine{view, x, affine, a.make(view.count()),
                                                  curved.activation, nullptr, dy});
      harness.run({"channel"},
                  ops::NormalizedGradientSums{{}, view, curved, channels(), channels()});
      harness.run({"channel"}, ops::BatchNormBackward{view, curved, channels(), channels(), 0.3F,
                                                      a.make(view.count())});
    });
  }
}

TEST(Kernels, OperationsOnClasses) {
  Harness harness;
  for (const AxisView view :
       {AxisView{1, 1, 1}, {50, 3, 1}, {4999, 7, 1}, {700, 64, 1}, {33, 130, 1}}) {
    SCOPED_TRACE(concat(view.outer, " x ", view.size));
    harness.compare([&](Device& device, SeededArrays& a) {
      const auto channels = [&] { return a.make(view.size); };
      const float* x = a.make(view.count());
      float* ties = a.make(view.count());
      device.run(
          ops::FillLabels{.count = view.count(), .classes = 3, .random = Random(2), .y = ties});
      for (const float* scores : {x, static_cast<const float*>(ties)}) {
        harness.run(
            {view.outer > 1 ? "softmax" : ""},
            ops::TopK{view, scores, 1, {view.outer, 1, 1}, a.make(view.outer), a.make(view.outer)});
      }
      harness.run({"copy"},
                  ops::ConvertPixels<std::uint8_t>{view, reinterpret_cast<const std::uint8_t*>(x),
                                                   channels(), channels(), a.make(view.count())});
      harness.run({"softmax"}, ops::Softmax{.view = view, .x = x, .y = a.make(view.count())});
      float* labels = a.make(view.outer);  // some ignored, and some out of range
      device.run(ops::FillLabels{
          .count = view.outer, .classes = view.size + 1, .random = Random(1), .y = labels});
      for (const float* weights : {static_cast<float*>(nullptr), channels()}) {
        harness.run({"softmax"}, ops::SoftmaxLoss{.sum = {.terms = view.outer,
                                                          .errors = a.make(view.count()),
                                                          .loss = a.make(1),
                                                          .normalizer = a.make(1)},
                                                  .view = view,
                                                  .scores = x,
                                                  .labels = {labels, view.size, true, 2},
                                                  .class_weights = weights});
      }
      auto* sums = reinterpret_cast<ops::SumPair*>(a.make_unchecked(4 * view.size));
      float* scores = a.make(view.count());
      harness.run({"softmax"},
                  ops::DiceSums{.dice = {view, {labels, view.size, true, 2}, scores, sums}});
      device.run(ops::Cast<double, float>{2 * view.size, &sums->first, a.make(2 * view.size)});
      device.run(ops::FillLabels{
          .count = view.outer, .classes = view.size, .random = Random(1), .y = labels});
      for (const bool is_logistic : {false, true}) {
        harness.run({"softmax"}, ops::ConfidenceLosses{.rows = view.outer,
                                                       .classes = view.size,
                                                       .is_logistic = is_logistic,
                                                       .scores = x,
                                                       .examples = {labels, a.make(view.outer)}});
      }
      harness.run({"channel"}, ops::ScaleByRatio{.count = view.count(),
                                                 .x = x,
                                                 .numerator = a.make(1),
                                                 .denominator = a.make(1),
                                                 .y = a.make(view.count())});
    });
  }
}

// A grid of equal priors has many ties. On a GPU, a block must find what one thread does.
TEST(Kernels, MatchingAndMining) {
  Harness harness;
  for (const Index side : {1, 5, 27}) {
    harness.compare([&](Device& device, SeededArrays& a) {
      constexpr Index kImages = 2;
      constexpr Index kObjects = 9;
      const Index count = side * side;
      auto* priors = reinterpret_cast<Box*>(a.make(8 * count));
      float* sizes = a.make(2);
      device.run(ops::FillConstant{.count = 2, .value = 8, .y = sizes});
      const float step = 32 / static_cast<float>(side);
      device.run(ops::MakePriors{
          side, side, 1, sizes, 32, 32, step, step, 0.5F, false, {1, 1, 1, 1}, priors});
      auto* rows = reinterpret_cast<ObjectRow*>(a.make(kImages * kObjects * ObjectRow::kWidth));
      device.run(ops::FillObjects{kImages, kObjects, Random(1), rows});
      const auto keys = [&](Index each) {
        return reinterpret_cast<ops::Ranked*>(a.make_unchecked(2 * kImages * each));
      };
      const ops::Matching matching{
          .truth = {.rows = rows, .count = kImages * kObjects, .classes = 2},
          .all = {kImages, count, 2, 1},
          .priors = priors,
          .overlaps = a.make(kImages * count),
          .matches = reinterpret_cast<std::int32_t*>(a.make_unchecked(kImages * count)),
          .claims = keys(kObjects)};
      const ops::Examples examples{a.make(kImages * count), a.make(kImages * count)};
      harness.run({"detection"}, ops::MeasureOverlaps{.matching = matching});
      device.run(ops::MatchObjects{.matching = matching, .threshold = 0.5F});
      device.run(ops::LabelPriors{.matching = matching, .labels = examples.labels});
      device.run(ops::MineExamples{.matching = matching,
                                   .examples = examples,
                                   .negatives_per_positive = 1.5F,
                                   .max_overlap = 0.4F,
                                   .keys = keys(count)});
    });
  }
}

TEST(Kernels, LabelCheck) {
  Harness harness;
  for (const Index count : {1, 37, 70001}) {
    harness.compare([&](Device& device, SeededArrays& a) {
      float* labels = a.make(count);
      device.run(ops::FillLabels{.count = count, .classes = 4, .random = Random(1), .y = labels});
      const OwnedTensor memory(device, {sizeof(Fault)});
      const auto raises = [&](const Family& family, const ops::Labels& allowed) {
        harness.run(
            family,
            ops::CheckLabels{{}, allowed, count, 1, {static_cast<Fault*>(memory.address), 0, 0}});
        Fault fault;
        device.download(memory.address, &fault, sizeof(fault));
        return fault.raised();
      };
      EXPECT_FALSE(raises({"softmax"}, {labels, 3, true, 3}));
      EXPECT_TRUE(raises({}, {labels, 0}));  // the reference kernel finds which label it is
    });
  }
}

TEST(Kernels, Pooling) {
  Harness harness;
  Rng rng(Random(5));
  for (int trial = 0; trial < 40; ++trial) {
    const auto window = [&] {
      const Index kernel = rng.pick(1, 4);
      const Index size = kernel + rng.pick(0, 9);
      const Index stride = rng.pick(1, 3);
      ops::Window w = sliding(size, kernel, stride, rng.pick(0, static_cast<int>(kernel) - 1));
      w.output += rng.pick(0, 1);  // as when the size is rounded up
      return w;
    };
    const ops::PoolingGeometry g{2, rng.choose<Index>({1, 5, 16, 37, 115}), window(), window(),
                                 Layout::kChannelsLast};
    harness.compare([&](Device& device, SeededArrays& a) {
      const float* x = a.make(g.x().count());
      const float* dy = a.make(g.y().count());
      const OwnedTensor winners(device, {g.y().count()}, Element::kInt32);
      auto* winner = winners.data<std::int32_t>();
      harness.run(
          {"pooling"},
          ops::MaxPool{.geometry = g, .x = x, .y = a.make(g.y().count()), .winner = winner});
      harness.run({"pooling"}, ops::MaxPool{.geometry = g, .x = x, .y = a.make(g.y().count())});
      const ops::GradientTail tail =
          trial % 2 == 0 ? ops::GradientTail() : ops::GradientTail{a.make(g.x().count()), x, 0};
      device.run(ops::PoolingMask{
          .count = g.y().count(), .winner = winner, .mask = a.make(g.y().count())});
      harness.run({"pooling"}, ops::MaxPoolBackward{.geometry = g,
                                                    .dy = dy,
                                                    .winner = winner,
                                                    .dx = a.make(g.x().count()),
                                                    .tail = tail});
      harness.run({"pooling"}, ops::AveragePool{.geometry = g, .x = x, .y = a.make(g.y().count())});
      harness.run({"pooling"},
                  ops::AveragePoolBackward{
                      .geometry = g, .dy = dy, .dx = a.make(g.x().count()), .tail = tail});
    });
  }
}

TEST(Kernels, PoolingOverRegions) {
  Harness harness;
  const std::vector<float> regions{1, 0, 0, 6, 4, 0, 2, 1, 3, 9, 1, -4, -3, 1, 1, 0, 20, 2, 30, 3};
  for (const Index channels : {1, 16, 37, 150}) {
    harness.compare([&](Device& device, SeededArrays& a) {
      const ImageView y{4, channels, 2, 3, Layout::kChannelsLast};
      const OwnedTensor rows(device, {std::ssize(regions)});
      write(device, regions, rows);
      const OwnedTensor table(device, {4, 11}, Element::kInt32);
      const OwnedTensor winners(device, {y.count()}, Element::kInt32);
      auto* winner = winners.data<std::int32_t>();
      ops::RegionBins bins{{2, channels, 5, 7, y.layout}, y, table.data<std::int32_t>()};
      device.run(ops::LocateBins{
          .bins = bins, .regions = reinterpret_cast<ops::RegionRow*>(rows.data()), .scale = 1});
      const auto like_x = [&] { return a.make(bins.x.count()); };
      const auto like_y = [&] { return a.make(y.count()); };
      harness.run({"pooling"}, ops::MaxOfBins{bins, like_x(), like_y(), nullptr});
      harness.run({"pooling"}, ops::MaxOfBins{bins, like_x(), like_y(), winner});
      harness.run({"pooling"}, ops::MaxOfBinsBackward{bins, like_y(), winner, like_x()});
      bins.x.channels *= y.rows * y.columns;
      harness.run({"pooling"}, ops::MeanOfBins{bins, like_x(), like_y()});
      harness.run({"pooling"}, ops::MeanOfBinsBackward{bins, like_y(), like_x()});
    });
  }
}

TEST(Kernels, Unpooling) {
  Harness harness;
  for (const Index channels : {1, 5, 37}) {
    harness.compare([&](Device& device, SeededArrays& a) {
      const ImageView pooled{2, channels, 3, 4, Layout::kChannelsLast};
      const ImageView whole{2, channels, 5, 7, Layout::kChannelsLast};
      float* cells = a.make(pooled.count());
      device.run(ops::FillLabels{.count = pooled.count(),
                                 .classes = 38,
                                 .random = Random(1),
                                 .y = cells});  // some repeat, some name no cell
      const ops::Mask mask{pooled, whole, cells};
      harness.run(
          {"unpooling"},
          ops::Unpool{.mask = mask, .x = a.make(pooled.count()), .y = a.make(whole.count())});
      harness.run({"unpooling"},
                  ops::UnpoolBackward{
                      .mask = mask, .dy = a.make(whole.count()), .dx = a.make(pooled.count())});
    });
  }
}

TEST(Kernels, Lstm) {
  Harness harness;
  for (const std::pair<Index, Index> sizes : {std::pair(1, 1), {7, 21}, {2, 90}, {5, 150}}) {
    const Index streams = sizes.first;
    const Index units = sizes.second;
    SCOPED_TRACE(concat(streams, " x ", units));
    harness.compare([&](Device& device, SeededArrays& a) {
      const Index state = streams * units;
      float* weights = a.make(4 * units * units);
      device.run(
          ops::WeightedSum{.count = 4 * units * units, .alpha = 0.1F, .a = weights, .y = weights});
      const ops::Recurrence r{.steps = 3,
                              .streams = streams,
                              .units = units,
                              .gated = true,
                              .continues = a.make(3 * streams),
                              .weights = weights,
                              .gates = a.make(12 * state),
                              .hidden = a.make(4 * state),
                              .cells = a.make(4 * state)};
      harness.run({"lstm"}, ops::Recur{.r = r,
                                       .offsets = a.make(4 * state),
                                       .offset_stride = 4 * units,
                                       .y = a.make(3 * state)});
      harness.run(
          {"lstm"},
          ops::RecurBackward{
              .r = r, .dy = a.make(3 * state), .dhidden = a.make(state), .dcell = a.make(state)});
    });
  }
}

TEST(Kernels, CopiesBetweenLayouts) {
  Harness harness;
  harness.compare([&](Device& /*device*/, SeededArrays& a) {
    const Shape whole{3, 9, 70, 61};
    for (const Layout from_layout : {Layout::kNchw, Layout::kChannelsLast}) {
      for (const Layout to_layout : {Layout::kNchw, Layout::kChannelsLast}) {
        for (const Shape& box :
             {whole, Shape{2, 5, 70, 61}, Shape{3, 9, 6, 7}, Shape{1, 1, 1, 1}}) {
          const Tensor from{{whole, from_layout}, a.make(whole.count())};
          const Tensor to{{box, to_layout}, a.make(box.count())};
          harness.run({"copy"}, ops::copy_box(box, {from}, {to}));
        }
      }
    }
  });
}

TEST(Kernels, FakeQuantization) {
  Harness harness;
  for (const Index count : {1, 37, 70001}) {
    harness.compare([&](Device& device, SeededArrays& a) {
      const float* x = a.make(count);
      const OwnedTensor before(device, {ops::ObserveRange::kStateSize});
      const OwnedTensor memory(device, {sizeof(ops::QuantParams)});
      auto* qparams = static_cast<ops::QuantParams*>(memory.address);
      for (const bool offset : {false, true}) {
        const ops::RangeTracking clipping{.expansion = 0.7F};
        device.run(ops::ObserveRange{.count = count,
                                     .x = x,
                                     .scheme = {4, offset, true},
                                     .tracking = clipping,
                                     .before = before.data(),
                                     .after = a.make(3),
                                     .factors = {},
                                     .qparams = qparams});
        harness.run({"snap"},
                    ops::FakeQuantize{
                        .view = {1, 1, count}, .channels = qparams, .x = x, .y = a.make(count)});
      }
    });
  }
}

TEST(Kernels, Update) {
  Harness harness;
  using Rule = ops::UpdateRule;
  for (int type = 0; type <= static_cast<int>(Rule::Type::kAdamW); ++type) {
    harness.compare([&](Device& device, SeededArrays& a) {
      std::vector<ops::ParameterChunk> chunks;
      for (const Index count : {Index{1}, Index{37}, ops::ParameterChunk::kLongest}) {
        chunks.push_back(
            {count, 2, 0.5F, a.make(count), a.make(count), a.make(count), a.make(count)});
        for (float* history : {chunks.back().history, chunks.back().second_history})
          device.run(ops::Multiply{.count = count, .a = history, .b = history, .y = history});
      }
      const std::size_t bytes = std::span(chunks).size_bytes();
      const Buffer memory = device.allocate(bytes);
      device.upload(chunks.data(), memory.get(), bytes);
      const ops::ChunkTable table{static_cast<ops::ParameterChunk*>(memory.get()), 3};
      const OwnedTensor norm(device, {}, Element::kFloat64);
      const OwnedTensor no_fault(device, {sizeof(Fault)});
      const Rule rule{static_cast<Rule::Type>(type), 0.9F, 0.99F, 1e-3F, type % 2 == 0, 10, 0.5F};
      device.run(ops::SquaredGradientNorm{table.cells(), table, norm.data<double>()});
      harness.run({"update"}, ops::UpdateWeights{.parameters = table,
                                                 .rule = rule,
                                                 .base_rate = 0.1F,
                                                 .base_decay = 0.01F,
                                                 .squared_norm = norm.data<double>(),
                                                 .fault = static_cast<Fault*>(no_fault.address),
                                                 .decoupled_decay = 0.02F});
      harness.run({"update"},
                  ops::AverageWeights{table, 0.25F, static_cast<Fault*>(no_fault.address)});
    });
  }
}

TEST(Kernels, SoftmaxOfLongRowsAndAcrossPlanes) {
  Harness harness;
  for (const AxisView view : {AxisView{70, 197, 1}, {1, 128, 1}, {3, 16, 1029}, {300, 2, 3}}) {
    harness.compare([&](Device& /*device*/, SeededArrays& a) {
      float* x = a.make(view.count());
      harness.run({"softmax", view.inner == 1 ? "softmax" : ""}, ops::Softmax{view, x, x});
    });
  }
}

TEST(Kernels, TheHarnessNoticesAKernelThatDeclines) {
  const auto best_class = [](const AxisView& view) {
    Harness harness;
    harness.compare([&](Device& /*device*/, SeededArrays& a) {
      harness.run({"softmax", "none"}, ops::TopK{view,
                                                 a.make(view.count()),
                                                 1,
                                                 {view.outer, 1, view.inner},
                                                 a.make(view.positions()),
                                                 nullptr});
    });
  };
  ::testing::TestPartResultArray failures;
  {
    const ::testing::ScopedFakeTestPartResultReporter reporter(&failures);
    best_class({2, 3, 4});  // the tuned kernel takes only classes that are innermost
  }
  ASSERT_GT(failures.size(), 0);
  EXPECT_THAT(failures.GetTestPartResult(0).message(), HasSubstr("ran in 0 of 1 cases"));
}

TEST(Kernels, MomentsSurviveALargeMean) {
  const std::unique_ptr<Device> device = cpu::make_device(2);
  const AxisView view{100000, 2, 1};
  Array x = random_array({view.count()}, 1);
  for (float& value : x.values) value += 10000;
  const OwnedTensor values(*device, x.shape);
  const OwnedTensor moments(*device, {4});
  write(*device, x.values, values);
  device->run(ops::ChannelMoments{
      .view = view, .x = values.data(), .mean = moments.data(), .variance = moments.data() + 2});
  EXPECT_NEAR(moments.data()[0], 10000, 0.01);
  EXPECT_NEAR(moments.data()[2], 1.0 / 3, 0.005);
}

}  // namespace
}  // namespace caffe::testing
