// What the forks add to BatchNorm; BVLC's form is covered by the golden cases.
#include "graph/weights.hpp"
#include "support/test_net.hpp"

namespace caffe::testing {
namespace {

using BatchNormForms = InFolder;

std::string norm_net(const std::string& settings, Index channels = 1) {
  return input("x", {2, channels}) + layer("BatchNorm", "x", "y", settings);
}

float first_value(const TestNet& net, std::size_t blob) {
  return read(net.device(), net.parameter("y", blob).values()).values[0];
}

void load_blobs(const TestNet& net, const std::vector<Array>& blobs, bool nvcaffe = false) {
  write_caffemodel("w", {"", {{.name = "y", .blobs = blobs, .nvcaffe_order = nvcaffe}}});
  load_weights(net.graph(), net.device(), {"w"}, MissingWeights::kFail);
}

void train_on(TestNet& net, float a, float b) {
  net.set("x", {{2, 1}, {a, b}});
  net.forward(0);
  net.update_statistics();
}

TEST_F(BatchNormForms, AveragesStartAsACopyUnlessLoaded) {
  const std::string text =
      norm_net("batch_norm_param { scale_bias: true moving_average_fraction: 0.75 }");
  TestNet net(text);
  save_weights(net.graph(), net.device(), "untrained");
  train_on(net, 1, 3);
  EXPECT_FLOAT_EQ(first_value(net, 0), 2);
  EXPECT_FLOAT_EQ(first_value(net, 1), 2);  // unbiased
  save_weights(net.graph(), net.device(), "trained");

  for (const auto& [file, mean] : std::map<std::string, float>{{"trained", 3}, {"untrained", 6}}) {
    TestNet resumed(text);
    load_weights(resumed.graph(), resumed.device(), {file}, MissingWeights::kFail);
    train_on(resumed, 6, 6);
    EXPECT_FLOAT_EQ(first_value(resumed, 0), mean) << file;
  }
}

TEST_F(BatchNormForms, EveryDialectsBlobsGiveTheSameOutput) {
  for (const Index channels : {1, 3}) {
    const auto all = [&](float value) { return Array{{channels}, std::vector(channels, value)}; };
    const auto wide = [&](float value) { return Array{{1, channels, 1, 1}, all(value).values}; };
    const auto one = [](float value) { return Array{{1}, {value}}; };
    const auto output = [&](const char* settings, const std::vector<Array>& blobs, bool nvcaffe) {
      TestNet net(norm_net(concat("batch_norm_param { eps: 0 ", settings, " }"), channels),
                  Passes::kOn, NetPhase::kTest);
      load_blobs(net, blobs, nvcaffe);
      net.set("x", {{2, channels}, std::vector(2 * channels, 7.0F)});
      net.forward(0);
      return net.get("y").values.back();
    };
    // Mean 1 and variance 4 normalize 7 to 3; gamma 2 and beta 5 make that 11.
    EXPECT_FLOAT_EQ(output("scale_bias: true", {wide(2), wide(5), wide(1), wide(4), one(9)}, false),
                    11);
    EXPECT_FLOAT_EQ(output("scale_bias: true", {all(1), all(4), one(999), all(2), all(5)}, true),
                    11);
    for (const char* settings : {"", "scale_bias: true"}) {
      EXPECT_FLOAT_EQ(output(settings, {all(10), all(40), one(10)}, false), 3);
      EXPECT_FLOAT_EQ(output(settings, {all(1), all(4), one(0)}, false), 3);
      EXPECT_FLOAT_EQ(output(settings, {all(1), all(4), one(999)}, true), 3);
    }
    EXPECT_THAT(error_of([&] {
                  output("", {all(1), all(4), one(1), all(2), all(5)}, true);
                }),
                HasSubstr("scale_bias"));
  }
}

TEST_F(BatchNormForms, ParamBlocksReachGammaAndBetaInEitherOrder) {
  const std::map<std::vector<int>, std::vector<float>> cases = {{{}, {0, 0, 0, 1, 1}},
                                                                {{2, 3}, {0, 0, 0, 2, 3}},
                                                                {{0, 0, 0}, {0, 0, 0, 1, 1}},
                                                                {{2, 3, 0, 0}, {0, 0, 0, 2, 3}},
                                                                {{2, 3, 1, 1, 1}, {0, 0, 0, 2, 3}},
                                                                {{0, 0, 0, 2, 3}, {0, 0, 0, 2, 3}}};
  for (const auto& [written, expected] : cases) {
    std::string blocks;
    for (const int rate : written) blocks += concat("param { lr_mult: ", rate, " } ");
    const TestNet net(norm_net(blocks + "batch_norm_param { bias_filler { value: 0.5 } }"));
    for (std::size_t i = 0; i < 5; ++i)
      EXPECT_EQ(net.parameter("y", i).lr_mult, expected[i]) << blocks;
    EXPECT_EQ(first_value(net, 3), 1);
    EXPECT_EQ(first_value(net, 4), 0.5);
  }
}

}  // namespace
}  // namespace caffe::testing
