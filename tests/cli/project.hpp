#pragma once

#include "format/stored.hpp"
#include "support/support.hpp"

namespace caffe::testing {

/// A user's folder: a few image pairs, net.prototxt and solver.prototxt, all in working order.
class Project : public InFolder {
 protected:
  void SetUp() override {
    InFolder::SetUp();
    write_pairs(6, 20, 16, 3);
    write_file("net.prototxt", R"(name: "small"
layer {
  name: "data" type: "ImageLabelListData" top: "data" top: "label"
  transform_param { crop_size: 12 mirror: true mean_value: 128 scale: 0.01 }
  image_label_data_param {
    image_list_path: "images.txt"
    label_list_path: "labels.txt"
    batch_size: 4 shuffle: true scale_prob: 0.5 scale_min: 0.8 scale_max: 1.2
  }
  include { phase: TRAIN }
}
layer {
  name: "data" type: "ImageLabelListData" top: "data" top: "label"
  transform_param { mean_value: 128 scale: 0.01 }
  image_label_data_param { image_list_path: "images.txt" label_list_path: "labels.txt" }
  include { phase: TEST }
}
layer {
  name: "conv" type: "Convolution" bottom: "data" top: "conv"
  convolution_param {
    num_output: 6 kernel_size: 3 pad: 1 stride: 2
    group: 1
    weight_filler { type: "msra" }
  }
}
layer { name: "bn" type: "BatchNorm" bottom: "conv" top: "conv" }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
layer { name: "drop" type: "Dropout" bottom: "conv" top: "conv" }
layer {
  name: "up" type: "Deconvolution" bottom: "conv" top: "up"
  convolution_param { num_output: 3 kernel_size: 2 stride: 2 weight_filler { type: "xavier" } }
}
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "up" bottom: "label" top: "loss" }
layer { name: "acc" type: "Accuracy" bottom: "up" bottom: "label" top: "acc" include { phase: TEST } }
layer { name: "iou" type: "IOUAccuracy" bottom: "up" bottom: "label" top: "iou" include { phase: TEST } }
layer { name: "m" type: "SegmentationAccuracy" bottom: "up" bottom: "label" top: "m" include { phase: TEST } }
)");
    write_file("solver.prototxt", R"(net: "net.prototxt"
base_lr: 0.1 momentum: 0.9 weight_decay: 0.001
lr_policy: "step" gamma: 0.5 stepsize: 4
max_iter: 6
display: 3 test_iter: 6 test_interval: 3
snapshot: 2 snapshot_prefix: "out/run"
random_seed: 5
)");
  }

  static void edit(const std::string& file, const std::string& from, const std::string& to) {
    write_file(file, replaced(read_file(file), from, to));
  }

  static std::string train(const std::string& flags = "") {
    return succeed("caffe train --solver=solver.prototxt " + flags);
  }

  /// An epoch is two iterations. The large `delta` keeps Adam from amplifying rounding errors.
  static void use_modern_recipe() {
    write_file("net.prototxt", read_file("net.prototxt") + R"(
layer { name: "dice" type: "DiceLoss" bottom: "up" bottom: "label" top: "dice" loss_param { ignore_label: 255 } }
layer { name: "focal" type: "FocalLoss" bottom: "up" bottom: "label" top: "focal"
        loss_param { ignore_label: 255 label_smoothing: 0.1 } })");
    write_file("solver.prototxt", R"(net: "net.prototxt" type: "AdamW" delta: 0.01 base_lr: 0.02
weight_decay: 0.1 lr_policy: "cosine" max_epochs: 5 display: 1 ema_decay: 0.8 random_seed: 5
test_whole_set: true test_interval_epochs: 1 snapshot_best: "loss"
snapshot_epochs: 2 snapshot_prefix: "out/run")");
  }

  static void expect_exact_resumption(const std::string& command) {
    fs::remove_all("out");
    succeed(command);
    fs::rename("out", "first");
    succeed(command + " -snapshot first/run_iter_4.solverstate");
    for (const std::string name : {"/run_iter_8.caffemodel", "/run_best.caffemodel"})
      EXPECT_TRUE(close(weights_in("out" + name), weights_in("first" + name), 0)) << name;
  }

  /// All blobs of a caffemodel, or those of one layer, end to end.
  static Array weights_in(const std::string& path, const std::string& only = "") {
    std::vector<float> values;
    for (const LayerWeights& layer : read_caffemodel(path).layers) {
      if (!only.empty() && layer.name != only) continue;
      for (const Array& blob : layer.blobs)
        values.insert(values.end(), blob.values.begin(), blob.values.end());
    }
    return {{std::ssize(values)}, values};
  }

  /// Exit status 1, and one message, on the last line, with all of `parts`.
  static void expect_refusal(const std::string& command, const std::vector<std::string>& parts) {
    const Outcome outcome = shell(command);
    EXPECT_EQ(outcome.status, 1) << outcome.output;
    const std::vector<std::string> lines = split(outcome.output, '\n');
    ASSERT_FALSE(lines.empty());
    EXPECT_TRUE(lines.back().starts_with("error: ")) << outcome.output;
    EXPECT_TRUE(mentions(lines.back(), parts));
  }
};

}  // namespace caffe::testing
