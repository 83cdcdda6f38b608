// Odd settings that BVLC Caffe runs. The values follow from the formulas, and are also what it
// gives.
#include "support/test_net.hpp"

namespace caffe::testing {
namespace {

// The filter of the given type and settings, with weights of 2 and a bias of 1.
std::string doubling(const std::string& type, const std::string& settings) {
  return layer(type, "a", "y",
               concat("convolution_param { num_output: 2 weight_filler { value: 2 } ",
                      "bias_filler { value: 1 } ", settings, " }"));
}

TEST(OddSettings, AConvolutionWithoutSpatialAxesMixesTheChannels) {
  const Array x{{2, 4}, {1, 2, 3, 4, 5, 6, 7, 8}};
  for (const char* type : {"Convolution", "Deconvolution"}) {
    for (const char* window : {"kernel_size: 1", "", "kernel_size: 3 stride: 2 pad: 1"})
      EXPECT_TRUE(close(compute(doubling(type, window), {x}), {{2, 2}, {21, 21, 53, 53}}));
    EXPECT_TRUE(close(compute(doubling(type, "group: 2"), {x}), {{2, 2}, {7, 15, 23, 31}}));
    check_gradients(input("a", {2, 3, 4}) + doubling(type, "axis: -1 group: 2"));
  }
  EXPECT_TRUE(close(compute(layer("Im2col", "a", "y"), {x}), x, 0));
}

TEST(OddSettings, AConvolutionOnAnInnerProductHasAMatrixOfWeights) {
  TestNet net(input("x", {3, 2, 2, 2}) +
              layer("InnerProduct", "x", "a", "inner_product_param { num_output: 5 }") +
              doubling("Convolution", "kernel_size: 1"));
  EXPECT_EQ(net.parameter("y", 0).values().shape, Shape({2, 5}));
}

TEST(OddSettings, FlattenOfNoAxesAddsOne) {
  const Array x{{2, 2}, {1, 2, 3, 4}};
  EXPECT_TRUE(close(compute(layer("Flatten", "a", "y", "flatten_param { end_axis: 0 }"), {x}),
                    {{2, 1, 2}, x.values}, 0));
}

TEST(OddSettings, CropIgnoresTheFurtherAxesOfItsModel) {
  EXPECT_TRUE(close(compute(layer("Crop", "a b", "y", "crop_param { axis: 1 offset: 1 }"),
                            {{{2, 3}, {1, 2, 3, 4, 5, 6}}, {{1, 2, 2}, {0, 0, 0, 0}}}),
                    {{2, 2}, {2, 3, 5, 6}}, 0));
}

TEST(OddSettings, ExpButNotLogMayHaveBase1) {
  const Array x{{2}, {3, 0.5}};
  EXPECT_THAT(compute(layer("Exp", "a", "y", "exp_param { base: 1 }"), {x}).values,
              ElementsAre(1, 1));
  EXPECT_THAT(error_of([&] { compute(layer("Log", "a", "y", "log_param { base: 1 }"), {x}); }),
              HasSubstr("base 1"));
}

TEST(OddSettings, EltwiseMaxIgnoresCoeff) {
  EXPECT_THAT(
      compute(layer("Eltwise", "a b", "y", "eltwise_param { operation: MAX coeff: [-1, 2] }"),
              {{{2}, {1, 4}}, {{2}, {3, 2}}})
          .values,
      ElementsAre(3, 4));
}

TEST(OddSettings, TheRatioOfDropoutMattersOnlyInTraining) {
  const Array x{{2}, {3, -1}};
  const std::string dropout = layer("Dropout", "a", "y", "dropout_param { dropout_ratio: 1 }");
  EXPECT_TRUE(close(compute(dropout, {x}), x, 0));
  EXPECT_THAT(error_of([&] { compute(dropout, {x}, NetPhase::kTrain); }),
              HasSubstr("dropout_ratio is 1"));
}

TEST(OddSettings, BatchNormRunsWithAFractionAbove1) {
  EXPECT_TRUE(close(compute(layer("BatchNorm", "a", "y",
                                  "batch_norm_param { moving_average_fraction: 2 eps: 0 }"),
                            {{{2, 1}, {1, 5}}}, NetPhase::kTrain),
                    {{2, 1}, {-1, 1}}));
}

}  // namespace
}  // namespace caffe::testing
