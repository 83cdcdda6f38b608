#include <set>

#include "caffe/net.hpp"
#include "convert/converting.hpp"

namespace caffe::testing {
namespace {

class Quantizing : public Converting {
 protected:
  /// An inner product of "x" with these weights, which quantization treats as `settings` say.
  static Net product(const std::vector<float>& weights, const std::string& settings) {
    const Index count = std::ssize(weights);
    write_file("product.prototxt",
               concat("force_backward: true quantize: true net_quantization_param { ", settings,
                      " }", input("x", {count, count}),
                      layer("InnerProduct", "x", "y", "inner_product_param { num_output: 1 }")));
    Net net("product.prototxt", {.run = test_options(1)});
    net.set_parameter("y", 0, {{1, count}, weights});
    Array identity{{count, count}, std::vector<float>(count * count)};
    for (Index i = 0; i < count; ++i) identity.values[i * count + i] = 1;
    net.set_input("x", identity);
    net.forward();
    return net;
  }

  static std::string quantize(const std::string& flags = "") {
    return succeed(
        "caffe quantize -model net.prototxt -weights out/run_iter_6.caffemodel -iterations 6 "
        "-output_model int8.caffemodel " +
        flags + device_flags());
  }

  static double loss_of(const std::string& net, const std::string& weights) {
    return logged(succeed(concat("caffe test -iterations 6 -model ", net, " -weights ", weights,
                                 device_flags())),
                  "Loss: ");
  }

  static std::size_t distinct(const Array& array) {
    return std::set(array.values.begin(), array.values.end()).size();
  }
};

TEST_F(Quantizing, QuantParamsMatchTheirFormulasAndKeepZero) {
  const std::vector<float> weights{-0.3F, 0, 0.12F, 0.5F};
  const auto fake_quantized = [&](const std::string& settings) {
    return product(weights, "quantize_activations: false bitwidth_weights: 3 " + settings)
        .blob("y");
  };
  const auto steps = [](float step, std::vector<float> counts) {
    for (float& count : counts) count *= step;
    return Array{{4, 1}, counts};
  };
  EXPECT_TRUE(close(fake_quantized(""), steps(0.8F / 7, {-3, 0, 1, 4})));
  EXPECT_EQ(fake_quantized("").values[1], 0);
  EXPECT_TRUE(close(fake_quantized("apply_offset_weights: false"), steps(0.5F / 3, {-2, 0, 1, 3})));
  EXPECT_TRUE(close(fake_quantized("apply_offset_weights: false power2_scale_weights: true"),
                    steps(0.125F, {-2, 0, 1, 3})));
  EXPECT_TRUE(close(fake_quantized("ignored_layer_names: 'y'"), steps(1, weights)));
  EXPECT_TRUE(close(product({0, 0, 0, 0}, "").blob("y"), steps(0, weights)));
}

TEST_F(Quantizing, Relu6IsQuantizedInPlaceOfTheLayerBeforeIt) {
  write_file(
      "clipped.prototxt",
      "quantize: true net_quantization_param { quantize_weights: false bitwidth_activations: 2 "
      "range_expansion_factor: 1 }" +
          input("x", {4, 1}) +
          layer("InnerProduct", "x", "sum",
                "inner_product_param { num_output: 1 weight_filler { value: 1 } }") +
          layer("ReLU6", "sum", "y"));
  Net net("clipped.prototxt", {.run = test_options(1)});
  net.set_input("x", {{4, 1}, {-100, 2.2F, 3.9F, 100}});
  net.forward();
  EXPECT_THAT(net.blob("y").values, ElementsAre(0, 2, 4, 6));
}

TEST_F(Quantizing, RangesLagBehindThePasses) {
  Net net = product({1, 3},
                    "quantize_weights: false bitwidth_activations: 2 range_expansion_factor: 1 "
                    "range_update_factor: 0.5");
  net.set_parameter("y", 0, {{1, 2}, {1.2F, 9}});
  net.forward();
  EXPECT_THAT(net.blob("y").values, ElementsAre(1, 3));
  net.forward();
  EXPECT_THAT(net.blob("y").values, ElementsAre(2, 6));
}

TEST_F(Quantizing, GradientsGoStraightThroughToFloatWeights) {
  const std::vector<float> weights{0.26F, 1};
  Net net = product(weights, "bitwidth_weights: 2 bitwidth_activations: 2");
  net.set_gradient("y", {{2, 1}, {5, 7}});
  net.backward();
  EXPECT_THAT(net.parameter_gradients("y")[0].values, ElementsAre(5, 7));
  EXPECT_TRUE(close(net.gradient("x"), {{2, 2}, {5.0F / 3, 5, 7.0F / 3, 7}}));
  EXPECT_EQ(net.parameters("y")[0].values, weights);
}

TEST_F(Quantizing, TestsLeaveTheTrainingAloneAndResumingIsExact) {
  edit("net.prototxt", "layer", "quantize: true layer");
  const std::string flags = device_flags() + " -deterministic";
  train(flags);
  fs::rename("out", "first");
  const Array expected = weights_in("first/run_iter_6.caffemodel");
  EXPECT_GT(distinct(expected), 200);
  train(flags + " -snapshot first/run_iter_2.solverstate");
  EXPECT_TRUE(close(weights_in("out/run_iter_6.caffemodel"), expected, 0));
  edit("solver.prototxt", "test_iter: 6 test_interval: 3", "");
  train(flags);
  EXPECT_TRUE(close(weights_in("out/run_iter_6.caffemodel"), expected, 0));
}

TEST_F(Quantizing, TestSavesItsQuantParamsInJacintosForm) {
  train();
  const double in_floats = loss_of("net.prototxt", "out/run_iter_6.caffemodel");
  edit("net.prototxt", "layer",
       "quantize: true net_quantization_param { bitwidth_weights: 4 } layer");
  succeed(
      "caffe test -iterations 6 -model net.prototxt -weights out/run_iter_6.caffemodel "
      "-optimize_net -output_model saved.caffemodel" +
      device_flags());
  EXPECT_TRUE(mentions(read_file("saved.prototxt"),
                       {"qparam_in", "qparam_w", "qparam_out", "scale_target", "bitwidth: 4"}));
  EXPECT_LE(distinct(weights_in("saved.caffemodel", "conv")), 16 + 6);
  // The saved net must reproduce what quantization does to the loss, so a float net would fail.
  const double quantized = loss_of("net.prototxt", "out/run_iter_6.caffemodel");
  EXPECT_LT(std::abs(loss_of("saved.prototxt", "saved.caffemodel") - quantized),
            std::abs(in_floats - quantized) / 10);
}

TEST_F(Quantizing, CalibrationCostsLessWithMoreBits) {
  train();
  const double in_floats = loss_of("net.prototxt", "out/run_iter_6.caffemodel");
  const auto cost = [&](const std::string& flags) {
    EXPECT_TRUE(mentions(quantize(flags), {"Folded 1 of 1", "conv", "up", "acc"}));
    return std::abs(loss_of("int8.prototxt", "int8.caffemodel") - in_floats);
  };
  for (const char* flags : {"", "-percentile 100", "-per_channel", "-power_of_two"})
    EXPECT_LT(cost(flags), 2e-3) << flags;
  EXPECT_GT(cost("-weight_bits 2 -activation_bits 2"), 2e-3);
  EXPECT_LE(distinct(weights_in("int8.caffemodel", "conv")), 3 + 6);
}

TEST_F(Quantizing, RangesComeOnlyFromDataThatSuitTheNet) {
  edit("net.prototxt", "layer {\n  name: \"conv\"",
       "layer { name: 'p' type: 'Power' bottom: 'data' top: 'data' include { phase: TRAIN } } "
       "layer { name: 'conv'");
  train();
  EXPECT_THAT(quantize(), HasSubstr("calibration uses the TEST phase's data"));
  write_model("m", "quantize: true " + input("x", {1, 2}) + layer("ReLU", "x", "y"));
  expect_refusal("caffe test -model m/net.prototxt -weights m/weights.caffemodel -output_model o",
                 {"nothing fills the input"});
}

TEST_F(Quantizing, FineTuningWinsBackWhatFewBitsCost) {
  train();
  quantize("-weight_bits 3 -activation_bits 4");
  const double before = loss_of("int8.prototxt", "int8.caffemodel");
  write_file("solver.prototxt",
             "net: 'int8.prototxt' base_lr: 0.05 lr_policy: 'fixed' momentum: "
             "0.9 max_iter: 60 snapshot_prefix: 'tuned' random_seed: 1");
  train("-weights int8.caffemodel" + device_flags());
  EXPECT_LT(loss_of("int8.prototxt", "tuned_iter_60.caffemodel"), before - 0.005);
  EXPECT_GT(distinct(weights_in("tuned_iter_60.caffemodel", "conv")), 100);
}

using QuantizedOnnx = Quantizing;

// The class with the highest score at each pixel of one NCHW image.
std::vector<Index> best_classes(const Array& scores) {
  const Index pixels = scores.shape.count(2, 4);
  std::vector<Index> best(pixels);
  for (Index i = 0; i < pixels; ++i) {
    for (Index c = 1; c < scores.shape[1]; ++c) {
      if (scores.values[c * pixels + i] > scores.values[best[i] * pixels + i]) best[i] = c;
    }
  }
  return best;
}

TEST_F(QuantizedOnnx, OnnxRuntimePicksTheSameClasses) {
  SKIP_WITHOUT_PEERS();
  train();
  for (const char* flags : {"", "-per_channel"}) {
    quantize(flags);
    prepare_folder("m/trial");
    succeed("caffe convert -model int8.prototxt -weights int8.caffemodel -to onnx -output m/out");
    EXPECT_TRUE(mentions(read_file("m/out.onnx"), {"QuantizeLinear", "DequantizeLinear"}));
    write_npy("m/trial/in_data.npy", random_array({1, 3, 64, 64}, 1));
    predict("m/trial", "../int8.prototxt", "../int8.caffemodel", "ours", "-blobs up");
    run_elsewhere("onnxruntime", {"m"});
    const Array ours = read_npy("m/trial/ours/up.npy");
    const Array theirs = read_npy("m/trial/onnxruntime_up.npy");
    ASSERT_EQ(theirs.shape, ours.shape);
    // A value on the edge between two integers may round either way.
    const auto share_equal = [](const auto& a, const auto& b) {
      double same = 0;
      for (std::size_t i = 0; i < a.size(); ++i) same += std::abs(a[i] - b[i]) < 1e-5 ? 1 : 0;
      return same / static_cast<double>(a.size());
    };
    EXPECT_GE(share_equal(ours.values, theirs.values), 0.99) << flags;
    const std::vector<Index> classes = best_classes(ours);
    EXPECT_THAT(std::set(classes.begin(), classes.end()), ElementsAre(0, 1, 2)) << flags;
    EXPECT_GE(share_equal(classes, best_classes(theirs)), 0.999) << flags;

    succeed("caffe predict -model m/out.onnx -output imported m/trial/in_data.npy");
    EXPECT_GE(share_equal(ours.values, read_npy("imported/up.npy").values), 0.999) << flags;
  }
}

}  // namespace
}  // namespace caffe::testing
