#include "transform/deploy_preprocessing.hpp"

#include <array>

#include "format/stored.hpp"
#include "layers/source/image_settings.hpp"
#include "layers/source/transform_settings.hpp"

namespace caffe {
namespace {

constexpr std::array<std::pair<const char*, int Geometry::*>, 8> kSides{
    {{"new_height", &Geometry::height},
     {"new_width", &Geometry::width},
     {"short_side", &Geometry::short_side},
     {"line_height", &Geometry::line_height},
     {"size_min", &Geometry::size_min},
     {"size_max", &Geometry::size_max},
     {"crop_height", &Geometry::crop},
     {"crop_width", &Geometry::crop_width}}};

std::string describe_resizing(const Resizing& resizing) {
  const std::string size = concat(resizing.width, 'x', resizing.height);
  if (resizing.mode == Resizing::Mode::kStretch) return "resized to " + size;
  if (resizing.mode == Resizing::Mode::kCover) return "scaled to cover " + size;
  return concat("scaled to fit in ", size, ", centred and padded");
}

}  // namespace

std::vector<std::string> preprocessing_fields(const ImageInput& input) {
  const TransformConfig& config = input.config;
  std::vector<std::string> fields;
  if (input.size.empty()) fields.emplace_back("any_size: true");
  if (config.pixels == Pixels::kFullDepth) fields.emplace_back("full_depth: true");
  for (const auto& [field, side] : kSides) {
    if (config.geometry.*side > 0) fields.push_back(concat(field, ": ", config.geometry.*side));
  }
  if (const auto& resizing = config.transforms.resizing)
    fields.push_back(print_resize_param(*resizing));
  if (const auto& noise = config.transforms.noise) fields.push_back(print_noise_param(*noise));
  const auto& [mean_values, mean_image, scale, channel_scales] = config.normalization;
  if (mean_image) {
    fields.emplace_back("mean_image: true");
  } else {
    for (const float mean : mean_values) fields.push_back("mean_value: " + exactly(mean));
  }
  fields.push_back("scale: " + exactly(scale));
  for (const float factor : channel_scales) fields.push_back("channel_scale: " + exactly(factor));
  return fields;
}

TransformConfig read_preprocessing(const LayerSpec& input, const std::vector<std::string>& weights,
                                   MeanFile mean_file) {
  const Settings settings = input.settings.block("preprocessing_param");
  TransformConfig config;
  if (settings.flag("full_depth")) config.pixels = Pixels::kFullDepth;
  for (const auto& [field, side] : kSides) config.geometry.*side = read_side(settings, field);
  read_resizing(settings, config.geometry);
  config.transforms.resizing = read_resize_param(settings);
  config.transforms.noise = read_noise_param(settings, /*with_random_part=*/false);
  config.transforms.make_repeatable();
  for (const char* block : {"resize_param", "noise_param"}) settings.block(block).warn_unread();
  auto& [mean_values, mean_image, scale, channel_scales] = config.normalization;
  mean_values = settings.numbers("mean_value");
  scale = settings.number("scale");
  channel_scales = settings.numbers("channel_scale");
  if (!settings.flag("mean_image") || mean_file == MeanFile::kSkip) return config;
  for (auto path = weights.rbegin(); path != weights.rend() && !mean_image; ++path)
    mean_image = read_caffemodel(*path).mean_image;
  if (!mean_image || mean_image->shape.rank() != 4 || mean_image->shape[0] != 1)
    throw MissingMeanImage(
        concat(settings.location("mean_image"),
               ": its mean image is in the caffemodel that was converted with it, and not in ",
               join(weights, " or "), "; give that one, or -mean_value or -mean_file"));
  return config;
}

std::string describe_preprocessing(const ImageInput& input) {
  const auto& [mean_values, mean_image, scale, channel_scales] = input.config.normalization;
  const Geometry& g = input.config.geometry;
  std::string text =
      concat("(pixel - mean) * ", scale,
             channel_scales.empty() ? "" : concat(" * (", join(channel_scales, ", "), ")"),
             input.channels == 3 ? ", in BGR order" : "", ", with mean ",
             join(mean_image ? channel_averages(*mean_image) : mean_values, ", "),
             mean_image ? " (the channel averages of the mean image)" : "");
  if (input.config.pixels == Pixels::kFullDepth) text += "; pixels keep their 16 bits";
  if (g.width > 0) text += concat("; images are first resized to ", g.width, 'x', g.height);
  if (g.short_side > 0)
    text += concat("; images are first resized to a short side of ", g.short_side);
  if (g.line_height > 0)
    text += concat("; images are first resized to a height of ", g.line_height);
  if (g.size_min > 0) text += concat("; their sides are made at least ", g.size_min);
  if (g.size_max > 0) text += concat("; their sides are made at most ", g.size_max);
  const Transforms& transforms = input.config.transforms;
  if (transforms.resizing) text += "; images are " + describe_resizing(*transforms.resizing);
  if (transforms.noise) text += "; they are filtered by " + print_noise_param(*transforms.noise);
  if (g.crop > 0)
    text += concat("; a classifier", transforms.resizing ? " or detector" : "",
                   " takes the central ", g.crop_columns(), 'x', g.crop);
  return text;
}

}  // namespace caffe
