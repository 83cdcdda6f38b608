#include <glog/logging.h>

#include <iostream>

#include "cli/any_model.hpp"
#include "cli/console.hpp"
#include "cli/conversion_flags.hpp"
#include "predict/arrays.hpp"
#include "predict/predict_files.hpp"
#include "runtime/runtime.hpp"
#include "transform/deploy_preprocessing.hpp"

DEFINE_string(input, "",
              "NAME=FILE.npy: the values of an input, in place of images; may be repeated");
DEFINE_double(min_score, 0.5, "the minimum confidence of the detections to show");
DEFINE_string(scores, "", "the blob with the class scores (default: the net's main output)");
DEFINE_uint32(top_k, 5, "the number of top classes to print for a classifier");
DEFINE_uint32(tile, 0,
              "label in tiles of this side, or with 0 in one pass (default: by the memory needed)");
DEFINE_uint32(tile_overlap, 0,
              "the pixels that neighbouring tiles share (default: by the net's receptive field)");
DEFINE_bool(palette, true, "give label maps a palette of colours; with -nopalette they are grey");
DEFINE_bool(legend, true, "name the classes along the bottom of each overlay");
DEFINE_string(mean_value, "",
              "the mean to subtract, B,G,R or one value; overrides the data layer's");
DEFINE_string(mean_file, "", "a binaryproto whose channel means are subtracted");
DEFINE_double(scale, 1,
              "the factor applied after subtracting the mean; overrides the data layer's");

namespace caffe::cli {
namespace {

// The entries are comma-separated, but a file name may contain commas too.
Arguments named_inputs() {
  Arguments entries;
  for (const std::string& piece : split(FLAGS_input, ',')) {
    const bool continues = !entries.empty() && piece.find('=') == std::string::npos;
    continues ? entries.back() += "," + piece : entries.emplace_back(piece);
  }
  return entries;
}

const Arguments kSegmentationFlags = {"tile", "tile_overlap", "palette", "legend"};

TileOptions tile_options() {
  const auto given = [](const char* flag, std::uint32_t value) {
    return is_set(flag) ? std::optional(static_cast<int>(within(flag, value, 0, 1 << 28)))
                        : std::nullopt;
  };
  if (FLAGS_blobs.empty())
    return {given("tile", FLAGS_tile), given("tile_overlap", FLAGS_tile_overlap)};
  warn_if_set({"tile", "tile_overlap"}, "with -blobs, which needs one pass");
  return {.side = 0};
}

void predict_from_arrays(const Arguments& words) {
  Arguments inputs = named_inputs();
  for (const std::string& word : words) {
    if (!word.ends_with(".npy")) fail("give .npy inputs or images, but not both");
    inputs.push_back(word);
  }
  for (const char* flag : {"mean_value", "mean_file", "scale", "mean", "std", "rgb", "resize_width",
                           "resize_height", "scores"}) {
    if (is_set(flag)) fail("-", flag, " is for images; .npy inputs go to the net as they are");
  }
  warn_if_set({"top_k", "min_score", "class_names", "label_map_file"}, "on .npy inputs");
  warn_if_set(kSegmentationFlags, "on .npy inputs");
  const Runtime runtime(run_options());
  ImportOptions for_onnx{.blobs = split(FLAGS_blobs, ',')};
  if (is_onnx(FLAGS_model)) for_onnx.input_shapes = shapes_of_inputs(inputs);
  predict_arrays(any_model(NetPhase::kTest, runtime.context(), for_onnx), runtime.context(),
                 {split(FLAGS_weights, ','), inputs, split(FLAGS_blobs, ','),
                  required(FLAGS_output, "output", "the folder for the .npy files")});
}

NetDescription model_for_images(const NetContext& context) {
  ImportOptions for_onnx{.blobs = split(concat(FLAGS_blobs, ',', FLAGS_scores), ','),
                         .keeps_outputs = FLAGS_scores.empty()};
  NetDescription net = any_model(NetPhase::kTest, context, std::move(for_onnx));
  const bool is_told = has_preprocessing(net.layers[0]) || is_set("mean_value") ||
                       is_set("mean_file") || is_set("scale");
  LOG_IF(WARNING, is_onnx(FLAGS_model) && !is_told)
      << FLAGS_model << " does not say how to prepare images, so it gets BGR pixels from 0 to 255. "
      << "Most models from PyTorch need -mean 0.485,0.456,0.406 -std 0.229,0.224,0.225. "
      << "A model that takes its channels last needs one of these flags.";
  return net;
}

void predict(const Arguments& inputs) {
  if (!FLAGS_input.empty() || (!inputs.empty() && inputs[0].ends_with(".npy")))
    return predict_from_arrays(inputs);
  if (inputs.empty())
    fail("arguments are missing; give images, folders or lists of them, or -input NAME=FILE.npy");
  const Runtime runtime(run_options());
  const NetDescription description = model_for_images(runtime.context());
  if (FLAGS_top_k == 0) fail("-top_k is 0; it must be at least 1");
  if (!FLAGS_blobs.empty()) required(FLAGS_output, "output", "the folder for the .npy files");
  const std::vector<double> means = numbers(FLAGS_mean_value, "mean_value");
  if (!means.empty() && !FLAGS_mean_file.empty())
    fail("give -mean_value or -mean_file, but not both");
  if (!FLAGS_class_names.empty() && !FLAGS_label_map_file.empty())
    fail("give -class_names or -label_map_file, but not both");
  const Conversion resizing = conversion();
  const Preprocessing preprocessing{
      {means.begin(), means.end()},
      FLAGS_mean_file,
      is_set("scale") ? std::optional<float>(FLAGS_scale) : std::nullopt,
      resizing.width,
      resizing.height};
  ProgressBar bar;
  const Predictor::Task task = predict_files(
      description, runtime.context(),
      {weights_of_any_model(), FLAGS_scores, split(FLAGS_blobs, ','), preprocessing,
       tile_options()},
      {inputs, FLAGS_output, FLAGS_top_k, FLAGS_class_names, FLAGS_label_map_file,
       static_cast<float>(FLAGS_min_score), FLAGS_palette, FLAGS_legend, bar.for_files()},
      std::cout);
  using enum Predictor::Task;
  if (task != kClassify) warn_if_set({"top_k"}, "unless the net is a classifier");
  if (task != kDetect) warn_if_set({"min_score"}, "unless the net is a detector");
  if (task != kSegment) warn_if_set(kSegmentationFlags, "unless the net labels pixels");
}

}  // namespace

Command predict_command() {
  return {"predict",
          "Run inference on images (segment, classify, detect, read) or .npy files",
          "-model FILE [-weights FILE] -output DIR IMAGE|FOLDER|LIST... | -input NAME=FILE.npy",
          "-model train_val.prototxt -weights net.caffemodel -output labelled photos/",
          with_net_flags(with_normalization_flags(
              {"model", "weights", "output", "top_k", "class_names", "label_map_file", "mean_value",
               "mean_file", "scale", "resize_width", "resize_height", "scores", "min_score",
               "input", "blobs", "tile", "tile_overlap", "palette", "legend"})),
          0,
          SIZE_MAX,
          predict};
}

}  // namespace caffe::cli
