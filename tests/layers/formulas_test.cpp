// Forward values worked out from each layer's formula, which need no golden case from ../shared.
#include <cmath>

#include "caffe/net.hpp"
#include "support/test_net.hpp"

namespace caffe::testing {
namespace {

TEST(Formulas, SwishClipAndAxpy) {
  const Array x{{1, 2, 1, 2}, {-1, 0, 0.5, 2}};
  EXPECT_TRUE(close(compute(layer("Swish", "a", "y", "swish_param { beta: 2 }"), {x}),
                    {x.shape, {-0.119203F, 0, 0.365529F, 1.964028F}}));
  EXPECT_THAT(compute(layer("Clip", "a", "y", "clip_param { min: -0.5 max: 1 }"), {x}).values,
              ElementsAre(-0.5, 0, 0.5, 1));
  EXPECT_THAT(compute(layer("Axpy", "a b b", "y"), {{{1, 2}, {2, -3}}, x}).values,
              ElementsAre(-3, 0, -1, -4));
}

TEST(Formulas, Relu6) {
  const Array x{{5}, {-2, 0, 3, 6, 7}};
  EXPECT_THAT(compute(layer("ReLU6", "a", "y"), {x}).values, ElementsAre(0, 0, 3, 6, 6));
  EXPECT_THAT(compute(layer("ReLU6", "a", "y", "relu6_param { negative_slope: 0.5 }"), {x}).values,
              ElementsAre(-1, 0, 3, 6, 6));
}

TEST(Formulas, ShuffleChannelInBothLayouts) {
  const Array x{{1, 6, 1, 2}, {0, 10, 1, 11, 2, 12, 3, 13, 4, 14, 5, 15}};
  for (const std::string& first :
       {layer("Power", "a", "x"), layer("Pooling", "a", "x", "pooling_param { kernel_size: 1 }")}) {
    const auto shuffle = [&](int groups) {
      return compute(first + layer("ShuffleChannel", "x", "y",
                                   concat("shuffle_channel_param { group: ", groups, " }")),
                     {x})
          .values;
    };
    EXPECT_THAT(shuffle(2), ElementsAre(0, 10, 3, 13, 1, 11, 4, 14, 2, 12, 5, 15));
    EXPECT_THAT(shuffle(3), ElementsAre(0, 10, 2, 12, 4, 14, 1, 11, 3, 13, 5, 15));
    EXPECT_THAT(error_of([&] { shuffle(4); }), HasSubstr("does not divide the 6 channels"));
  }
}

TEST(Formulas, PoolingRoundsAndCountsAsItIsTold) {
  const auto average = [](const std::string& settings) {
    const std::string window = "pool: AVE kernel_h: 1 kernel_w: 3 stride: 2 pad_h: 0 pad_w: 1 ";
    return compute(layer("Pooling", "a", "y", "pooling_param { " + window + settings + " }"),
                   {{{1, 1, 1, 4}, {3, 6, 9, 12}}});
  };
  EXPECT_TRUE(close(average("ceil_mode: true"), {{1, 1, 1, 3}, {3, 9, 6}}));
  EXPECT_TRUE(close(average("ceil_mode: false"), {{1, 1, 1, 2}, {3, 9}}));
  EXPECT_TRUE(close(average("count_include_pad: false"), {{1, 1, 1, 3}, {4.5, 9, 12}}));
  for (const char* both :
       {"ceil_mode: false round_mode: CEIL", "ceil_mode: true round_mode: FLOOR"})
    EXPECT_THAT(error_of([&] { average(both); }), HasSubstr("ceil_mode contradicts round_mode"));
}

TEST(Formulas, CropCenterAndInterpToABlobsSize) {
  const Array x{{1, 1, 1, 4}, {0, 3, 6, 12}};
  EXPECT_THAT(
      compute(layer("CropCenter", "a", "y", "crop_center_param { crop_size: [0, 0, 0, 1] }"), {x})
          .values,
      ElementsAre(3, 6));
  EXPECT_TRUE(close(compute(layer("Interp", "a b", "y", "interp_param { use_blob_size: true }"),
                            {x, random_array({2, 3, 1, 3}, 1)}),
                    {{1, 1, 1, 3}, {0, 4.5, 12}}));
}

TEST(Formulas, DistanceLosses) {
  const std::vector<Array> pair{{{2, 2}, {0.5, 3, -2, 1}}, {{2, 2}, {0, 0, 0, 1}}};
  EXPECT_THAT(compute(layer("L1Loss", "a b", "y"), pair).values, ElementsAre(5.5 / 2));
  EXPECT_THAT(compute(layer("SmoothL1Loss", "a b", "y"), pair).values,
              ElementsAre((0.125 + 2.5 + 1.5) / 2));
}

TEST(Formulas, Elu) {
  EXPECT_TRUE(close(
      compute(layer("ELU", "a", "y", "elu_param { alpha: 0.5 }"), {{{4}, {-2, -0.5, 0, 1.5}}}),
      {{4}, {0.5F * std::expm1(-2.0F), 0.5F * std::expm1(-0.5F), 0, 1.5}}));
}

// y = x (k + alpha / n * sum(x^2))^-beta, over a window of n values that has zeros outside.
TEST(Formulas, Lrn) {
  const auto lrn = [](const std::string& settings, const Array& x) {
    return compute(
        layer("LRN", "a", "y", "lrn_param { local_size: 3 beta: 0.75 " + settings + " }"), {x});
  };
  const auto y = [](float x, float base) { return x * std::pow(base, -0.75F); };
  EXPECT_TRUE(close(lrn("alpha: 3 k: 2", {{1, 4, 1, 1}, {1, -2, 3, 4}}),
                    {{1, 4, 1, 1}, {y(1, 2 + 5), y(-2, 2 + 14), y(3, 2 + 29), y(4, 2 + 25)}}));
  // Within a channel, k is always 1.
  EXPECT_TRUE(close(
      lrn("alpha: 9 k: 2 norm_region: WITHIN_CHANNEL", {{1, 1, 2, 3}, {1, -2, 3, 0, 1, 2}}),
      {{1, 1, 2, 3}, {y(1, 1 + 6), y(-2, 1 + 19), y(3, 1 + 18), 0, y(1, 1 + 19), y(2, 1 + 18)}}));
}

// y = (x - mean) / (standard deviation + eps)
TEST(Formulas, Mvn) {
  const Array x{{1, 2, 1, 2}, {-1, 5, 7, 9}};
  const auto mvn = [&](const std::string& settings) {
    return compute(layer("MVN", "a", "y", "mvn_param { " + settings + " }"), {x});
  };
  EXPECT_TRUE(close(mvn("eps: 1"), {x.shape, {-0.75, 0.75, -0.5, 0.5}}));
  EXPECT_TRUE(close(mvn("normalize_variance: false"), {x.shape, {-3, 3, -1, 1}}));
  const float deviation = std::sqrt(14.0F);
  EXPECT_TRUE(close(mvn("across_channels: true"),
                    {x.shape, {-6 / deviation, 0, 2 / deviation, 4 / deviation}}));
}

// Level by level: each channel's whole image, and then each channel's quarters.
TEST(Formulas, Spp) {
  const Array x{{1, 2, 2, 4}, {1, 3, 8, 2, 5, 7, 4, 6, -1, -3, -8, -2, -5, -7, -4, -6}};
  const auto spp = [&](const std::string& method) {
    return compute(layer("SPP", "a", "y", "spp_param { pyramid_height: 2 pool: " + method + " }"),
                   {x});
  };
  EXPECT_TRUE(close(spp("MAX"), {{1, 10}, {8, -1, 3, 8, 7, 6, -1, -2, -5, -4}}, 0));
  EXPECT_TRUE(close(spp("AVE"), {{1, 10}, {4.5, -4.5, 2, 5, 6, 5, -2, -5, -6, -5}}));
}

// A channel for each input channel, kernel row and kernel column, in that order.
TEST(Formulas, Im2col) {
  const auto im2col = [](const std::string& settings, const Array& x) {
    return compute(
        layer("Im2col", "a", "y", "convolution_param { kernel_size: 2 " + settings + " }"), {x});
  };
  EXPECT_TRUE(close(im2col("", {{1, 2, 2, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}}),
                    {{1, 8, 1, 2}, {1, 2, 2, 3, 4, 5, 5, 6, 7, 8, 8, 9, 10, 11, 11, 12}}, 0));
  const Array x{{1, 1, 3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9}};
  EXPECT_TRUE(close(im2col("pad: 1 stride: 2", x),
                    {{1, 4, 2, 2}, {0, 0, 0, 5, 0, 0, 4, 6, 0, 2, 0, 8, 1, 3, 7, 9}}, 0));
  EXPECT_TRUE(close(im2col("dilation: 2", x), {{1, 4, 1, 1}, {1, 3, 7, 9}}, 0));
}

// The margins are max(0, 1 - score) for the label's class, and max(0, 1 + score) for the others.
TEST(Formulas, HingeLoss) {
  const std::vector<Array> scored{{{2, 3}, {0.5, -2, 1, -0.25, 0, 3}}, {{2}, {0, 2}}};
  EXPECT_THAT(compute(layer("HingeLoss", "a b", "y"), scored).values,
              ElementsAre((0.5 + 2 + 0.75 + 1) / 2));
  EXPECT_THAT(
      compute(layer("HingeLoss", "a b", "y", "hinge_loss_param { norm: L2 }"), scored).values,
      ElementsAre((0.25 + 4 + 0.5625 + 1) / 2));
}

// Two similar pairs at distances 5 and 1, and two dissimilar ones at 0.5 and, beyond the margin, 3.
TEST(Formulas, ContrastiveLoss) {
  const std::vector<Array> pairs{{{4, 2}, {4, 5, 1, 0, 0.5, 2, 0, 0}},
                                 {{4, 2}, {1, 1, 1, 1, 0, 2, 0, 3}},
                                 {{4}, {1, 1, 0, 0}}};
  const auto loss = [&](const std::string& settings) {
    return compute(layer("ContrastiveLoss", "a b c", "y",
                         "contrastive_loss_param { margin: 2 " + settings + " }"),
                   pairs)
        .values.at(0);
  };
  EXPECT_FLOAT_EQ(loss(""), (25 + 1 + (2 - 0.5) * (2 - 0.5)) / 8);
  EXPECT_FLOAT_EQ(loss("legacy_version: true"), (25 + 1 + (2 - 0.5 * 0.5)) / 8);
}

TEST(Formulas, ClassWeights) {
  const std::vector<Array> even{{{2, 2}, {0, 0, 0, 0}}, {{2}, {1, 0}}};
  for (const std::string weights :
       {"label_weights: [1, 3]", "weight_by_label_freqs: true class_weighting: [1, 3]"}) {
    EXPECT_NEAR(
        compute(layer("SoftmaxWithLoss", "a b", "y", "loss_param { " + weights + " }"), even)
            .values[0],
        2 * std::log(2), 1e-6);
  }
  EXPECT_THAT(error_of([&] {
                compute(layer("SoftmaxWithLoss", "a b", "y", "loss_param { label_weights: 1 }"),
                        even);
              }),
              HasSubstr("1 class weights for 2"));
}

TEST(Formulas, InterpAlignsTheCorners) {
  EXPECT_TRUE(close(compute(layer("Interp", "a", "y", "interp_param { zoom_factor: 2 }"),
                            {{{1, 1, 2, 2}, {0, 2, 4, 10}}}),
                    {{1, 1, 3, 3}, {0, 1, 2, 2, 4, 6, 4, 7, 10}}));
}

TEST(Formulas, StochasticPoolingPicksInProportion) {
  const std::string pooling =
      layer("Pooling", "a", "y", "pooling_param { pool: STOCHASTIC global_pooling: true }");
  Array windows{{4000, 1, 1, 2}};
  for (int i = 0; i < 4000; ++i) windows.values.insert(windows.values.end(), {1, 3});
  EXPECT_NEAR(static_cast<double>(
                  std::ranges::count(compute(pooling, {windows}, NetPhase::kTrain).values, 3)),
              3000, 120);
  EXPECT_EQ(compute(pooling, {windows}).values[0], 2.5);
}

TEST(Formulas, PriorSizesAreTruncated) {
  const Array priors =
      compute(layer("PriorBox", "a b", "y",
                    "prior_box_param { min_size: 35.84 max_size: 76.8 aspect_ratio: 2 }"),
              {random_array({1, 1, 2, 2}, 1), random_array({1, 1, 100, 200}, 1)});
  EXPECT_EQ(priors.shape, Shape({1, 2, 64}));
  EXPECT_TRUE(
      close({{8}, {priors.values.begin(), priors.values.begin() + 8}},
            {{8}, {0.1625F, 0.075F, 0.3375F, 0.425F, 0.12106F, -0.00788F, 0.37894F, 0.50788F}}));
}

TEST(Formulas, DetectionsAreThinnedAndMayBeNone) {
  const Array priors{{1, 2, 12}, {0, 0, 0.5, 0.5, 0, 0, 0.5, 0.625, 0.5, 0.5, 1, 1,
                                  1, 1, 1,   1,   1, 1, 1,   1,     1,   1,   1, 1}};
  const std::vector<Array> heads{
      {{1, 12}, std::vector<float>(12)}, {{1, 6}, {0, 0.5, 0, 0.75, 0, 0.25}}, priors};
  const auto detect = [&](const std::string& settings) {
    return compute(layer("DetectionOutput", "a b c", "y",
                         "detection_output_param { num_classes: 2 " + settings + " }"),
                   heads);
  };
  EXPECT_TRUE(close(detect(""),
                    {{1, 1, 2, 7}, {0, 1, 0.75, 0, 0, 0.5, 0.625, 0, 1, 0.25, 0.5, 0.5, 1, 1}}, 0));
  EXPECT_EQ(detect("nms_param { nms_threshold: 0.9 }").shape[2], 3);
  EXPECT_EQ(detect("keep_top_k: 1").shape[2], 1);
  EXPECT_THAT(detect("confidence_threshold: 0.8").values, ElementsAre(0, -1, -1, -1, -1, -1, -1));
}

TEST(Formulas, IndicesOutOfRangeAreErrors) {
  const Array indices{{2}, {0, 5}};
  EXPECT_THAT(error_of([&] {
                compute(layer("Embed", "a", "y", "embed_param { input_dim: 5 num_output: 2 }"),
                        {indices});
              }),
              HasSubstr("5 is outside"));
  EXPECT_THAT(error_of([&] { compute(layer("BatchReindex", "a a", "y"), {indices}); }),
              HasSubstr("5 is outside"));
}

TEST(Formulas, OmittedTypesSayWhatToUse) {
  EXPECT_THAT(error_of([] { TestNet(layer("WindowData", "", "y")); }), HasSubstr("ImageData"));
}

using MemoryData = InFolder;

TEST_F(MemoryData, TakesBatchesInOrderAndWraps) {
  write_file(
      "net",
      layer("MemoryData", "", "x",
            "top: 'label' memory_data_param { batch_size: 2 channels: 1 height: 1 width: 1 }"));
  Net net("net");
  EXPECT_THAT(error_of([&] { net.forward(); }), HasSubstr("set_input_arrays"));
  net.set_input_arrays({{4, 1, 1, 1}, {1, 2, 3, 4}}, {{4}, {5, 6, 7, 8}});
  for (const float first : {1.0F, 3.0F, 1.0F}) {
    net.forward();
    EXPECT_THAT(net.blob("x").values, ElementsAre(first, first + 1));
    EXPECT_THAT(net.blob("label").values, ElementsAre(first + 4, first + 5));
  }
}

}  // namespace
}  // namespace caffe::testing
