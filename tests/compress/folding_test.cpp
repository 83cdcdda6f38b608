#include "convert/converting.hpp"

namespace caffe::testing {
namespace {

class Folding : public Converting {
 protected:
  /// Compares the folded net's "y" with the original's, and returns the log.
  static std::string fold(const std::string& layers, const std::string& expected_types) {
    SCOPED_TRACE(layers);
    const Shape shape{2, 4, 6, 5};
    fs::remove_all("m");
    write_model("m", input("x", shape) + layers);
    std::string log = succeed(
        "cd m; caffe optimize -model net.prototxt -weights weights.caffemodel -output_model "
        "out.caffemodel" +
        device_flags());
    std::vector<std::string> types;
    for (const Settings& kept : read_net("m/out.prototxt").blocks("layer"))
      types.push_back(kept.text("type"));
    EXPECT_EQ(join(types, " "), "Input " + expected_types);
    prepare_folder("m/trial");
    write_npy("m/trial/in_x.npy", random_array(shape, 3));
    predict("m/trial", "net.prototxt", "weights.caffemodel", "before", "-blobs y");
    predict("m/trial", "out.prototxt", "out.caffemodel", "after", "-blobs y");
    EXPECT_TRUE(close(read_npy("m/trial/after/y.npy"), read_npy("m/trial/before/y.npy"), 1e-4));
    return log;
  }

  static std::string filter(const std::string& type, const std::string& from, const std::string& to,
                            const std::string& more = "") {
    return layer(type, from, to,
                 concat("convolution_param { num_output: 6 kernel_size: 3 ", more, " }"));
  }
  static std::string scale(const std::string& from, const std::string& to) {
    return layer("Scale", from, to, "scale_param { bias_term: true }");
  }
};

TEST_F(Folding, WholeChainsGoIntoTheLayerBefore) {
  const std::string chain = layer("BatchNorm", "a", "b", "batch_norm_param { scale_bias: true }") +
                            scale("b", "c") + layer("Bias", "c", "y");
  fold(filter("Convolution", "x", "a", "group: 2 pad: 1 bias_term: false") + chain, "Convolution");
  fold(filter("Deconvolution", "x", "a", "group: 2 stride: 2") + chain, "Deconvolution");
  fold(layer("Flatten", "x", "rows") + filter("Convolution", "rows", "a", "group: 2") + chain,
       "Flatten Convolution");
  for (const char* transposed : {"false", "true"}) {
    fold(layer("InnerProduct", "x", "a",
               concat("inner_product_param { num_output: 3 transpose: ", transposed, " }")) +
             chain,
         "InnerProduct");
  }
}

TEST_F(Folding, OrIntoTheLayerAfter) {
  const std::string chain = layer("BatchNorm", "x", "a") + scale("a", "b");
  fold(chain + filter("Convolution", "b", "y", "group: 2"), "Convolution");
  fold(chain + layer("InnerProduct", "b", "y", "inner_product_param { num_output: 3 }"),
       "InnerProduct");
  fold(layer("Scale", "x", "b") + filter("Deconvolution", "b", "y", "pad: 1"), "Deconvolution");
}

TEST_F(Folding, NeighboursAreFoundByTheirBlobs) {
  fold(filter("Convolution", "x", "a") + filter("Convolution", "x", "b") + scale("a", "c") +
           layer("Eltwise", "b c", "y"),
       "Convolution Convolution Eltwise");
}

TEST_F(Folding, WhatWouldNotBeExactStaysAndSaysWhy) {
  const std::string first = filter("Convolution", "x", "a");
  EXPECT_THAT(
      fold(layer("Bias", "x", "a") + filter("Convolution", "a", "y", "pad: 1"), "Bias Convolution"),
      HasSubstr("pads its input with zeros"));
  EXPECT_THAT(
      fold(first + scale("a", "b") + layer("Eltwise", "a b", "y"), "Convolution Scale Eltwise"),
      HasSubstr("has other uses"));
  EXPECT_THAT(
      fold(first + layer("BatchNorm", "a", "y", "batch_norm_param { use_global_stats: false }"),
           "Convolution BatchNorm"),
      HasSubstr("each batch's own statistics"));
  EXPECT_THAT(
      fold(first + layer("Scale", "a", "y", "scale_param { axis: 2 }"), "Convolution Scale"),
      HasSubstr("another axis"));
}

TEST_F(Folding, OtherPhasesKeepTheirMeaning) {
  const std::string first = filter("Convolution", "x", "y");
  const std::string in_place = "layer { name: 's' type: 'Scale' bottom: 'y' top: 'y' ";
  EXPECT_THAT(fold(first + in_place + "include { phase: TEST } }", "Convolution Scale"),
              HasSubstr("belongs to other phases"));
  EXPECT_THAT(fold(first + layer("Exp", "y", "z", "include { phase: TRAIN }") + in_place + "}",
                   "Convolution Exp Scale"),
              HasSubstr("another phase or stage reads"));
  fold(first + in_place + "include { phase: TRAIN } }" + in_place + "include { phase: TEST } }",
       "Convolution");
}

TEST_F(Folding, ATrainedNetScoresTheSame) {
  train();
  const std::string test =
      "caffe test -iterations 6 -model net.prototxt -weights out/run_iter_6.caffemodel" +
      device_flags();
  const std::string folded = succeed(test + " -optimize_net");
  EXPECT_THAT(folded, HasSubstr("Folded 1 of 1"));
  EXPECT_NEAR(logged(folded, "Loss: "), logged(succeed(test), "Loss: "), 1e-4);
}

}  // namespace
}  // namespace caffe::testing
