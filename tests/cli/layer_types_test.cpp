// Commands that decide by a type's description treat all types of a kind alike.
#include "caffe/custom_layer.hpp"
#include "caffe/net.hpp"
#include "cli/project.hpp"
#include "compress/quantization_points.hpp"
#include "convert/dialect.hpp"
#include "runtime/runtime.hpp"
#include "support/test_net.hpp"

namespace caffe::testing {
namespace {

using LayerTypeRows = Project;

TEST_F(LayerTypeRows, PredictAppliesNoSecondSoftmax) {
  // The scores are ln 1, ln 1 and ln 8, whatever the image.
  const std::string scores =
      input("data", {1, 3, 4, 4}) +
      layer("Convolution", "data", "scores", "convolution_param { num_output: 3 kernel_size: 4 }");
  write_file("scores.prototxt", scores);
  Net net("scores.prototxt");
  net.set_parameter("scores", 1, {{3}, {0, 0, std::log(8.0F)}});
  net.save_weights("scores.caffemodel");
  const auto predict = [&](const std::string& tail) {
    write_file("tail.prototxt", scores + tail);
    return succeed(
        "caffe predict -model tail.prototxt -weights scores.caffemodel -output o images/0.png");
  };
  const std::string softmax = layer("Softmax", "scores", "p");
  for (const std::string& tail :
       {std::string(), layer("Flatten", "scores", "y"), softmax,
        softmax + layer("Flatten", "p", "y"),
        softmax + layer("Dropout", "p", "p") +
            layer("Reshape", "p", "y", "reshape_param { shape { dim: [0, -1] } }"),
        softmax + layer("Pooling", "p", "y", "pooling_param { pool: AVE global_pooling: true }"),
        softmax + layer("Softmax", "scores", "q") +
            layer("Eltwise", "p q", "y", "eltwise_param { coeff: [0.5, 0.5] }"),
        softmax + layer("Softmax", "scores", "q") + layer("Eltwise", "p q", "sum") +
            layer("Power", "sum", "y", "power_param { scale: 0.5 }"),
        softmax + layer("Log", "p", "y")}) {
    EXPECT_THAT(predict(tail), HasSubstr("0.8000  class 2")) << tail;
  }
  EXPECT_THAT(predict(layer("Sigmoid", "scores", "y")), HasSubstr("0.8889  class 2"));
}

TEST_F(LayerTypeRows, NoOtherCaffeHasAUsersOwnType) {
  struct Identity final : CustomLayer {
    void reshape(const Blobs& bottom, const Blobs& top) override {
      top[0]->reshape(bottom[0]->shape());
    }
    void forward(const Blobs& bottom, const Blobs& top) override {
      std::copy_n(bottom[0]->data(), bottom[0]->count(), top[0]->data());
    }
  };
  const Runtime runtime(RunOptions{
      .layer_types = {{"Mine", [](const LayerInfo&) { return std::make_unique<Identity>(); }}}});
  const Deployment net(describe_text(input("x", {1, 2}) + layer("Mine", "x", "y"), NetPhase::kTest),
                       runtime.context(), {});
  for (const Dialect dialect : {kBvlc, kJacinto015, kJacinto017})
    EXPECT_THAT(error_of([&] { write_dialect(net, dialect, "other", {}); }),
                HasSubstr("has no Mine layer"));
  EXPECT_FALSE(fs::exists("other.prototxt"));
}

TEST_F(LayerTypeRows, QuantizationPointsAreTheSameForEveryFormOfALayer) {
  const auto points = [](const char* convolution, const char* norm) {
    const std::string settings = "convolution_param { num_output: 2 kernel_size: 1 }";
    const TestNet net(input("x", {1, 2, 3, 3}) + layer(norm, "x", "a") +
                      layer(convolution, "a", "b", settings) + layer(norm, "b", "c") +
                      layer(convolution, "c", "d", settings) + layer(norm, "d", "e") +
                      layer("ReLU", "e", "f"));
    std::string names;
    for (const ValueId id : quantization_points(net.graph(), {}))
      names += net.graph().values[id].name;
    return names;
  };
  for (const char* convolution : {"Convolution", "DepthwiseConvolution", "ConvolutionDepthwise"}) {
    for (const char* norm : {"BatchNorm", "BN"})
      EXPECT_EQ(points(convolution, norm), "cf") << convolution << norm;
  }
}

TEST_F(LayerTypeRows, EveryClassLossHasItsLabelsValidatedThroughAReshape) {
  write_file("list.txt", "images/0.png 1\nimages/1.png 7\n");
  for (const char* type : {"SoftmaxWithLoss", "HingeLoss", "MultinomialLogisticLoss"}) {
    write_file(
        "classes.prototxt",
        layer("ImageData", "", "data", "top: 'label' image_data_param { source: 'list.txt' }") +
            layer("InnerProduct", "data", "fc", "inner_product_param { num_output: 3 }") +
            layer("Reshape", "label", "flat", "reshape_param { shape { dim: -1 } }") +
            layer(type, "fc flat", "loss"));
    for (const char* command : {"check", "time -iterations 1"}) {
      const Outcome outcome = shell(concat("caffe ", command, " -model classes.prototxt"));
      EXPECT_EQ(outcome.status, 1);
      EXPECT_TRUE(mentions(outcome.output, {"label 7", "images/1.png"})) << type;
      EXPECT_THAT(outcome.output, Not(HasSubstr("Benchmark begins")));
    }
  }
}

TEST_F(LayerTypeRows, AMetricWithoutTheLossesIgnoreLabelGetsAWarningInEitherOrder) {
  const std::string net = input("x", {2, 3}) + input("label", {2});
  const std::string loss =
      layer("SoftmaxWithLoss", "x label", "loss", "loss_param { ignore_label: 0 }");
  const std::string metric = layer("Accuracy", "x label", "accuracy");
  for (const std::string& layers : {loss + metric, metric + loss}) {
    write_file("order.prototxt", net + layers);
    EXPECT_THAT(shell("caffe check -model order.prototxt").output,
                HasSubstr("it has no ignore_label"));
  }
}

TEST_F(LayerTypeRows, TheLintFindsATypeNameOutsideTheLayers) {
  fs::create_directories("src/layers");
  fs::create_directories("src/check");
  fs::copy(source_path("src/layers/layer_types.cpp"), "src/layers");
  const std::string lint = concat("python3 '", source_path("scripts/lint_type_names.py"), "' src");
  succeed(lint);
  write_file("src/check/list.cpp",
             "if (type == \"Flatten\") {}\nif (type.ends_with(\"Loss\")) {}\n");
  const Outcome outcome = shell(lint);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(mentions(outcome.output, {"check/list.cpp:1", "check/list.cpp:2"}));
}

}  // namespace
}  // namespace caffe::testing
