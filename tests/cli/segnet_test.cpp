// Nets as SegNet and DeconvNet write them.
#include "cli/project.hpp"
#include "support/test_net.hpp"

namespace caffe::testing {
namespace {

class SegNet : public Project {
 protected:
  void SetUp() override {
    Project::SetUp();
    succeed("paste -d ' ' images.txt labels.txt >pairs.txt");
    write_file("net.prototxt", R"(
layer {
  name: "data" type: "DenseImageData" top: "data" top: "label"
  dense_image_data_param { source: "pairs.txt" batch_size: 2 shuffle: true mirror: true crop_width: 10 crop_height: 7 }
}
layer {
  name: "conv" type: "Convolution" bottom: "data" top: "conv"
  convolution_param { num_output: 3 kernel_size: 1 weight_filler { type: "msra" } }
}
layer {
  name: "bn" type: "BN" bottom: "conv" top: "conv"
  bn_param { scale_filler { type: "constant" value: 1 } shift_filler { type: "constant" value: 0.001 } }
}
layer { name: "pool" type: "Pooling" bottom: "conv" top: "pool" top: "mask" pooling_param { kernel_size: 2 stride: 2 } }
layer { name: "up" type: "Upsample" bottom: "pool" bottom: "mask" top: "up" upsample_param { scale: 2 pad_out_h: true } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "up" bottom: "label" top: "loss" }
)");
  }
};

TEST_F(SegNet, TrainsWithNoWarningAndPredicts) {
  const std::string log =
      succeed("caffe train -solver solver.prototxt 2>&1 | grep -v 'also applies in the TEST'");
  EXPECT_THAT(log, HasSubstr("Optimization Done."));
  EXPECT_THAT(log, Not(HasSubstr("\nW")));
  succeed(
      "caffe predict -model net.prototxt -weights out/run_iter_6.caffemodel -output seen "
      "pairs.txt");
  EXPECT_EQ(load_labels("seen/5_labels.png").size(), cv::Size(20, 16));
}

TEST_F(SegNet, ImagesAndLabelsStayTogether) {
  succeed(
      "cp images/0.png 'my image.png'; cp labels/0.png 'my labels.png'; echo 'my image.png  my "
      "labels.png' >>pairs.txt");
  TestNet net(read_file("net.prototxt"), Passes::kOff);
  for (Index pass = 0; pass < 4; ++pass) {
    net.forward(pass);
    const Array images = net.get("data");
    const Array labels = net.get("label");
    ASSERT_EQ(labels.shape, (Shape{2, 1, 7, 10}));
    for (Index i = 0; i < 140; ++i)
      ASSERT_EQ(labels.values[i], static_cast<int>(images.values[i / 70 * 210 + i % 70]) % 3);
  }
}

TEST_F(SegNet, MistakesInItsSourceAreNamed) {
  succeed("echo images/0.png >>pairs.txt");
  expect_refusal("caffe train -solver solver.prototxt", {"pairs.txt:7", "label map is missing"});
  edit("net.prototxt", "  dense_image", "  transform_param { crop_size: 4 } dense_image");
  expect_refusal("caffe train -solver solver.prototxt", {"net.prototxt:4", "crop_height"});
}

TEST_F(SegNet, DeconvNetsOldSyntaxLoads) {
  const std::string net = R"(input: 'data' input_dim: [1, 2, 4, 4]
    layers { bottom: 'data' top: 'data' name: 'bn' type: BN blobs_lr: 1 blobs_lr: 2 weight_decay: 1 weight_decay: 0
      bn_param { scale_filler { type: 'constant' value: 2 } shift_filler { type: 'constant' value: 1 } bn_mode: INFERENCE } }
    layers { bottom: 'data' top: 'pool' top: 'mask' name: 'pool' type: POOLING pooling_param { pool: MAX kernel_size: 2 stride: 2 } }
    layers { type: UNPOOLING bottom: 'pool' bottom: 'mask' top: 'y' name: 'unpool'
      unpooling_param { unpool: MAX kernel_size: 2 stride: 2 unpool_size: 4 } })";
  TestNet old(net);
  old.set("data", {{1, 2, 4, 4}, std::vector<float>(32, 1)});
  old.forward(0);
  EXPECT_EQ(std::ranges::count(old.get("y").values, 3), 8);
  EXPECT_EQ(old.parameter("bn", 1).lr_mult, 2);
}

}  // namespace
}  // namespace caffe::testing
