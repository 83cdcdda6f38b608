#include "predict/predictor.hpp"

#include <glog/logging.h>

#include <algorithm>
#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

#include "data/record_image.hpp"
#include "data/transforms/transforms.hpp"
#include "graph/framing.hpp"
#include "graph/parameters.hpp"
#include "graph/probabilities.hpp"
#include "graph/weights.hpp"
#include "layers/ctc/ctc_layer.hpp"
#include "ops/ctc_decoding.hpp"
#include "ops/softmax.hpp"
#include "predict/detector_view.hpp"
#include "transform/deploy_preprocessing.hpp"

namespace caffe {
namespace {

constexpr ValueId kInput = 0;  // the net starts with the Input layer made for it
constexpr std::size_t kMostSizesLogged = 10;
constexpr int kModestSide = 1024;

// The part of a prepared image that is not the padding of a resize_param.
cv::Rect unpadded(cv::Size original, cv::Size prepared, const TransformConfig& config) {
  const std::optional<Resizing>& resizing = config.transforms.resizing;
  const cv::Rect whole({}, prepared);
  if (!resizing || config.geometry.width > 0 || resizing->mode != Resizing::Mode::kFitAndPad)
    return whole;
  const cv::Size size = size_before_padding(original, *resizing);
  return cv::Rect(cv::Point((prepared - size) / 2), size) & whole;
}

std::vector<std::string> wanted_blobs(const NetDescription& net, const PredictorOptions& options) {
  std::vector<std::string> blobs = options.blobs;
  blobs.insert(blobs.begin(), options.scores.empty() ? main_output(net) : options.scores);
  return blobs;
}

}  // namespace

Predictor::Predictor(const NetDescription& description, const NetContext& context,
                     PredictorOptions options)
    : context_(context),
      options_(std::move(options)),
      subgraph_(description, wanted_blobs(description, options_)),
      input_(subgraph_, options_.preprocessing, options_.weights) {
  for (const LayerSpec& layer : description.layers) {
    if (!blank_ && !layer.bottoms.empty() && layer.bottoms[0] == subgraph_.outputs[0])
      blank_ = ctc_blank(layer);
  }
  if (input_.channels == 2 || input_.channels > 4) {
    subgraph_.feeds[0].source.location().fail("the net takes ", input_.channels,
                                              " channels, and images have 1, 3 or 4");
  }
}

Pixels Predictor::pixels() const {
  if (input_.config.pixels == Pixels::kFullDepth)
    return input_.channels == 4 ? Pixels::kAsStored : Pixels::kFullDepth;
  if (input_.channels == 4) return Pixels::kColourAndAlpha;
  return input_.channels == 1 ? Pixels::kGrey : Pixels::kColour;
}

void Predictor::build(cv::Size first_image) {
  const auto build_at = [&](cv::Size size) {
    net_.emplace(subgraph_.fed_with({input_.shape(size)}), context_,
                 ExecutorOptions{.keep = subgraph_.outputs, .plan_only = true});
  };
  // A large image may be run in tiles, and a layer may refuse it whole.
  const auto serves_when_built_smaller = [&] {
    const cv::Size size(min(first_image.width, kModestSide), min(first_image.height, kModestSide));
    Problems refusal;
    if (size == first_image || !tolerate(&refusal, [&] { build_at_some_size(size, build_at); }))
      return false;
    const std::vector<double> strides = strides_of(net_->graph(), kInput, 2);
    return !strides.empty() && strides[net_->find(subgraph_.outputs[0])] > 0;
  };
  if (!input_.size.empty()) {
    build_at(input_.size);
  } else if (!serves_when_built_smaller()) {
    build_at_some_size(first_image, build_at);
  }
  built_ = net_->graph();
  output_ = net_->find(subgraph_.outputs[0]);
  if (distinct_parameters(built_).empty()) {
    built_.location.fail("no weights lie between the image and ", quote(output().name),
                         "; name the scores with -scores");
  }
  try {
    load_weights(built_, context_.device, options_.weights, MissingWeights::kFail);
  } catch (const LocatedError& error) {
    if (!input_.size.empty()) throw;
    fail("the net does not say what size its images are, and ", size_text(first_image),
         " may be wrong (see -resize_width and -resize_height): ", error.what());
  }
}

// The net's size differs from the image's by resizing, cropping and padding.
void Predictor::log_size(cv::Size size) {
  if (sizes_.size() == kMostSizesLogged || !sizes_.emplace(size.width, size.height).second) return;
  LOG(INFO) << "Predicting from " << quote(output().name) << " at " << size_text(size) << ", on "
            << context_.device.name()
            << (sizes_.size() == 1 ? ". The input is " + describe_preprocessing(input_) : "");
}

void Predictor::forward(const cv::Mat& image) {
  log_size(image.size());
  Array input{input_.shape(image.size()), nchw_floats(image)};
  const PixelNormalization& normalization = input_.config.normalization;
  const std::vector<float> factors = normalization.channel_factors(input_.channels);
  for (Index c = 0; c < input_.channels; ++c) {
    for (float& value : std::span(input.values).subspan(c * image.total(), image.total()))
      value = (value - normalization.mean_values[c]) * factors[c];
  }
  net_->set_input(kInput, input);
  net_->forward(0);
}

Array Predictor::run(const cv::Mat& image) {
  forward(image);
  Array result = net_->read_blob(output_);
  if (!all_finite(result)) {
    fail("the net's output ", quote(subgraph_.outputs[0]),
         " is not finite; check the mean and scale");
  }
  return result;
}

cv::Mat Predictor::segment(const cv::Mat& image) {
  if (!segmenter_) {
    segmenter_.emplace(*net_, kInput, output_, options_.tiles,
                       [this](const cv::Mat& part, std::optional<TilePlaces> tile) {
                         net_->set_tile(std::move(tile));
                         forward(part);
                         return net_->blob(output_);
                       });
  }
  TransformConfig whole = input_.config;
  whole.geometry.crop = 0;  // a crop only makes test batches; every pixel gets a label here
  const cv::Mat prepared = Augmenter(whole)({image}, Random()).image;
  cv::Size covered;
  cv::Mat labels = segmenter_->label(prepared, covered);
  const auto stretch_to = [&](cv::Size size) {
    if (size != labels.size()) cv::resize(cv::Mat(labels), labels, size, 0, 0, cv::INTER_NEAREST);
  };
  stretch_to(covered);
  labels = labels(unpadded(image.size(), prepared.size(), whole));
  stretch_to(image.size());
  return labels;
}

std::vector<ClassScore> Predictor::classify(const cv::Mat& image) {
  TransformConfig config = input_.config;
  Geometry& g = config.geometry;
  const bool is_resized = g.width > 0 || g.short_side > 0 || config.transforms.resizing;
  if (!is_resized && (image.rows < g.crop || image.cols < g.crop_columns()))
    g.short_side = max(g.crop, g.crop_columns());
  Sample sample = Augmenter(config)({image}, Random());
  if (!input_.size.empty()) resize(sample, input_.size, cv::INTER_LINEAR);
  std::vector<float> scores = run(sample.image).values;

  // Log-probabilities derive from probabilities too, and a softmax turns them back.
  if (!derives_from_probabilities(built_, output_) || std::ranges::min(scores) < 0) {
    ops::Softmax{.view = {1, std::ssize(scores), 1}, .x = scores.data(), .y = scores.data()}(0);
  }
  std::vector<ClassScore> class_scores;
  class_scores.reserve(scores.size());
  for (Index label = 0; label < std::ssize(scores); ++label)
    class_scores.push_back({label, scores[label]});
  std::ranges::stable_sort(class_scores, std::greater(), &ClassScore::probability);
  return class_scores;
}

std::vector<Detection> Predictor::detect(const cv::Mat& image) {
  const DetectorView view = detector_view(image, input_);
  const std::vector<float> rows = run(view.pixels).values;
  const auto corner = [&](float x, float y) {
    const Box point = Box{x, y, x, y}.within(view.original).clipped();
    return cv::Point2f(point.left * static_cast<float>(image.cols),
                       point.top * static_cast<float>(image.rows));
  };
  std::vector<Detection> detections;
  for (auto row = rows.begin(); row != rows.end(); row += 7) {  // image, label, score, corners
    if (row[1] >= 0)
      detections.push_back(
          {{static_cast<Index>(row[1]), row[2]}, {corner(row[3], row[4]), corner(row[5], row[6])}});
  }
  std::ranges::stable_sort(detections, std::greater(), &ClassScore::probability);
  return detections;
}

std::vector<Index> Predictor::read(const cv::Mat& image, Index blank) {
  Sample sample = Augmenter(input_.config)({image}, Random());
  if (input_.config.geometry.line_height == 0 && !input_.size.empty())
    resize(sample, input_.size, cv::INTER_LINEAR);
  const Array scores = run(sample.image);
  const Shape& shape = scores.shape;
  if (shape.rank() < 3 || shape[1] != 1)
    fail("the scores of one line must be T x 1 x C, not ", shape);
  std::array<std::int32_t, 2> table{static_cast<std::int32_t>(shape[0]), 0};
  std::vector<float> reading(shape[0]);
  ops::DecodeGreedily{
      .truth = {shape[0], 1, shape[2], resolve_blank(blank, shape[2]), 0, table.data()},
      .merges_repeats = true,
      .scores = scores.values.data(),
      .readings = reading.data()}(0);
  return {reading.begin(), std::ranges::find(reading, -1)};
}

Predictor::Task Predictor::task() const {
  if (blank_) return Task::kRead;
  if (category_of(built_.producer_in_prototxt(output_).spec) == Category::kDetectionOutput)
    return Task::kDetect;
  return spatial_size(output().shape).area() > 1 ? Task::kSegment : Task::kClassify;
}

Prediction Predictor::predict(const cv::Mat& image) {
  if (image.channels() != input_.channels)
    fail("it has ", counted(image.channels(), "channel"), ", and the net takes ", input_.channels);
  if (blank_) return {.text = read(image, *blank_)};
  if (task() == Task::kDetect) return {.detections = detect(image)};
  const Shape& shape = output().shape;
  const bool dense = task() == Task::kSegment;
  const Index classes = dense ? shape[1] : shape.count();
  if (classes < 2 || (dense && classes > 65536)) {
    fail("the blob ", quote(output().name), " has shape ", shape,
         ", which is not a score for each class; -input and -blobs give any blob as it is");
  }
  return dense ? Prediction{.label_map = segment(image)}
               : Prediction{.class_scores = classify(image)};
}

}  // namespace caffe
