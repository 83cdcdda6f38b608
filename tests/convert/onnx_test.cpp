// Exports, run in ONNX Runtime.
#include "convert/converting.hpp"
#include "format/onnx_metadata.hpp"

namespace caffe::testing {
namespace {

bool has_detection_or_recurrence(const std::string& path) {
  return std::ranges::any_of(read_net(path).blocks("layer"), [](const Settings& layer) {
    const Category category = layer_type(layer.text("type")).category;
    return category == Category::kRecurrent || category == Category::kDetectionOutput;
  });
}

class Onnx : public Converting {
 protected:
  /// Leaves the outputs in TRIAL/imported. The export has only the inputs that it needs.
  static void predict_from_export(const fs::path& trial, const std::string& flags) {
    const std::string model = read_file(trial / "../out.onnx");
    std::string command =
        concat("cd ", trial, " && caffe predict -model ../out.onnx -output imported ", flags);
    for (const fs::path& file : fs::directory_iterator(trial)) {
      const std::string stem = file.stem();
      if (stem.starts_with("in_") && model.find(kShapeKey + stem.substr(3)) != std::string::npos)
        command += concat(" -input ", stem.substr(3), "=", file.filename());
    }
    succeed(command);
  }

  /// Every trial of every folder must give the same there as here, and when it is imported again.
  static void expect_agreement(const std::vector<std::string>& folders,
                               const std::string& flags = "") {
    run_elsewhere("onnxruntime", folders);
    for (const std::string& folder : folders) {
      SCOPED_TRACE(read_file(folder + "/net.prototxt"));
      const bool is_importable = !has_detection_or_recurrence(folder + "/net.prototxt");
      for (const fs::path& trial : fs::directory_iterator(folder)) {
        if (!fs::is_directory(trial)) continue;
        predict(trial, "net.prototxt", "weights.caffemodel", "ours", flags);
        if (is_importable) predict_from_export(trial, flags);
        for (const fs::path& ours : fs::directory_iterator(trial / "ours")) {
          if (is_importable) {
            EXPECT_TRUE(close(read_npy(trial / "imported" / ours.filename()), read_npy(ours), 1e-4))
                << ours << ", imported again";
          }
          EXPECT_TRUE(close(read_npy(trial / ("onnxruntime_" + ours.filename().string())),
                            read_npy(ours), 1e-4))
              << ours;
        }
      }
    }
  }

  /// Each net is exported at the first shape of "x", and run at all of them.
  static void check_nets(const std::vector<std::string>& nets, const std::vector<Shape>& shapes) {
    std::vector<std::string> folders;
    for (const std::string& net : nets) {
      const std::string& folder = folders.emplace_back(concat("net", folders.size()));
      write_model(folder, input("x", shapes[0]) + net);
      succeed(convert(folder, "-to onnx"));
      for (const Shape& shape : shapes) {
        prepare_folder(concat(folder, '/', shape));
        write_npy(concat(folder, '/', shape, "/in_x.npy"), random_array(shape, 3));
      }
    }
    expect_agreement(folders);
  }
};

std::string one(const std::string& type, const std::string& settings = "") {
  return layer(type, "x", "y", settings);
}

TEST_F(Onnx, LayersFollowTheBatchAndImageSize) {
  SKIP_WITHOUT_PEERS();
  const std::string positive = layer("Exp", "x", "p");
  check_nets({one("AbsVal"),
              one("BNLL"),
              one("Clip", "clip_param { min: -0.2 max: 0.5 }"),
              one("ELU", "elu_param { alpha: 0.7 }"),
              one("Swish", "swish_param { beta: 2 }"),
              one("Sigmoid"),
              one("TanH"),
              one("Threshold"),
              one("Dropout"),
              one("PReLU"),
              one("ReLU", "relu_param { negative_slope: 0.1 }"),
              one("Power", "power_param { power: 2 scale: 3 shift: 1 }"),
              positive + layer("Log", "p", "y", "log_param { base: 10 shift: 1 }"),
              positive + layer("Pooling", "p", "y",
                               "pooling_param { pool: STOCHASTIC kernel_size: 3 stride: 2 }"),
              one("Softmax"),
              one("BatchNorm"),
              one("BatchNorm", "batch_norm_param { scale_bias: true use_global_stats: false }"),
              one("Scale", "scale_param { bias_term: true }"),
              one("Bias"),
              one("LRN", "lrn_param { local_size: 3 k: 2 }"),
              one("LRN", "lrn_param { norm_region: WITHIN_CHANNEL }"),
              one("MVN"),
              one("Normalize"),
              one("Normalize", "norm_param { across_spatial: false channel_shared: false }"),
              one("Convolution",
                  "convolution_param { num_output: 6 group: 2 kernel_size: 3 dilation: 2 pad: 1 "
                  "stride: 2 }"),
              one("ConvolutionDepthwise", "convolution_param { kernel_size: 3 }"),
              one("Deconvolution",
                  "convolution_param { num_output: 4 group: 4 kernel_size: 4 pad: 1 stride: 2 }") +
                  layer("Crop", "y x", "z", "crop_param { offset: 1 }"),
              one("Im2col", "convolution_param { kernel_size: 2 stride: 2 pad: 1 }"),
              one("Interp", "interp_param { zoom_factor: 3 pad_end: -1 }"),
              one("Interp", "interp_param { shrink_factor: 2 }"),
              one("Interp", "interp_param { height: 5 width: 20 }"),
              one("Pooling", "pooling_param { pool: AVE global_pooling: true }") +
                  layer("Axpy", "y x x", "z") +
                  layer("InnerProduct", "y", "w", "inner_product_param { num_output: 3 }"),
              positive + layer("Eltwise", "x p x", "y", "eltwise_param { coeff: [1, -2, 0.5] }") +
                  layer("Concat", "y x", "z"),
              one("Permute", "permute_param { order: [0, 2, 3, 1] }") + layer("Flatten", "y", "z") +
                  layer("Reshape", "z", "w", "reshape_param { shape { dim: [0, -1, 4] } }"),
              one("Slice", "top: 'z' slice_param { slice_point: 1 }"),
              one("Split", "top: 'z'"),
              one("Tile", "tile_param { tiles: 2 }"),
              one("Reduction", "reduction_param { axis: 1 operation: MEAN }"),
              one("ArgMax", "argmax_param { axis: 1 }"),
              one("ArgMax", "argmax_param { top_k: 3 out_max_val: true }"),
              layer("ReLU", "x", "x") + layer("TanH", "x", "y")},
             {{1, 4, 8, 8}, {3, 4, 11, 14}});
}

TEST_F(Onnx, WindowsWithoutSpatialAxes) {
  SKIP_WITHOUT_PEERS();
  const std::string rows = layer("Flatten", "x", "rows");
  const std::string filter = "convolution_param { num_output: 4 group: 2 kernel_size: 1 ";
  check_nets({rows + layer("Convolution", "rows", "y", filter + "}"),
              one("Deconvolution", filter + "axis: -1 }"), rows + layer("Im2col", "rows", "y")},
             {{1, 3, 4}, {2, 3, 4}});
}

TEST_F(Onnx, UnpoolingAndSequences) {
  SKIP_WITHOUT_PEERS();
  const std::string pool =
      layer("Pooling", "x", "p", "top: 'm' pooling_param { kernel_size: 2 stride: 2 }");
  const std::string units = "recurrent_param { num_output: 3 }";
  const std::string columns = layer("Transpose", "x", "t", "transpose_param { dim: [3, 0, 1, 2] }");
  check_nets(
      {pool + layer("Upsample", "p m", "y", "upsample_param { pad_out_h: true }"),
       one("Upsample", "upsample_param { scale: 3 }"), one("BN", "top: 'mean' top: 'variance'"),
       one("BN", "bn_param { bn_mode: INFERENCE }"), one("BN", "bn_param { frozen: true }"),
       columns + layer("Reverse", "t", "r") + layer("LSTM", "r", "y", units),
       columns + layer("Lstm", "t", "y", "lstm_param { num_output: 2 }"),
       columns + layer("ContinuationIndicator", "t", "c") + layer("RNN", "t c", "y", units),
       one("TimeDelay", "time_delay_param { steps: 2 }"),
       one("LeakyIntegrator", "leaky_integrator_param { steps: 2 }"),
       layer("LeakyIntegrator", "x x", "y",
             "leaky_integrator_param { steps: 3 constant_input: true }")},
      {{2, 3, 5, 4}, {4, 3, 5, 6}});
}

TEST_F(Onnx, UnpoolingToAFixedSize) {
  SKIP_WITHOUT_PEERS();
  std::vector<std::string> nets{
      layer("Pooling", "x", "p", "top: 'm' pooling_param { global_pooling: true }") +
      layer("Unpooling", "p m", "y", "unpooling_param { unpool_size: 4 }")};
  for (const char* method : {"MAX", "AVE", "TILE"})
    nets.push_back(
        one("Unpooling", concat("unpooling_param { unpool: ", method,
                                " kernel_size: 3 stride: 2 unpool_h: 5 unpool_w: 11 }")));
  check_nets(nets, {{1, 2, 4, 4}, {3, 2, 4, 4}});
}

TEST_F(Onnx, SmallLayersOfTheForks) {
  SKIP_WITHOUT_PEERS();
  const std::string wide = layer("Power", "x", "wide", "power_param { scale: 9 }");
  check_nets({wide + layer("ReLU6", "wide", "y"),
              wide + layer("ReLU6", "wide", "y", "relu6_param { negative_slope: 0.1 }"),
              one("ShuffleChannel", "shuffle_channel_param { group: 2 }"),
              one("CropCenter", "crop_center_param { crop_size: [0, 1, 0, 2] }"),
              layer("Pooling", "x", "small", "pooling_param { kernel_size: 2 stride: 2 }") +
                  layer("Interp", "small x", "y", "interp_param { use_blob_size: true }")},
             {{1, 6, 4, 7}, {2, 6, 5, 6}});
}

TEST_F(Onnx, PoolingHasCaffesSizesAtEveryImageSize) {
  SKIP_WITHOUT_PEERS();
  std::vector<std::string> nets;
  for (const char* method : {"MAX", "AVE", "AVE count_include_pad: false"}) {
    for (const char* window :
         {"kernel_size: 2 stride: 2", "kernel_size: 3 stride: 2", "kernel_size: 3 stride: 2 pad: 1",
          "kernel_size: 2 stride: 2 pad: 1", "kernel_size: 3 stride: 3 pad: 2",
          "kernel_size: 3 pad: 1", "kernel_size: 3 stride: 2 pad: 1 round_mode: FLOOR",
          "kernel_h: 2 kernel_w: 5 stride_h: 2 stride_w: 3 pad_w: 2 pad_h: 0"}) {
      nets.push_back(one("Pooling", concat("pooling_param { pool: ", method, " ", window, " }")));
    }
  }
  check_nets(nets, {{1, 2, 6, 7}, {2, 2, 7, 8}, {1, 2, 8, 9}});
}

TEST_F(Onnx, DetectionsAgreeForEveryCodingAndBatch) {
  SKIP_WITHOUT_PEERS();
  const auto head = [](const std::string& name, int outputs) {
    return layer(
               "Convolution", "x", name + "0",
               concat("convolution_param { kernel_size: 2 stride: 2 num_output: ", outputs, " }")) +
           layer("Permute", name + "0", name + "1", "permute_param { order: [0, 2, 3, 1] }") +
           layer("Flatten", name + "1", name);
  };
  std::vector<std::string> nets;
  for (const std::string settings :
       {"code_type: CENTER_SIZE keep_top_k: 9 confidence_threshold: 0.3 nms_param { top_k: 12 "
        "nms_threshold: 0.4 }",
        "code_type: CORNER background_label_id: -1 confidence_threshold: 0.5",
        "code_type: CORNER_SIZE keep_top_k: 20 background_label_id: 1",
        "confidence_threshold: 2"}) {
    nets.push_back(head("loc", 16) + head("conf", 12) + layer("Sigmoid", "conf", "scores") +
                   layer("PriorBox", "loc0 x", "priors",
                         "prior_box_param { min_size: 4.5 max_size: 7 aspect_ratio: 2 variance: "
                         "[0.03, 0.03, 0.05, 0.05] }") +
                   layer("DetectionOutput", "loc scores priors", "y",
                         "detection_output_param { num_classes: 3 " + settings + " }"));
  }
  check_nets(nets, {{1, 3, 8, 8}, {2, 3, 6, 10}});
}

TEST_F(Onnx, AnInnerProductFixesTheImageSizeButNotTheBatch) {
  write_model(
      "m", input("x", {2, 3, 4, 4}) + one("InnerProduct", "inner_product_param { num_output: 5 }"));
  EXPECT_TRUE(
      mentions(succeed(convert("m", "-to onnx")), {"x (batch x 3 x 4 x 4)", "y (batch x 5)"}));
}

TEST_F(Onnx, ALayerThatItCannotExpressIsRefusedByName) {
  write_model("m", input("x", {4, 1, 3}) + layer("CTCGreedyDecoder", "x", "text"));
  expect_refusal(convert("m", "-to onnx"),
                 {"net.prototxt:2", "layer \"text\"", "CTCGreedyDecoder"});
  EXPECT_FALSE(fs::exists("m/out.onnx"));
}

TEST_F(Onnx, GoldenLayers) {
  SKIP_WITHOUT_SHARED();
  SKIP_WITHOUT_PEERS();
  std::vector<std::string> folders;
  for (const fs::path& source : fs::directory_iterator(shared_path("golden/layers"))) {
    const std::string name = source.filename();
    const auto is_named = [&](const char* start) { return name.starts_with(start); };
    if (std::ranges::any_of(std::array{"loss_", "accuracy_", "lstm_", "rnn_", "parameter"},
                            is_named))
      continue;
    prepare_folder(name + "/trial");
    for (const fs::path& file : fs::directory_iterator(source)) {
      fs::create_symlink(file, fs::path(name) /
                                   (file.stem().string().starts_with("in_") ? "trial" : "") /
                                   file.filename());
    }
    succeed(convert(folders.emplace_back(name), "-to onnx"));
  }
  EXPECT_GE(folders.size(), 110);
  expect_agreement(folders);
}

TEST_F(Onnx, PublishedModels) {
  SKIP_WITHOUT_SHARED();
  SKIP_WITHOUT_PEERS();
  int outputs = 0;
  for (const fs::path& source : fs::directory_iterator(shared_path("models"))) {
    if (!fs::is_directory(source)) continue;
    const std::string name = source.filename();
    prepare_folder(name + "/trial");
    fs::create_symlink(source / "deploy.prototxt", name + "/net.prototxt");
    fs::create_symlink(source / "weights.caffemodel", name + "/weights.caffemodel");
    fs::create_symlink(source / "input.npy", name + "/trial/in_data.npy");
    const std::vector<std::string> blobs = expected_blobs(source);
    succeed(convert(name, "-to onnx -blobs " + join(blobs, ",")));
    run_elsewhere("onnxruntime", {name});
    for (const std::string& blob : blobs) {
      EXPECT_TRUE(close(read_npy(concat(name, "/trial/onnxruntime_", blob, ".npy")),
                        read_npy(source / concat("expected_", blob, ".npy")), 1e-4))
          << name << ' ' << blob;
      ++outputs;
    }
  }
  EXPECT_EQ(outputs, 14);
}

}  // namespace
}  // namespace caffe::testing
