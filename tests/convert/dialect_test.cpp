#include "convert/converting.hpp"
#include "graph/parameters.hpp"
#include "transform/synthetic_data.hpp"

namespace caffe::testing {
namespace {

class Dialects : public Converting {
 protected:
  /// Both forms of BatchNorm in place, and types that the other Caffes know by other names.
  static void write_mixed_model() {
    write_model("m", input("x", {2, 3, 6, 6}) + R"(
layer { name: 'first' type: 'BatchNorm' bottom: 'x' top: 'x' }
layer { name: 'a "b"' type: 'ConvolutionDepthwise' bottom: 'x' top: 'x' convolution_param { kernel_size: 3 engine: CUDNN } }
layer { name: 'bn' type: 'BatchNorm' bottom: 'x' top: 'x' batch_norm_param { scale_bias: true eps: 0.01 } }
layer { name: 'relu' type: 'ReLU' bottom: 'x' top: 'x' forward_type: FLOAT }
layer { name: 'y' type: 'CuDNNDeconvolution' bottom: 'x' top: 'y' convolution_param { num_output: 2 kernel_size: 2 stride: 2 } })");
    prepare_folder("m/trial");
    write_npy("m/trial/in_x.npy", random_array({2, 3, 6, 6}, 1));
    predict("m/trial", "net.prototxt", "weights.caffemodel", "before");
  }

  static std::string blob_shapes(const std::string& layer_name) {
    std::vector<Shape> shapes;
    for (const LayerWeights& weights : read_caffemodel("m/out.caffemodel").layers) {
      if (weights.name == layer_name)
        std::ranges::transform(weights.blobs, std::back_inserter(shapes), &Array::shape);
    }
    return join(shapes, " ");
  }
};

TEST_F(Dialects, EachHasItsBatchNormAndTheSameOutputs) {
  write_mixed_model();
  for (const auto& [target, shapes] :
       {std::pair("bvlc", "3 3 1"),
        {"jacinto-0.17", "3 3 1 3 3"},
        {"jacinto-0.15", "1x3x1x1 1x3x1x1 1x3x1x1 1x3x1x1 1x1x1x1"}}) {
    SCOPED_TRACE(target);
    succeed(convert("m", concat("-to ", target)));
    EXPECT_EQ(blob_shapes("bn"), shapes);
    EXPECT_THAT(read_file("m/out.prototxt"),
                Not(::testing::ContainsRegex("Depthwise|CuDNN|engine|forward_type")));
    predict("m/trial", "out.prototxt", "out.caffemodel", "after");
    EXPECT_TRUE(close(read_npy("m/trial/after/y.npy"), read_npy("m/trial/before/y.npy")));
  }
  for (const Settings& spec : read_net("m/out.prototxt").blocks("layer")) {
    if (spec.text("type") != "BatchNorm") continue;
    EXPECT_NE(spec.texts("top"), spec.texts("bottom")) << "0.15 cannot run it in place";
  }
}

TEST_F(Dialects, OpenCvRunsTheBvlcForm) {
  SKIP_WITHOUT_PEERS();
  write_mixed_model();
  succeed(convert("m", "-to bvlc"));
  run_elsewhere("opencv", {"m"});
  EXPECT_TRUE(close(read_npy("m/trial/opencv_output.npy"), read_npy("m/trial/before/y.npy"), 1e-4));
}

TEST_F(Dialects, OpenCvRunsTheReferenceNet) {
  SKIP_WITHOUT_PEERS();
  prepare_folder("m/trial");
  fs::copy(source_path("models/reference/train_val.prototxt"), "m/net.prototxt");
  const Executor net(
      with_synthetic_data(describe_text(read_file("m/net.prototxt")), {2, 3, 24, 24}),
      test_context(), {});
  for (const ParameterPointer& parameter : distinct_parameters(net.graph())) {
    if (parameter->kind == ParameterSpec::Kind::kWeights) continue;
    Array values = random_array(parameter->values().shape, 1);
    for (float& value : values.values) value = 1 + value / 4;
    write(net.device(), values.values, parameter->values());
  }
  save_weights(net.graph(), net.device(), "m/weights.caffemodel");
  write_npy("m/trial/in_data.npy", random_array({1, 3, 48, 40}, 2));
  predict("m/trial", "net.prototxt", "weights.caffemodel", "ours");
  succeed(convert("m", "-to bvlc"));
  run_elsewhere("opencv", {"m"});
  EXPECT_TRUE(close(read_npy("m/trial/opencv_output.npy"),
                    read_npy(fs::directory_iterator("m/trial/ours")->path()), 1e-4));
}

TEST_F(Dialects, EverySettingWithAnEffectIsKept) {
  write_model("m", input("x", {1, 2, 4, 4}) + layer("Dropout", "x", "d", "phase: TRAIN") +
                       layer("PriorBox", "d x", "y",
                             "prior_box_param { min_size: 2 aspect_ratio: 2 flip: false }"));
  succeed(convert("m", "-to jacinto-0.17"));
  EXPECT_TRUE(mentions(read_file("m/out.prototxt"), {"phase: TRAIN", "flip: false"}));
}

TEST_F(Dialects, ATrainingNetBecomesItsDeployNet) {
  train();
  succeed(
      "caffe convert -model net.prototxt -weights out/run_iter_6.caffemodel -to bvlc -output "
      "deploy/net");
  const std::string deploy = read_file("deploy/net.prototxt");
  EXPECT_TRUE(mentions(
      deploy, {"\"Input\"", "dim: 1 dim: 3 dim: 16 dim: 20", "* 0.01", "mean 128, 128, 128"}));
  EXPECT_THAT(deploy, Not(::testing::ContainsRegex("Loss|Accuracy|label|filler")));
  succeed(
      "caffe predict -model net.prototxt -weights out/run_iter_6.caffemodel -blobs up -output a "
      "images/0.png && "
      "caffe predict -model deploy/net.prototxt -weights deploy/net.caffemodel -mean_value 128 "
      "-scale 0.01 -blobs up -output b images/0.png");
  EXPECT_TRUE(close(read_npy("b/up.npy"), read_npy("a/up.npy")));
}

TEST_F(Dialects, WhatTheTargetLacksIsRefusedAndInputsAreNotOverwritten) {
  write_model("m", input("x", {1, 2, 5, 5}) +
                       layer("Pooling", "x", "p",
                             "pooling_param { kernel_size: 2 stride: 2 round_mode: FLOOR }") +
                       layer("Reverse", "p", "y"));
  expect_refusal(convert("m", "-to jacinto-0.17"), {"layer \"y\"", "0.17 has no Reverse"});
  expect_refusal(convert("m", "-to bvcl"), {"\"bvlc\""});
  EXPECT_FALSE(fs::exists("m/out.caffemodel") || fs::exists("m/out.prototxt"));
  expect_refusal(convert("m", "-to bvlc -output net"), {"overwrite", "net.prototxt"});
  succeed(convert("m", "-to jacinto-0.17 -blobs p"));
  EXPECT_THAT(read_file("m/out.prototxt"), HasSubstr("torch_pooling: true"));
}

}  // namespace
}  // namespace caffe::testing
