// Holds each tuned GPU kernel to the reference one, in each of its forms.
#include "backend/harness.hpp"
#include "core/rng.hpp"
#include "ops/box.hpp"

namespace caffe::testing {
namespace {

using Maker = std::function<Floats(Index count)>;
using Work = std::function<void(Device&, SeededArrays&, const Maker&)>;

// In float32, in bfloat16, and at an address that allows no wide access.
void compare_forms(Harness& harness, const Work& work, bool unaligned_too = true) {
  for (const auto& [element, offset] :
       {std::pair(Element::kFloat32, 0), {Element::kBfloat16, 0}, {Element::kFloat32, 1}}) {
    if (offset > 0 && !unaligned_too) continue;
    SCOPED_TRACE(
        concat(element == Element::kBfloat16 ? "bfloat16" : "float32", " at offset ", offset));
    harness.compare([&, element = element, offset = offset](Device& device, SeededArrays& a) {
      work(device, a, [&](Index count) { return a.make_as(element, count + offset).from(offset); });
    });
  }
}

Family on_gpu(const std::string& family) { return {"", family}; }

TEST(GpuKernels, Elementwise) {
  SKIP_WITHOUT_GPU();
  Harness harness;
  const Family family = on_gpu("elementwise");
  for (const Index count : {8, 1016, 1024, 1032, 8200}) {
    const auto work = [&](Device& /*device*/, SeededArrays& a, const Maker& make) {
      const Floats x = make(count);
      const Floats z = make(count);
      harness.run(family, ops::Relu{{}, count, x, 0.1F, make(count)});
      harness.run(family, ops::ReluBackward{{}, count, x, z, 0, make(count)});
      harness.run(family, ops::WeightedSum{{}, count, 0.5F, x, -2, z, make(count)});
      harness.run(family, ops::WeightedSum{.count = count, .a = x, .y = a.make(count)});
      harness.run(family, ops::WeightedSum{.count = count, .a = a.make(count), .y = make(count)});
      harness.run(family, ops::Multiply{{}, count, x, z, make(count)});
      harness.run(family,
                  ops::ScaleByRatio{{}, count, a.make(count), a.make(1), a.make(1), a.make(count)});
      harness.run(family, ops::FinishGradient{1, count, 0, x, {z, x, 0.2F}, make(count)});
      for (const Index pitch : {count + 8, count + 3})
        harness.run(
            family,
            ops::FinishGradient{
                3, count, pitch, make(3 * pitch), {.sign = make(3 * count)}, make(3 * count)});
      for (const auto kind :
           {ops::Function::Kind::kClip, ops::Function::Kind::kSwish, ops::Function::Kind::kCurve}) {
        const ops::Function f{kind, -0.3F, 0.6F, 1, 0, ops::Curve::kGelu};
        harness.run(family, ops::ApplyFunction{{}, count, f, x, make(count)});
        harness.run(family, ops::FunctionBackward{{}, count, f, x, z, make(count)});
      }
      for (const AxisView order : {AxisView{count, 1, 1}, {2, 8, count / 8}})
        harness.run(family,
                    ops::Dropout{order, make(order.count()), 0.4F, Random(3), make(order.count())});
    };
    compare_forms(harness, work, false);
  }
}

TEST(GpuKernels, Channels) {
  SKIP_WITHOUT_GPU();
  Harness harness;
  const Family family = on_gpu("channel");
  for (const ChannelView view : {ChannelView{1025, 1, 1},
                                 {341, 3, 1},
                                 {1, 7, 1},
                                 {127, 32, 1},
                                 {129, 32, 1},
                                 {85, 96, 1},
                                 {9, 1000, 1},
                                 {{49, 40, 1}, 3}}) {
    SCOPED_TRACE(concat(view.samples, " x ", view.each.outer, " x ", view.each.size));
    compare_forms(harness, [&](Device& /*device*/, SeededArrays& a, const Maker& make) {
      const Index n = view.channels();
      const auto channels = [&] { return a.make(n, 1); };
      const auto tensor = [&] { return make(view.count()); };
      const Floats x = tensor();
      const Floats dy = tensor();
      const ops::Affine affine{channels(), channels(), channels()};
      const ops::Activation clip{.clips = true, .low = -0.2F, .high = 0.4F};
      harness.run(family, ops::ChannelAffine{view, x, affine, tensor(), {0.1F}, nullptr, dy, 0.2F});
      harness.run(family, ops::ChannelAffine{view, x, {.shift = affine.shift}, tensor(), clip});
      harness.run(family, ops::ChannelAffine{view, x, {}, tensor(), {}, channels()});
      harness.run(family, ops::LeakByChannel{view, x, dy, channels(), tensor()});
      harness.run(family, ops::SlopeGradient{{}, view, x, dy, channels()});
      harness.run(family, ops::ChannelSum{{}, view, x, nullptr, channels()});
      harness.run(family, ops::ChannelSum{{}, view, x, dy, channels()});
      const ops::ChannelMoments moments{{}, view, x, channels(), channels()};
      harness.run(family, ops::BatchFactors{{},
                                            moments,
                                            {{},
                                             n,
                                             moments.mean,
                                             moments.variance,
                                             nullptr,
                                             channels(),
                                             0.01F,
                                             channels(),
                                             channels(),
                                             channels()}});
      const ops::NormalizedGradient gradient{x, dy, affine,
                                             n % 2 == 0 ? clip : ops::Activation{0.1F}, channels()};
      const ops::NormalizedGradientSums sums{{}, view, gradient, channels(), channels()};
      harness.run(family, ops::BatchNormGradientSums{
                              {}, sums, {{}, n, sums.dbeta, sums.dgamma, channels(), channels()}});
      for (const ops::GradientTail& tail : {ops::GradientTail(), {dy, x, 0.1F}})
        harness.run(family, ops::BatchNormBackward{view, gradient, channels(), channels(), 0.3F,
                                                   tensor(), tail});
      ops::NormalizedGradient curved = gradient;
      curved.activation = {.curve = static_cast<ops::Curve>(1 + (n + view.each.outer) % 5)};
      harness.run(family, ops::ChannelAffine{view, x, affine, tensor(), curved.activation});
      harness.run(family, ops::NormalizedGradientSums{{}, view, curved, channels(), channels()});
      harness.run(family,
                  ops::BatchNormBackward{view, curved, channels(), channels(), 0.3F, tensor()});
    });
  }
}

TEST(GpuKernels, AGradientsTailSumsTheBiasToo) {
  SKIP_WITHOUT_GPU();
  Harness harness;
  for (const AxisView view : {AxisView{341, 3, 1}, {129, 32, 1}}) {
    compare_forms(harness, [&](Device& device, SeededArrays& a, const Maker& make) {
      for (const Index pitch : {Index{0}, view.size + 8}) {
        const Floats dy = make(view.count());
        const Floats from = pitch == 0 ? dy : make(view.outer * pitch);
        const ops::GradientTail tail{make(view.count()), make(view.count()), 0.1F};
        float* sums = a.make(view.size);
        if (dy.is_bfloat16()) a.expect_last_as_bfloat16();  // its terms are not rounded
        device.run(pitch == 0 ? ops::FinishGradient{1, view.count(), 0, from, tail, dy}
                              : ops::FinishGradient{view.outer, view.size, pitch, from, tail, dy});
        harness.run(on_gpu("elementwise"), ops::ChannelSum{{}, view, dy, nullptr, sums});
      }
    });
  }
}

TEST(GpuKernels, LongSumsSurviveALargeMean) {
  SKIP_WITHOUT_GPU();
  Harness harness;
  harness.compare([&](Device& device, SeededArrays& a) {
    const AxisView view{600'000, 1, 1};
    float* x = a.make_unchecked(view.count());
    device.run(ops::FillGaussian{.count = view.count(),
                                 .mean = 1000,
                                 .deviation = 1,
                                 .density = 1,
                                 .random = Random(1),
                                 .y = x});
    harness.run(on_gpu("channel"), ops::ChannelMoments{{}, view, x, a.make(1), a.make(1)});
  });
}

TEST(GpuKernels, StatisticsThatLayersShareAreUpdatedInTurn) {
  SKIP_WITHOUT_GPU();
  Harness harness;
  harness.compare([&](Device& device, SeededArrays& a) {
    constexpr Index kChannels = 300;
    const auto row = [&] { return a.make(kChannels); };
    const auto* no_fault = reinterpret_cast<const Fault*>(a.make_unchecked(sizeof(Fault)));
    std::vector<ops::UpdateRunningStatistics> updates;
    for (int layer = 0; layer < 70; ++layer) {
      const ops::RunningStatistics own{layer % 2 == 0, 0.9F, row(), row(), a.make(1), no_fault};
      updates.push_back({{},
                         {{},
                          kChannels,
                          layer == 68 ? updates[66].statistics.running : own,
                          row(),
                          row(),
                          1.1F,
                          layer % 3 == 0 ? row() : nullptr}});
    }
    for (const auto& update : std::span(updates).first(69)) device.run(update);
    harness.run(on_gpu("channel"), updates.back());
  });
}

ops::Window any_window(Rng& rng) {
  const Index kernel = rng.pick(1, 5);
  return sliding(kernel + rng.pick(0, 9), kernel, rng.pick(1, 3),
                 rng.pick(0, static_cast<int>(kernel) - 1));
}

TEST(GpuKernels, Pooling) {
  SKIP_WITHOUT_GPU();
  Harness harness;
  const Family family = on_gpu("pooling");
  Rng rng(Random(5));
  for (int trial = 0; trial < 18; ++trial) {
    ops::PoolingGeometry g{2, std::array<Index, 5>{1, 3, 7, 32, 96}[trial % 5], any_window(rng),
                           any_window(rng), Layout::kChannelsLast};
    g.rows.output += rng.pick(0, 1);  // as when the size is rounded up
    if (trial >= 15)
      g.rows = g.columns = sliding(trial, trial, 1, 0);  // global, and too large for bytes
    g.private_winners = trial % 2 == 1;
    g.counts_padding = trial % 4 < 2;
    compare_forms(harness, [&](Device& /*device*/, SeededArrays& a, const Maker& make) {
      const Floats x = make(g.x().count());
      const Floats dy = make(g.y().count());
      auto* winners = reinterpret_cast<std::int32_t*>(a.make_unchecked(g.y().count()));
      const ops::GradientTail tail =
          trial % 3 == 0 ? ops::GradientTail() : ops::GradientTail{make(g.x().count()), x, 0};
      harness.run(family, ops::MaxPool{g, x, make(g.y().count()), winners});
      harness.run(family, ops::MaxPoolBackward{g, dy, winners, make(g.x().count()), tail});
      harness.run(family, ops::AveragePool{g, x, make(g.y().count())});
      harness.run(family, ops::AveragePoolBackward{g, dy, make(g.x().count()), tail});
    });
  }
}

void compare_passes(Harness& harness, const Family& family, const ops::ConvolutionGeometry& g) {
  compare_forms(harness, [&](Device& /*device*/, SeededArrays& a, const Maker& make) {
    const Floats x = make(g.x().count());
    const Floats dy = make(g.y().count());
    const float* weights = a.make(g.weights().count());
    for (const bool residual : {false, true}) {
      const Floats y = make(g.y().count());
      const ops::ChannelAffine epilogue{g.y().around_channels(),
                                        y,
                                        {nullptr, a.make(g.outputs), a.make(g.outputs)},
                                        y,
                                        {residual ? 1.0F : 0},
                                        nullptr,
                                        residual ? dy : Floats(),
                                        0};
      harness.run(family, ops::Fused<ops::Convolve>{{}, {g, x, weights, nullptr, y}, {epilogue}});
    }
    const Floats dx = make(g.x().count());
    harness.run(family, ops::Fused<ops::ConvolveTransposed>{
                            {},
                            {g, dy, weights, a.make(g.inputs), dx},
                            {.gradient = ops::FinishGradient{
                                 1, g.x().count(), 0, dx, {make(g.x().count()), x, 0.3F}, dx}}});
    // cuDNN rounds a gradient to its operands' type.
    const Floats gradient = a.make(g.weights().count());
    if (x.is_bfloat16() && family.gpu == "cudnn") a.expect_last_as_bfloat16();
    harness.run(family, ops::ConvolutionWeightGradient{{}, g, x, dy, gradient});
  });
}

TEST(GpuKernels, Depthwise) {
  SKIP_WITHOUT_GPU();
  Harness harness;
  Rng rng(Random(6));
  for (const Index channels : {1, 3, 7, 32, 96, 1000}) {
    for (const ops::Window& w :
         {sliding(9, 3, 1, 1), sliding(10, 4, 2, 1), sliding(7, 3, 1, 2, 2), any_window(rng)}) {
      SCOPED_TRACE(concat(channels, " channels, kernel ", w.kernel, ", stride ", w.stride));
      const ops::Window rows = channels < 100 ? any_window(rng) : sliding(2, 1, 1, 0);
      compare_passes(harness, on_gpu("depthwise"),
                     {channels < 50 ? 2 : 1, channels, channels, channels, rows, w,
                      Layout::kChannelsLast, true});
    }
  }
}

TEST(GpuKernels, Cudnn) {
  SKIP_WITHOUT_GPU();
  Harness harness;
  for (const auto& [inputs, outputs, groups, kernel] :
       {std::array<Index, 4>{3, 16, 1, 3}, {32, 32, 4, 3}, {16, 7, 1, 3}, {24, 40, 1, 1}}) {
    SCOPED_TRACE(concat(inputs, " -> ", outputs, " in ", groups));
    const ops::Window w = sliding(7, kernel, groups == 1 ? 1 : 2, kernel / 2);
    compare_passes(harness, on_gpu("cudnn"),
                   {2, inputs, outputs, groups, w, w, Layout::kChannelsLast});
  }
}

TEST(GpuKernels, LocalResponse) {
  SKIP_WITHOUT_GPU();
  Harness harness;
  for (const Index channels : {1, 3, 7, 32, 96}) {
    compare_forms(harness, [&](Device& /*device*/, SeededArrays& a, const Maker& make) {
      const ImageView view{2, channels, 3, 5, Layout::kChannelsLast};
      for (const auto& [side, beta] : {std::pair(5, 0.75F), {3, 0.6F}}) {
        const ops::LocalResponse op{{view, side, true},
                                    1.5F,
                                    0.3F,
                                    beta,
                                    make(view.count()),
                                    a.make_unchecked(view.count()),
                                    make(view.count())};
        harness.run(on_gpu("lrn"), op);
        harness.run(on_gpu("lrn"),
                    ops::LocalResponseBackward{op, make(view.count()), make(view.count())});
      }
    });
  }
}

TEST(GpuKernels, Copies) {
  SKIP_WITHOUT_GPU();
  Harness harness;
  for (const Index channels : {3, 40}) {
    compare_forms(harness, [&](Device& /*device*/, SeededArrays& /*a*/, const Maker& make) {
      const Shape whole{2, channels + 8, 5, 13};
      const auto tensor = [&](const Shape& shape, Layout layout) {
        const Floats values = make(shape.count());
        return Tensor{
            {shape, layout, values.is_bfloat16() ? Element::kBfloat16 : Element::kFloat32}, values};
      };
      for (const Layout from : {Layout::kNchw, Layout::kChannelsLast}) {
        for (const Layout to : {Layout::kNchw, Layout::kChannelsLast}) {
          for (const Shape& box : {whole, whole.with(1, channels), Shape{2, channels, 3, 9}})
            harness.run(on_gpu("copy"),
                        ops::copy_box(box, {tensor(whole, from)}, {tensor(box, to)}));
        }
      }
    });
  }
}

TEST(GpuKernels, Softmax) {
  SKIP_WITHOUT_GPU();
  Harness harness;
  const Family family = on_gpu("softmax");
  for (const AxisView view :
       {AxisView{255, 1, 1}, {257, 3, 1}, {513, 7, 1}, {256, 32, 1}, {9, 33, 1}, {17, 1000, 1}}) {
    SCOPED_TRACE(concat(view.outer, " x ", view.size));
    harness.compare([&](Device& device, SeededArrays& a) {
      const auto tensor = [&] { return a.make(view.count()); };
      float* in_place = tensor();
      harness.run(family, ops::Softmax{view, in_place, in_place});
      harness.run(view.size >= 32 ? family : Family(),
                  ops::SoftmaxBackward{view, in_place, tensor(), tensor()});
      float* labels = a.make(view.outer);  // some ignored, and some out of range
      device.run(ops::FillLabels{
          .count = view.outer, .classes = view.size + 1, .random = Random(1), .y = labels});
      harness.run(family, ops::SoftmaxLoss{{},
                                           {view.outer, 0, tensor(), a.make(1, 1), a.make(1)},
                                           view,
                                           tensor(),
                                           {labels, view.size, true, 2},
                                           a.make(view.size)});
    });
  }
}

TEST(GpuKernels, Recurrence) {
  SKIP_WITHOUT_GPU();
  Harness harness;
  for (const auto& [units, gated] :
       {std::pair<Index, bool>(1, true), {32, true}, {33, false}, {96, true}}) {
    SCOPED_TRACE(concat(units, " units"));
    harness.compare([&, units = units, gated = gated](Device& device, SeededArrays& a) {
      const Index state = 2 * units;
      const Index count = 4 * units * units;
      float* weights = a.make(count);
      device.run(ops::WeightedSum{.count = count, .alpha = 0.1F, .a = weights, .y = weights});
      const ops::Recurrence r{3,
                              2,
                              units,
                              gated,
                              units % 2 == 0 ? a.make(6) : nullptr,
                              weights,
                              a.make(12 * state),
                              a.make(4 * state),
                              a.make(4 * state)};
      harness.run(on_gpu("lstm"),
                  ops::Recur{{}, r, a.make(4 * state), r.width(), a.make(3 * state)});
      harness.run(on_gpu("lstm"),
                  ops::RecurBackward{{}, r, a.make(3 * state), a.make(state), a.make(state)});
    });
  }
}

TEST(GpuKernels, Ctc) {
  SKIP_WITHOUT_GPU();
  Harness harness;
  const Family family = on_gpu("ctc");
  for (const auto& [items, classes, longest] :
       {std::array<Index, 3>{67, 3, 2}, {3, 40, 5}, {1, 5, 70}}) {
    SCOPED_TRACE(concat(items, " items of ", longest, " labels"));
    harness.compare([&, items = items, classes = classes, longest = longest](Device& device,
                                                                             SeededArrays& a) {
      const Index steps = 2 * longest;
      const Index rows = steps * items;
      float* labels = a.make(items * longest);
      device.run(ops::FillLabels{
          .count = items * longest, .classes = classes, .random = Random(1), .y = labels});
      const auto doubles = [&](Index count) {
        return reinterpret_cast<double*>(a.make_unchecked(2 * count));
      };
      const ops::Transcripts truth{
          steps, items,   classes,
          0,     longest, reinterpret_cast<std::int32_t*>(a.make_unchecked(items * (2 + longest)))};
      const FaultSite fault{reinterpret_cast<Fault*>(a.make_unchecked(sizeof(Fault))), 0, 0};
      harness.run(family, ops::ReadTranscripts{truth, ops::ReadTranscripts::Form::kPadded, labels,
                                               nullptr, nullptr, true, fault});
      const ops::LogSumExp sums{rows, classes, a.make(rows * classes), doubles(rows)};
      const ops::Lattice lattice{truth, sums.x, sums.y, doubles(2 * rows * (2 * longest + 1))};
      harness.run(family, sums);
      harness.run(family, ops::CtcPaths{{}, lattice});
      device.run(ops::CtcTotal{{}, lattice, a.make(1)});
      harness.run(family, ops::CtcGradient{lattice, a.make(1), a.make(rows * classes)});
    });
  }
}

TEST(GpuKernels, Embedding) {
  SKIP_WITHOUT_GPU();
  Harness harness;
  harness.compare([&](Device& device, SeededArrays& a) {
    constexpr Index kCount = 70;
    constexpr Index kWidth = 33;
    float* indices = a.make(kCount);
    device.run(ops::FillLabels{.count = kCount, .classes = 12, .random = Random(1), .y = indices});
    harness.run(on_gpu("embed"),
                ops::AddToRows{
                    {indices, 11}, kCount, kWidth, a.make(kCount * kWidth), a.make(11 * kWidth)});
  });
}

TEST(GpuKernels, Detection) {
  SKIP_WITHOUT_GPU();
  Harness harness;
  for (const auto& [priors, min_score] : {std::pair<Index, float>(1100, 0), {40, -1}, {40, 99}}) {
    harness.compare([&, priors = priors, min_score = min_score](Device& device, SeededArrays& a) {
      constexpr Index kImages = 2;
      constexpr Index kClasses = 3;
      constexpr Index kKeep = 30;
      float* scores = a.make(kImages * priors * kClasses);  // with many ties
      device.run(ops::FillLabels{
          .count = kImages * priors * kClasses, .classes = 50, .random = Random(1), .y = scores});
      const ops::Candidates all{kImages,  priors,
                                kClasses, 1,
                                scores,   reinterpret_cast<Box*>(a.make(4 * kImages * priors))};
      const auto numbers = [&](Index each) {
        return reinterpret_cast<std::int32_t*>(a.make_unchecked(kImages * kClasses * each));
      };
      const ops::Survivors survivors{numbers(priors), numbers(1), numbers(1)};
      harness.run(
          on_gpu("detection"),
          ops::SuppressBoxes{all, 0, 60, min_score, priors > 100 ? 0.1F : 0.6F, 0.99F, survivors});
      harness.run(on_gpu("detection"),
                  ops::ListDetections{all, survivors, kKeep,
                                      a.make(kImages * kKeep * ops::ListDetections::kWidth)});
    });
  }
}

}  // namespace
}  // namespace caffe::testing
