#include "data/transform_config.hpp"

#include <numeric>

#include "format/stored.hpp"

namespace caffe {
namespace {

constexpr Index kLongestSide = 1 << 16;

int checked_side(Index value, const SourceLocation& location, std::string_view field) {
  if (value < 0 || value > kLongestSide) {
    location.fail(field, " is ", value, "; it must be from 0 to ", kLongestSide);
  }
  return static_cast<int>(value);
}

int side(const Settings& settings, std::string_view field) {
  return checked_side(settings.integer(field), settings.location(field), field);
}

void read_transform(const Settings& transform, NetPhase phase, MeanFile mean_file,
                    TransformConfig& config) {
  config.geometry.crop = side(transform, "crop_size");
  config.geometry.random_crop = phase == NetPhase::kTrain;
  config.geometry.mirror = transform.flag("mirror");
  config.normalization.scale = transform.number("scale");
  config.normalization.mean_values = transform.numbers("mean_value");
  if (transform.has("mean_file") && mean_file == MeanFile::kRead) {
    const SourceLocation location = transform.location("mean_file");
    if (transform.has("mean_value")) location.fail("give mean_file or mean_value, but not both");
    config.normalization.mean_image =
        location.with_context([&] { return read_mean_image(transform.text("mean_file")); });
  }
  if (transform.integer("random_seed") >= 0) config.seed = transform.integer("random_seed");
}

Pixels read_forced_colour(const Settings& transform) {
  const bool colour = transform.flag("force_color");
  const bool grey = transform.flag("force_gray");
  if (colour && grey)
    transform.location("force_gray").fail("force_color and force_gray are both set");
  if (colour) return Pixels::kColour;
  return grey ? Pixels::kGrey : Pixels::kAsStored;
}

void read_order(const Settings& data, TransformConfig& config) {
  config.batch_size = data.at_least("batch_size", 1);
  config.shuffle = data.flag("shuffle");
  config.skip_bound = data.integer("rand_skip");
}

void read_resizing(const Settings& data, Geometry& geometry) {
  geometry.height = side(data, "new_height");
  geometry.width = side(data, "new_width");
  if ((geometry.height == 0) != (geometry.width == 0)) {
    data.location().fail("give both new_height and new_width, or neither");
  }
}

LabelSlice read_label_slice(const Settings& slice, int crop) {
  const auto pair = [&](std::string_view field) -> std::array<int, 2> {
    const std::vector<Index> values = slice.integers(field);
    if (values.size() != 2)
      slice.location(field).fail(field, " needs two values: rows and columns");
    return {checked_side(values[0], slice.location(field), field),
            checked_side(values[1], slice.location(field, 1), field)};
  };
  const LabelSlice result{pair("dim"), pair("stride"), pair("offset")};
  for (int axis = 0; axis < 2; ++axis) {
    const Index last = result.offset[axis] + Index{result.size[axis] - 1} * result.stride[axis];
    if (result.size[axis] == 0 || last >= crop) {
      slice.location().fail("label_slice reaches pixel ", last, ", outside the crop_size of ",
                            crop);
    }
  }
  return result;
}

void read_label_geometry(const LayerSpec& layer, const Settings& data, Geometry& geometry) {
  geometry.size_min = side(data, "size_min");
  geometry.size_max = side(data, "size_max");
  if (geometry.size_max > 0 && geometry.size_min > geometry.size_max) {
    data.location("size_min")
        .fail("size_min ", geometry.size_min, " exceeds size_max ", geometry.size_max);
  }
  geometry.scale_chance = data.number("scale_prob");
  geometry.scale_min = data.number("scale_min");
  geometry.scale_max = data.number("scale_max");
  if (geometry.scale_min <= 0 || geometry.scale_min > geometry.scale_max) {
    data.location("scale_min")
        .fail("scale_min ", geometry.scale_min, " must be above 0 and at most ", "scale_max ",
              geometry.scale_max);
  }
  geometry.classes = side(layer.settings.block("transform_param"), "num_labels");
  if (data.has("label_slice")) {
    geometry.label_slice = read_label_slice(data.block("label_slice"), geometry.crop);
  }

  const bool reshapes = geometry.scale_chance > 0 || geometry.size_min > 0 ||
                        geometry.size_max > 0 || geometry.label_slice || data.has("padding");
  if (layer.type == "ImageLabelListData" || reshapes) {
    geometry.padding =
        data.text("padding") == "ZERO" ? Geometry::Padding::kZero : Geometry::Padding::kReflect;
  }
}

Pixels read_colour(const Settings& data) {
  return data.flag("is_color") ? Pixels::kColour : Pixels::kGrey;
}

void refuse_crop_and_mirror(const Settings& transform, const Geometry& geometry, const char* why) {
  if (geometry.crop > 0)
    transform.location("crop_size").fail("crop_size does not apply here; ", why);
  if (geometry.mirror) transform.location("mirror").fail("mirror does not apply here; ", why);
}

void read_dense(const Settings& data, const Settings& transform, TransformConfig& config) {
  Geometry& geometry = config.geometry;
  refuse_crop_and_mirror(transform, geometry,
                         "use crop_height, crop_width and mirror in dense_image_data_param");
  read_order(data, config);
  read_resizing(data, geometry);
  config.pixels = read_colour(data);
  geometry.crop = side(data, "crop_height");
  geometry.crop_width = side(data, "crop_width");
  if ((geometry.crop == 0) != (geometry.crop_width == 0))
    data.location().fail("give both crop_height and crop_width, or neither");
  geometry.random_crop = true;
  geometry.mirror = data.flag("mirror");
}

void read_text_lines(const Settings& data, const Settings& transform, TransformConfig& config) {
  refuse_crop_and_mirror(transform, config.geometry, "the labels would no longer fit the line");
  const auto positive = [&](std::string_view field) {
    return checked_side(data.at_least(field, 1), data.location(field), field);
  };
  read_order(data, config);
  config.pixels = read_colour(data);
  config.geometry.line_height = positive("height");
  config.lines = {positive("width_multiple"), side(data, "blank_label")};
}

}  // namespace

std::vector<float> Normalization::channel_means(Index channels) const {
  if (std::ssize(mean_values) == channels) return mean_values;
  if (mean_values.size() > 1) {
    fail("there are ", mean_values.size(), " mean values for ", channels,
         " channels; give 1 value, or one for each channel");
  }
  std::vector<float> means(channels, mean_values.empty() ? 0 : mean_values[0]);
  return means;
}

std::vector<float> channel_averages(const Array& image) {
  std::vector<float> means;
  const Index area = image.shape.count(2, 4);
  for (auto plane = image.values.begin(); plane != image.values.end(); plane += area) {
    means.push_back(
        static_cast<float>(std::accumulate(plane, plane + area, 0.0) / static_cast<double>(area)));
  }
  return means;
}

bool loads_images(const LayerSpec& layer) {
  return layer.type == "Data" || layer.type == "ImageData" || layer.type == "ImageLabelData" ||
         layer.type == "ImageLabelListData" || layer.type == "DenseImageData" ||
         layer.type == "TextLineData";
}

TransformConfig read_recipe(const LayerSpec& layer, MeanFile mean_file) {
  TransformConfig config;
  const Settings transform = layer.settings.block("transform_param");
  read_transform(transform, layer.phase, mean_file, config);
  if (layer.type == "Data") {
    const Settings data = layer.settings.block("data_param");
    read_order(data, config);
    config.pixels =
        data.flag("force_encoded_color") ? Pixels::kColour : read_forced_colour(transform);
  } else if (layer.type == "ImageData") {
    const Settings data = layer.settings.block("image_data_param");
    read_order(data, config);
    read_resizing(data, config.geometry);
    config.geometry.short_side = side(data, "short_side");
    config.pixels = read_colour(data);
  } else if (layer.type == "DenseImageData") {
    read_dense(layer.settings.block("dense_image_data_param"), transform, config);
  } else if (layer.type == "TextLineData") {
    read_text_lines(layer.settings.block("text_line_data_param"), transform, config);
  } else {
    const Settings data = layer.settings.block("image_label_data_param");
    read_order(data, config);
    read_label_geometry(layer, data, config.geometry);
    config.pixels =
        layer.type == "ImageLabelData" ? read_forced_colour(transform) : Pixels::kColour;
  }
  if (layer.gives_classes) config.pixels = Pixels::kLabels;
  return config;
}

}  // namespace caffe
