#include "transform/image_input.hpp"

#include <algorithm>

#include "data/channels.hpp"
#include "data/sample.hpp"
#include "data/sources.hpp"
#include "format/stored.hpp"
#include "transform/deploy_preprocessing.hpp"

namespace caffe {
namespace {

// A line's width in heights, for building the net; it adapts to each real line.
constexpr int kNominalLine = 8;

// A database's first sample, if the first few have the same size and so were probably resized.
std::optional<Sample> typical_record(const std::string& path, Pixels pixels) {
  const SourcePointer source = open_database(path, pixels);
  Sample first = source->load(0);
  for (Index i = 1; i < min<Index>(source->size(), 16); ++i) {
    if (size_of(source->load(i).image) != size_of(first.image)) return std::nullopt;
  }
  return first;
}

// The channels that the first convolution was trained on; 0 if that cannot be told.
Index trained_channels(const NetDescription& net, const std::string& weights) {
  const auto first = std::ranges::find(net.layers, Category::kConvolution, category_of);
  if (first == net.layers.end()) return 0;
  for (const LayerWeights& layer : read_caffemodel(weights).layers) {
    if (layer.name != first->name || layer.blobs.empty() || layer.blobs[0].shape.rank() != 4)
      continue;
    return layer.blobs[0].shape[1] * first->settings.block("convolution_param").integer("group");
  }
  return 0;
}

const Subgraph::Feed& only_feed(const Subgraph& net) {
  const std::string output = quote(net.outputs[0]);
  if (net.feeds.empty())
    net.net.location.fail("the output ", output, " does not depend on an image");
  if (net.feeds.size() > 1) {
    net.feeds[1].source.location().fail("the output ", output, " needs ", quote(net.feeds[1].blob),
                                        " as well as the image ", quote(net.feeds[0].blob));
  }
  return net.feeds[0];
}

// The size before any crop; empty if it depends on the image.
cv::Size resized_size(const TransformConfig& config) {
  const std::optional<Resizing>& resizing = config.transforms.resizing;
  if (!resizing) return {config.geometry.width, config.geometry.height};
  if (resizing->mode == Resizing::Mode::kCover) return {};
  return {resizing->width, resizing->height};
}

cv::Size final_size(const TransformConfig& config) {
  const Geometry& g = config.geometry;
  return g.crop > 0 ? cv::Size(g.crop_columns(), g.crop) : resized_size(config);
}

void resize_to(cv::Size size, TransformConfig& config) {
  Geometry& g = config.geometry;
  if (std::optional<Resizing>& resizing = config.transforms.resizing) {
    std::tie(resizing->width, resizing->height) = std::tuple(size.width, size.height);
  } else {
    std::tie(g.width, g.height, g.short_side, g.line_height) =
        std::tuple(size.width, size.height, 0, 0);
  }
}

}  // namespace

cv::Size spatial_size(const Shape& shape) {
  if (shape.rank() != 4) return {1, 1};
  return {static_cast<int>(shape[3]), static_cast<int>(shape[2])};
}

ImageInput::ImageInput(const Subgraph& net, Preprocessing given,
                       const std::vector<std::string>& weights) {
  const Subgraph::Feed& feed = only_feed(net);
  const LayerSpec& source = feed.source;
  if (!given.mean_file.empty())
    given.mean_values = channel_averages(read_mean_image(given.mean_file));
  const MeanFile mean_file = given.mean_values.empty() ? MeanFile::kRead : MeanFile::kSkip;
  if (is_input(source)) {
    const Shape declared = declared_shape(source, feed.blob);
    if (declared.rank() != 4) source.location().fail("images need a 4-D input, not ", declared);
    channels = declared[1];
    if (!source.settings.block("preprocessing_param").flag("any_size"))
      size = spatial_size(declared);
    config = read_preprocessing(source, weights, mean_file);
  } else {
    study_data_layer(source, mean_file, given.width > 0);
  }
  const Geometry& g = config.geometry;
  if (given.width > 0) resize_to({given.width, given.height}, config);
  if (g.line_height > 0) size = {kNominalLine * g.line_height, g.line_height};
  if (size.empty()) size = final_size(config);

  if (channels == 0 && !weights.empty()) channels = trained_channels(net.net, weights[0]);
  if (channels == 0) channels = config.pixels == Pixels::kGrey ? 1 : 3;
  PixelNormalization& normalization = config.normalization;
  if (!given.mean_values.empty()) normalization.mean_values = given.mean_values;
  if (given.scale) normalization.channel_scales.clear();
  normalization.scale = given.scale.value_or(normalization.scale);
  source.location().with_context([&] { normalization.channel_factors(channels); });
  normalization.mean_values =
      source.location().with_context([&] { return normalization.channel_means(channels); });
}

// Learns the preprocessing, and the size of the training images if they had just one.
void ImageInput::study_data_layer(const LayerSpec& source, MeanFile mean_file, bool has_size) {
  if (!loads_images(source)) {
    source.location().fail("a ", source.type,
                           " layer does not say how to prepare images; use a net ",
                           "with an Input layer");
  }
  config = properties_of(source).read_config(source, mean_file);
  Geometry& g = config.geometry;
  const bool has_random_side = g.random_resize && g.random_resize->low > 0;
  config.make_repeatable();
  const bool is_resized = config.transforms.resizing.has_value();
  // The published detectors crop to the size that they resize to.
  if (is_resized && final_size(config) == resized_size(config)) g.crop = g.crop_width = 0;
  cv::Size stored(g.width, g.height);
  const auto& mean = config.normalization.mean_image;
  try {
    const std::optional<Sample> record =
        config.database.empty() ? std::nullopt : typical_record(config.database, config.pixels);
    if (record) {
      channels = channels_of(record->image);
      stored = size_of(record->image);
      if (record->image.depth() == CV_16U) config.pixels = Pixels::kFullDepth;
    }
  } catch (const Error& error) {
    if (!mean && !has_size && !is_resized)
      source.location().warn(error.what(),
                             "; give the size of its images with -resize_width and -resize_height");
  }
  if (mean) {
    channels = mean->shape[1];
    stored = spatial_size(mean->shape);
  }
  if (is_resized || has_random_side) return;
  g.width = stored.width;
  g.height = stored.height;
}

}  // namespace caffe
