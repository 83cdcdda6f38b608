// Nets with fixed weights that tell dark pixels (class 0) from light ones (class 1).
#include "caffe/net.hpp"
#include "support/test_net.hpp"

namespace caffe::testing {
namespace {

class Predict : public InFolder {
 protected:
  /// `rest` goes on from the blob "shade"; images have an edge at `edge`.
  static void prepare(const std::string& rest, int side, int edge) {
    const std::string shade =
        layer("Convolution", "data", "shade", "convolution_param { num_output: 2 kernel_size: 1 }");
    write_file("net.prototxt", input("data", {1, 1, 64, 64}) + shade);
    Net net("net.prototxt");
    net.set_parameter("shade", 0, {{2}, {0, 1}});
    net.set_parameter("shade", 1, {{2}, {100, 0}});
    net.save_weights("weights");
    write_file("net.prototxt", input("data", {1, 1, 64, 64}) + shade + rest);
    cv::Mat image(side, side + 3, CV_8UC1, cv::Scalar(0));
    image.colRange(edge, image.cols) = 200;
    save_image("a.png", image);
  }

  static Outcome predict(const std::string& flags = "") {
    return shell("caffe predict -model net.prototxt -weights weights -output out a.png " + flags);
  }

  static void expect_the_edge(const std::string& flags = "") {
    const Outcome outcome = predict(flags);
    ASSERT_EQ(outcome.status, 0) << outcome.output;
    EXPECT_TRUE(same_pixels(load_labels("out/a_labels.png"), load_labels("a.png") / 200));
  }
};

TEST_F(Predict, ACoarseOutputIsAlignedWithTheImage) {
  prepare(layer("Pooling", "shade", "out", "pooling_param { pool: AVE kernel_size: 8 stride: 8 }"),
          33, 24);
  expect_the_edge();
}

TEST_F(Predict, UnpaddedWindowsGetAMargin) {
  prepare(layer("Pooling", "shade", "out", "pooling_param { pool: AVE kernel_size: 17 }"), 40, 14);
  expect_the_edge();
}

TEST_F(Predict, AnAuxiliaryLossIsPassedOverUnlessNamed) {
  prepare(input("label", {1, 1, 64, 64}) +
              layer("Pooling", "label", "same", "pooling_param { kernel_size: 1 }") +
              layer("SoftmaxWithLoss", "shade same", "loss") +
              layer("Eltwise", "shade shade", "inverted", "eltwise_param { coeff: [-1, -1] }") +
              layer("SoftmaxWithLoss", "inverted label", "auxiliary", "loss_weight: 0.1"),
          20, 7);
  expect_the_edge();
  predict("-scores inverted");
  EXPECT_EQ(load_labels("out/a_labels.png").at<uchar>(0), 1);
}

TEST_F(Predict, AFinalArgMaxGivesWayToItsScores) {
  prepare(layer("Pooling", "shade", "mean", "pooling_param { pool: AVE global_pooling: true }") +
              layer("ArgMax", "mean", "best", "argmax_param { top_k: 2 out_max_val: true }"),
          20, 2);
  EXPECT_THAT(predict().output, HasSubstr("a.png\n  1.0000  class 1\n  0.0000  class 0\n"));
}

TEST_F(Predict, ASecondInputIsRefusedByName) {
  prepare(input("prior", {1, 2, 64, 64}) + layer("Eltwise", "shade prior", "out"), 20, 7);
  const Outcome outcome = predict();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.output, HasSubstr("needs \"prior\""));
  succeed("caffe time -model net.prototxt -synthetic 1,3,64,64 -iterations 1");
}

}  // namespace
}  // namespace caffe::testing
