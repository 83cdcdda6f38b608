// Checks every tuned kernel against the reference one, on awkward sizes: on each vector width of
// the CPU, or on the GPU.
#include <gtest/gtest-spi.h>
#include <hwy/targets.h>

#include <deque>
#include <set>
#include <span>

#include "backend/cpu/cpu_device.hpp"
#include "backend/cpu/winograd/tiling.hpp"
#include "core/rng.hpp"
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

  /// `min_scale` is as for `close`.
  float* make(Index count, double min_scale = 0) {
    min_scales_.push_back(min_scale);
    const OwnedTensor& tensor = tensors_.emplace_back(device_, Shape{count + kTail});
    write(device_, random_array(tensor.shape, tensors_.size()).values, tensor);
    return tensor.data();
  }

  /// Each array and then its tail, apart so that the tail does not set the array's scale.
  std::vector<Array> contents() const {
    std::vector<Array> arrays;
    for (const Tensor& tensor : tensors_) {
      const std::vector<float> values = read(device_, tensor).values;
      arrays.push_back({{tensor.count() - kTail}, {values.begin(), values.end() - kTail}});
      arrays.push_back({{kTail}, {values.end() - kTail, values.end()}});
    }
    return arrays;
  }

  /// Tails must be equal, and the rest close.
  void expect_contents(const std::vector<Array>& expected) const {
    const std::vector<Array> got = contents();
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      SCOPED_TRACE(concat("array ", i, " on ", device_.name()));
      EXPECT_TRUE(close(got[2 * i], expected[2 * i], device_tolerance(), min_scales_[i]));
      EXPECT_TRUE(close(got[2 * i + 1], expected[2 * i + 1], 0)) << "beyond its end";
    }
  }

 private:
  static constexpr Index kTail = 16;

  Device& device_;
  std::deque<OwnedTensor> tensors_;
  std::vector<double> min_scales_;
};

// The family of tuned kernels that should run an operation. Empty where there is none.
struct Family {
  std::string cpu, gpu;
};

// Compares tuned kernels with reference kernels. A tuned kernel that declines would be comparing
// the reference kernel with itself, so this also counts who ran each operation, and checks the
// counts when it is destroyed.
class Harness final : private Tracer {
 public:
  /// A kernel with a cost model may decline cases. It must still take `min_fraction` of them, for
  /// each operation on each device.
  explicit Harness(double min_fraction = 1) : min_fraction_(min_fraction) {}
  Harness(const Harness&) = delete;
  Harness& operator=(const Harness&) = delete;
  ~Harness() override {
    for (const auto& [what, count] : counts_) {
      EXPECT_GE(count.tuned, min_fraction_ * count.cases)
          << "the tuned kernel ran in " << count.tuned << " of " << count.cases
          << " cases: " << what;
    }
  }

  /// Keeps these CPU families from taking the work of the one under test.
  void avoid(std::vector<std::string> families) { avoided_ = std::move(families); }

  void compare(const std::function<void(Device&, SeededArrays&)>& work) {
    std::vector<Array> expected;
    const auto compare_on = [&](Device& device, std::string Family::*column) {
      device_ = &device;
      column_ = column;
      SeededArrays arrays(device);
      work(device, arrays);
      if (column != nullptr) return arrays.expect_contents(expected);
      expected = arrays.contents();
    };
    compare_on(*cpu::make_device(2, cpu::Kernels::kReference), nullptr);
    if (const RunOptions options = test_options(1); options.gpu) {
      static const std::unique_ptr<Device> gpu = open_gpu(*options.gpu, options.on_gpu);
      return compare_on(*gpu, &Family::gpu);
    }
    for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
      hwy::SetSupportedTargetsForTest(target);
      const std::unique_ptr<Device> device = cpu::make_device(3);
      for (const std::string& family : avoided_) device->avoid_kernels(family);
      compare_on(*device, &Family::cpu);
    }
    hwy::SetSupportedTargetsForTest(0);
  }

  /// Within `compare`: runs one operation, or two fused.
  template <class Op>
  void run(const Family& family, const Op& op) {
    last_kernel_.clear();
    device_->set_tracer(this);
    device_->run(op);
    device_->submit();  // a GPU announces its kernels as it launches them
    device_->set_tracer(nullptr);
    if (column_ == nullptr || (family.*column_).empty()) return;
    Count& count =
        counts_[concat(family.*column_, " for ", typeid(Op).name(), " on ", device_->name())];
    ++count.cases;
    count.tuned += last_kernel_.starts_with(family.*column_) ? 1 : 0;
  }

 private:
  struct Count {
    int cases = 0, tuned = 0;
  };

  void begin(int /*layer*/, Activity /*activity*/) override {}
  // A kernel is announced after those that it calls.
  void used_kernel(std::string_view name) override { last_kernel_ = name; }
  void end() override {}

  double min_fraction_;
  std::vector<std::string> avoided_;
  Device* device_ = nullptr;
  std::string Family::*column_ = nullptr;  ///< null while the reference kernels run
  std::string last_kernel_;
  std::map<std::string, Count> counts_;
};

ops::Window sliding(Index input, Index kernel, Index stride, Index pad, Index dilation = 1) {
  return {input,  (input + 2 * pad - dilation * (kernel - 1) - 1) / stride + 1,
          kernel, stride,
          pad,    dilation};
}

void compare_convolution(Harness& harness, const std::string& on_cpu,
                         const ops::ConvolutionGeometry& g) {
  const auto axis = [](const ops::Window& w) {
    return concat(w.input, " k", w.kernel, " s", w.stride, " p", w.pad, " d", w.dilation);
  };
  SCOPED_TRACE(concat(g.images, " x ", g.inputs, " -> ", g.outputs, " in ", g.groups, ", rows ",
                      axis(g.rows), ", columns ", axis(g.columns)));
  // On a GPU, the depthwise kernel races cuDNN for the layers that it suits, unless the geometry
  // asks for our own kernels. It has no weight gradient.
  const bool is_depthwise = g.groups == g.inputs && g.groups == g.outputs;
  const std::string library = g.own_kernels ? "" : "cudnn";
  const std::string on_gpu = g.own_kernels ? "depthwise" : "";
  const Family family{on_cpu, is_depthwise ? on_gpu : library};
  const Family fused{on_cpu == "onednn" ? "" : on_cpu, family.gpu};
  harness.compare([&](Device& /*device*/, SeededArrays& a) {
    const float* x = a.make(g.x().count());
    const float* y = a.make(g.y().count());
    const float* weights = a.make(g.weights().count());
    for (const bool biased : {false, true}) {
      const float* bias = biased ? a.make(g.inputs + g.outputs) : nullptr;
      harness.run(
          family,
          ops::Convolve{
              .geometry = g, .x = x, .weights = weights, .bias = bias, .y = a.make(g.y().count())});
      harness.run(
          family,
          ops::ConvolveTransposed{
              .geometry = g, .y = y, .weights = weights, .bias = bias, .x = a.make(g.x().count())});
    }
    float* finished = a.make(g.y().count());
    const ops::Affine affine{
        .center = a.make(g.outputs), .scale = a.make(g.outputs), .shift = a.make(g.outputs)};
    harness.run(fused, ops::FusedConvolve{.convolve = {.geometry = g,
                                                       .x = x,
                                                       .weights = weights,
                                                       .bias = a.make(g.outputs),
                                                       .y = finished},
                                          .epilogue = {.view = g.y().around_channels(),
                                                       .x = finished,
                                                       .affine = affine,
                                                       .y = finished,
                                                       .slope = 0.1F,
                                                       .residual = y}});
    harness.run({on_cpu, library},
                ops::ConvolutionWeightGradient{
                    .geometry = g, .x = x, .dy = y, .gradient = a.make(g.weights().count())});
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
  Harness harness(0.75);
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
    if (const auto tiling = cpu::winograd::Tiling::choose(g, g.y())) {
      heights.insert(tiling->rows.tile);
      widths.insert(tiling->columns.tile);
    }
    compare_convolution(harness, "winograd", g);
  }
  EXPECT_THAT(heights, ElementsAre(2, 3, 4, 5, 6));
  EXPECT_THAT(widths, ElementsAre(2, 3, 4, 5, 6));
  Harness every_case;
  // Several strips to a row; and filters that are larger than the images.
  compare_convolution(
      every_case, "winograd",
      {1, 8, 9, 1, sliding(7, 3, 1, 1), sliding(171, 3, 1, 2, 2), Layout::kChannelsLast});
  compare_convolution(
      every_case, "winograd",
      {3, 140, 262, 2, sliding(7, 3, 1, 1), sliding(9, 3, 1, 1), Layout::kChannelsLast});
  compare_convolution(
      every_case, "winograd",
      {2, 128, 70, 1, sliding(16, 3, 1, 1), sliding(12, 3, 1, 1), Layout::kChannelsLast});
  compare_convolution(
      every_case, "winograd",
      {2, 64, 7, 1, sliding(18, 3, 1, 1), sliding(18, 3, 1, 1), Layout::kChannelsLast});
}

TEST(Kernels, LargeFilters) {
  Harness harness;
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
      {1, 8, 8, 1, sliding(24, 5, 1, 2), sliding(131, 5, 1, 2), Layout::kChannelsLast});
  compare_convolution(
      harness, "winograd",
      {40, 8, 8, 1, sliding(4, 7, 1, 3), sliding(7, 7, 1, 3), Layout::kChannelsLast});
}

TEST(Kernels, DirectConvolution) {
  Harness harness;
  harness.avoid({"winograd"});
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

TEST(Kernels, Depthwise) {
  Harness harness;
  Rng rng(Random(3));
  for (int trial = 0; trial < 60; ++trial) {
    const auto channels = rng.choose<Index>({1, 7, 11, 32, 64, 115});
    compare_convolution(harness, "depthwise",
                        {rng.pick(1, 3), channels, channels, channels, random_window(rng),
                         random_window(rng), Layout::kChannelsLast, trial % 2 == 0});
  }
}

TEST(Kernels, LibraryConvolution) {
  Harness harness;
  harness.avoid({"direct", "winograd", "depthwise"});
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
    compare_convolution(harness, "onednn", g);
    // Which kernel takes wide NHWC groups depends on the vector width.
    if (Harness any; !nchw) compare_convolution(any, "", g);
  }
}

TEST(Kernels, MatrixProduct) {
  Harness harness;
  harness.compare([&](Device& /*device*/, SeededArrays& a) {
    constexpr Index kRows = 5;
    constexpr Index kColumns = 19;
    constexpr Index kDepth = 33;
    for (int options = 0; options < 8; ++options) {
      harness.run({"onednn", "cublas"},
                  ops::MatrixProduct{kRows,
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
  Harness harness;
  for (const AxisView view :
       {AxisView{1, 1, 1}, {50, 3, 1}, {4999, 7, 1}, {700, 64, 1}, {33, 130, 1}}) {
    SCOPED_TRACE(concat(view.outer, " x ", view.size));
    harness.compare([&](Device& device, SeededArrays& a) {
      const auto channels = [&] { return a.make(view.size); };
      const float* x = a.make(view.count());
      const float* dy = a.make(view.count());
      const ops::Affine affine{.center = channels(), .scale = channels(), .shift = channels()};
      harness.run({"channel"}, ops::ChannelAffine{.view = view,
                                                  .x = x,
                                                  .affine = affine,
                                                  .y = a.make(view.count()),
                                                  .slope = 0.1F,
                                                  .residual = dy});
      harness.run(
          {"channel"},
          ops::ChannelAffine{
              .view = view, .x = x, .affine = {.shift = affine.shift}, .y = a.make(view.count())});
      harness.run({"channel"},
                  ops::ChannelSum{.view = view, .a = x, .b = nullptr, .sums = channels()});
      harness.run({"channel"}, ops::ChannelSum{.view = view, .a = x, .b = dy, .sums = channels()});
      float* means = a.make(view.size, 0.5);  // they are near 0, and their terms are not
      harness.run({"channel"},
                  ops::ChannelMoments{.view = view, .x = x, .mean = means, .variance = channels()});
      const ops::NormalizedGradient gradient{
          .x = x, .dy = dy, .affine = affine, .slope = 0.1F, .inverse_deviation = channels()};
      harness.run(
          {"channel"},
          ops::NormalizedGradientSums{
              .view = view, .gradient = gradient, .dbeta = channels(), .dgamma = channels()});
      harness.run({"channel"}, ops::BatchNormBackward{.view = view,
                                                      .gradient = gradient,
                                                      .dbeta = channels(),
                                                      .dgamma = channels(),
                                                      .weight = 0.3F,
                                                      .dx = a.make(view.count())});
      harness.run({"copy"},
                  ops::ConvertPixels<std::uint8_t>{view, reinterpret_cast<const std::uint8_t*>(x),
                                                   channels(), 0.01F, a.make(view.count())});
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
      harness.run({"channel"}, ops::ScaleByRatio{.count = view.count(),
                                                 .x = x,
                                                 .numerator = a.make(1),
                                                 .denominator = a.make(1),
                                                 .y = a.make(view.count())});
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
    const ops::PoolingGeometry g{2, rng.choose<Index>({1, 5, 16, 37}), window(), window(),
                                 Layout::kChannelsLast};
    harness.compare([&](Device& device, SeededArrays& a) {
      const float* x = a.make(g.x().count());
      const float* dy = a.make(g.y().count());
      const OwnedTensor winners(device, {g.y().count()}, Element::kInt32);
      auto* winner = winners.data<std::int32_t>();
      harness.run(
          {"pooling"},
          ops::MaxPool{.geometry = g, .x = x, .y = a.make(g.y().count()), .winner = winner});
      device.run(ops::PoolingMask{
          .count = g.y().count(), .winner = winner, .mask = a.make(g.y().count())});
      harness.run({"pooling"},
                  ops::MaxPoolBackward{
                      .geometry = g, .dy = dy, .winner = winner, .dx = a.make(g.x().count())});
      harness.run({"pooling"}, ops::AveragePool{.geometry = g, .x = x, .y = a.make(g.y().count())});
      harness.run({"pooling"},
                  ops::AveragePoolBackward{.geometry = g, .dy = dy, .dx = a.make(g.x().count())});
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
  for (int type = 0; type <= static_cast<int>(Rule::Type::kAdam); ++type) {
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
                                                 .fault = static_cast<Fault*>(no_fault.address)});
    });
  }
}

TEST(Kernels, TheHarnessNoticesAKernelThatDeclines) {
  const auto softmax = [](const AxisView& view) {
    Harness harness;
    harness.compare([&](Device& /*device*/, SeededArrays& a) {
      harness.run({"softmax", "none"},
                  ops::Softmax{.view = view, .x = a.make(view.count()), .y = a.make(view.count())});
    });
  };
  ::testing::TestPartResultArray failures;
  {
    const ::testing::ScopedFakeTestPartResultReporter reporter(&failures);
    softmax({2, 3, 4});  // the tuned kernel takes only classes that are innermost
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
