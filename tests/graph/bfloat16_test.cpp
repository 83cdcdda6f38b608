// Activations that are stored as bfloat16, on a GPU.
#include "runtime/runtime.hpp"
#include "support/test_net.hpp"
#include "transform/synthetic_data.hpp"

namespace caffe::testing {
namespace {

RunOptions at(Precision precision) {
  RunOptions options = test_options(1);
  options.on_gpu.precision = precision;
  return options;
}

Index count_casts(const Plan& plan) {
  return std::ranges::count(plan.steps, Step::Kind::kCast, &Step::kind);
}

TEST(Bfloat16, RoundsToTheNearestAndTiesToEven) {
  const auto rounded = [](float value) { return to_float(to_bfloat16(value)); };
  EXPECT_THAT(
      (std::array{rounded(257), rounded(257.1F), rounded(259), rounded(-259), rounded(FLT_MAX)}),
      ElementsAre(256, 258, 260, -260, INFINITY));
  EXPECT_TRUE(std::isnan(rounded(from_bits(0x7f800001))));
}

TEST(Bfloat16, TheReferenceNetTakesLittleOverHalfTheMemory) {
  SKIP_WITHOUT_GPU();
  const NetDescription net =
      with_synthetic_data(describe_net(read_net(source_path("models/reference/train_val.prototxt")),
                                       {NetPhase::kTrain}),
                          {128, 3, 72, 72});
  const auto plan_at = [&](Precision precision) {
    const Runtime runtime(at(precision));
    const Executor executor(net, runtime.context(), {.backward = true, .plan_only = true});
    return std::pair(static_cast<double>(executor.plan().arena_bytes),
                     count_casts(executor.plan()));
  };
  const auto [bytes, casts] = plan_at(Precision::kBf16);
  const double ratio = bytes / plan_at(Precision::kTf32).first;
  RecordProperty("ratio", concat(ratio));
  EXPECT_LE(ratio, 0.55);
  EXPECT_LE(casts, 4);
}

TEST(Bfloat16, ScoresStayFloat32OnTheirWayToAnOutput) {
  SKIP_WITHOUT_GPU();
  const Runtime narrow(at(Precision::kBf16));
  const std::string window = "convolution_param { num_output: 8 kernel_size: 1 }";
  const TestNet net(input("x", {1, 8, 3, 3}) + layer("Convolution", "x", "hidden", window) +
                        layer("Convolution", "hidden", "scores", window) +
                        layer("Flatten", "scores", "flat") +
                        layer("Concat", "flat flat", "joined") + layer("Softmax", "joined", "y"),
                    narrow.context());
  for (const Value& value : net.plan().graph.values)
    EXPECT_EQ(value.element == Element::kBfloat16, value.name == "hidden") << value.name;
}

// The activations are smooth or the same on both sides of 0, so that rounding flips no gradient.
TEST(Bfloat16, EachLayerThatTakesItStaysNearFloat32) {
  SKIP_WITHOUT_GPU();
  const Runtime narrow(at(Precision::kBf16));
  const auto convolution = [](const std::string& x, const std::string& y,
                              const std::string& more = "") {
    return layer("Convolution", x, y,
                 concat("convolution_param { num_output: 8 kernel_size: 1 ", more, " }"));
  };
  const std::string leaky = "relu_param { negative_slope: 0.99 }";
  const std::string start = "force_backward: true\n" + input("x", {3, 8, 5, 7}) +
                            input("gate", {3, 8}) + convolution("x", "a") + convolution("a", "b");
  // With how many conversions: of x, of the last layer's bottom, and of their gradients.
  for (const auto& [middle, casts] : std::vector<std::pair<std::string, Index>>{
           {layer("BatchNorm", "b", "n", "batch_norm_param { scale_bias: true }") +
                layer("Eltwise", "a n", "s") + layer("ReLU", "s", "c", leaky),
            4},
           {layer("Concat", "a b", "j") + layer("ReLU", "j", "c", leaky), 4},
           {layer("Eltwise", "a b", "c", "eltwise_param { operation: PROD }"), 4},
           {layer("Eltwise", "a b", "c", "eltwise_param { coeff: [2, -1] }"), 4},
           {layer("Scale", "b gate", "s", "scale_param { axis: 0 bias_term: true }") +
                layer("Bias", "s", "c"),
            4},
           {layer("Pooling", "b", "c", "pooling_param { pool: AVE kernel_size: 3 }"), 4},
           {layer("Swish", "b", "s") + layer("Sigmoid", "s", "t") + layer("Dropout", "t", "c"), 4},
           {layer("BatchNorm", "b", "n") + layer("Swish", "n", "s") + layer("GELU", "s", "c"), 4},
           {layer("LayerNorm", "b", "c", "layer_norm_param { axis: 1 }"), 4},
           {layer("GroupNorm", "b", "c", "group_norm_param { group: 2 }"), 4},
           {layer("Pad", "b", "p", "pad_param { begin: 1 end: 2 mode: EDGE }") +
                layer("StridedSlice", "p", "c", "strided_slice_param { axis: 3 begin: 1 step: 2 }"),
            4},
           {layer("Reshape", "gate", "g", "reshape_param { shape { dim: [3, 8, 1, 1] } }") +
                layer("Broadcast", "b g", "s", "broadcast_param { operation: MUL }") +
                layer("Broadcast", "s a", "c"),
            4},
           {layer("LRN", "b", "c"), 4},
           {layer("Deconvolution", "b", "c",
                  "convolution_param { num_output: 8 group: 8 kernel_size: 4 stride: 2 }"),
            4},
           {layer("Split", "b", "t") + layer("Eltwise", "a t", "c"), 8}}) {
    SCOPED_TRACE(middle);
    const std::string text = start + middle + convolution("c", "y");
    TestNet rounded(text, narrow.context());
    TestNet exact(text);
    EXPECT_EQ(count_casts(rounded.plan()), casts);
    rounded.randomize();
    exact.randomize();
    const std::vector<Array> got = rounded.everything();
    const std::vector<Array> expected = exact.everything();
    for (std::size_t i = 0; i < got.size(); ++i)
      EXPECT_TRUE(close(got[i], expected[i], 3e-2, 1)) << i;
  }
}

}  // namespace
}  // namespace caffe::testing
