#include "support/test_net.hpp"

namespace caffe::testing {
namespace {

const Array kSquare{{1, 1, 2, 2}, {1, 2, 3, 4}};

std::string pooled(const std::string& window) {
  return layer("Pooling", "a", "p", "top: 'mask' pooling_param { " + window + " }");
}

TEST(Unpooling, MaximaGoBackToTheirPlaces) {
  const Array x{{1, 2, 3, 3}, {1, 5, 2, 3, 4, 9, 7, 6, 8, 9, 8, 7, 6, 5, 4, 3, 2, 1}};
  for (const std::string& undo :
       {layer("Upsample", "p mask", "y", "upsample_param { pad_out_h: true pad_out_w: true }"),
        layer("Upsample", "p mask", "y", "upsample_param { scale: 2 upsample_h: 3 upsample_w: 3 }"),
        layer("Unpooling", "p mask", "y",
              "unpooling_param { kernel_size: 2 stride: 2 unpool_size: 3 }")}) {
    EXPECT_THAT(compute(pooled("kernel_size: 2 stride: 2") + undo, {x}).values,
                ElementsAre(0, 5, 0, 0, 0, 9, 7, 0, 8, 9, 0, 7, 0, 0, 0, 3, 0, 1));
  }
}

TEST(Unpooling, OfValuesWithOneCellTheLastWins) {
  EXPECT_THAT(
      compute(layer("Upsample", "a b", "y", "upsample_param { upsample_h: 1 upsample_w: 3 }"),
              {kSquare, {kSquare.shape, {2, 0, 2, 0}}})
          .values,
      ElementsAre(4, 0, 3));
}

TEST(Unpooling, WithoutAMask) {
  const auto unpool = [](const std::string& settings) {
    return compute(layer("Unpooling", "a", "y", "unpooling_param { " + settings + " }"), {kSquare})
        .values;
  };
  EXPECT_THAT(unpool("stride: 3 unpool_size: 3"), ElementsAre(1, 0, 2, 0, 0, 0, 3, 0, 4));
  EXPECT_THAT(unpool("unpool: TILE kernel_size: 2 unpool_size: 3"),
              ElementsAre(1, 3, 2, 4, 10, 6, 3, 7, 4));
  EXPECT_THAT(unpool("unpool: AVE kernel_size: 2 stride: 2 unpool_size: 3"),
              ElementsAre(0.25, 0.25, 1, 0.25, 0.25, 1, 1.5, 1.5, 4));
  EXPECT_THAT(
      compute(layer("Upsample", "a", "y", "upsample_param { scale_h: 1 scale_w: 2 }"), {kSquare})
          .values,
      ElementsAre(1, 1, 2, 2, 3, 3, 4, 4));
}

TEST(Unpooling, AMaskThatDoesNotFitIsRefused) {
  const std::string net = pooled("kernel_size: 2 stride: 2");
  const auto error = [](const std::string& layers, const std::vector<Array>& inputs) {
    return error_of([&] { compute(layers, inputs); });
  };
  const Array odd = random_array({1, 1, 4, 5}, 1);
  EXPECT_TRUE(mentions(error(net + layer("Upsample", "p mask", "y"), {odd}),
                       {"4x6", "4x5", "layer \"p\"", "upsample_w: 5"}));
  EXPECT_THAT(error(net + layer("Upsample", "mask p", "y"), {odd}), HasSubstr("must be the mask"));
  EXPECT_THAT(error(layer("Upsample", "a b", "y"), {kSquare, {kSquare.shape, {0, 1, 16, 3}}}),
              HasSubstr("position 16 is outside the valid range 0 to 15"));
}

TEST(Unpooling, Gradients) {
  const std::string x = input("a", {2, 3, 4, 5});
  check_gradients(x + pooled("kernel_size: 2 stride: 2") + layer("TanH", "p", "p") +
                  layer("Upsample", "p mask", "y", "upsample_param { pad_out_w: true }"));
  check_gradients(x + layer("Upsample", "a", "y"));
  for (const char* method : {"MAX", "AVE", "TILE"})
    check_gradients(x + layer("Unpooling", "a", "y",
                              concat("unpooling_param { unpool: ", method,
                                     " kernel_size: 3 stride: 2 unpool_h: 8 unpool_w: 12 }")));
}

TEST(Bn, SegNetsUsesTheBatchInBothPhasesOrNoStatistics) {
  const std::string fillers = "scale_filler { value: 2 } shift_filler { value: 1 }";
  const Array x{{2, 1, 1, 1}, {1, 5}};
  const std::string learning =
      layer("BN", "a", "y", "top: 'mean' top: 'variance' bn_param { " + fillers + " }");
  EXPECT_TRUE(close(compute(learning, {x}), {x.shape, {-1, 3}}));
  EXPECT_THAT(compute(replaced(replaced(learning, "'y'", "'z'"), "'y'", "'z'") +
                          layer("Concat", "mean variance", "y"),
                      {x})
                  .values,
              ElementsAre(3, 4));
  EXPECT_THAT(
      compute(layer("BN", "a", "y", "bn_param { bn_mode: INFERENCE " + fillers + " }"), {x}).values,
      ElementsAre(3, 11));
}

TEST(Bn, PspNetsKeepsRunningAverages) {
  TestNet net(input("x", {2, 1, 1, 1}) +
              layer("BN", "x", "y", "bn_param { slope_filler { value: 1 } momentum: 0.75 }"));
  net.set("x", {{2, 1, 1, 1}, {1, 5}});
  net.forward(0);
  net.update_statistics();
  EXPECT_TRUE(close(read(net.device(), net.parameter("y", 2).values()), {{1, 1, 1, 1}, {0.75}}));
  EXPECT_TRUE(close(read(net.device(), net.parameter("y", 3).values()), {{1, 1, 1, 1}, {1}}));
  EXPECT_THAT(error_of([] {
                compute(layer("BN", "a", "y", "bn_param { frozen: true bn_mode: LEARN }"),
                        {kSquare});
              }),
              HasSubstr("use the fields of one"));
}

TEST(Bn, Gradients) {
  for (const char* settings : {"", "bn_mode: INFERENCE", "eps: 0.001", "frozen: true"}) {
    check_gradients(input("x", {2, 3, 2, 3}) +
                    layer("BN", "x", "y", concat("bn_param { ", settings, " }")) +
                    layer("Eltwise", "x y", "z"));
  }
}

}  // namespace
}  // namespace caffe::testing
