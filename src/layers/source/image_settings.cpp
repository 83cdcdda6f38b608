#include "layers/source/image_settings.hpp"

#include "format/stored.hpp"
#include "layers/source/transform_settings.hpp"

namespace caffe {
namespace {

constexpr Index kLongestSide = 1 << 16;

int checked_side(Index value, const SourceLocation& location, std::string_view field) {
  if (value < 0 || value > kLongestSide)
    location.fail(field, " is ", value, "; it must be from 0 to ", kLongestSide);
  return static_cast<int>(value);
}

LabelSlice read_label_slice(const Settings& slice, const Geometry& geometry) {
  const auto pair = [&](std::string_view field) -> std::array<int, 2> {
    const std::vector<Index> values = slice.integers(field);
    if (values.size() != 2)
      slice.location(field).fail(field, " needs two values: rows and columns");
    return {checked_side(values[0], slice.location(field), field),
            checked_side(values[1], slice.location(field, 1), field)};
  };
  const LabelSlice result{pair("dim"), pair("stride"), pair("offset")};
  for (int axis = 0; axis < 2; ++axis) {
    const int crop = axis == 0 ? geometry.crop : geometry.crop_columns();
    const Index last = result.offset[axis] + Index{result.size[axis] - 1} * result.stride[axis];
    if (result.size[axis] == 0 || last >= crop)
      slice.location().fail("label_slice reaches pixel ", last, ", outside the crop_size of ",
                            crop);
  }
  return result;
}

Array centre_of(const Array& image, Index rows, Index columns) {
  const Shape& shape = image.shape;
  if (shape[2] < rows || shape[3] < columns)
    fail("the mean image, ", shape, ", is smaller than the crop");
  Array centre{shape.with(2, rows).with(3, columns)};
  for (Index line = 0; line < shape[1] * rows; ++line) {
    const Index row = line / rows * shape[2] + (shape[2] - rows) / 2 + line % rows;
    const auto first = image.values.begin() + row * shape[3] + (shape[3] - columns) / 2;
    centre.values.insert(centre.values.end(), first, first + columns);
  }
  return centre;
}

void read_reframing(const Settings& transform, Reframing reframing, TransformConfig& config) {
  Geometry& g = config.geometry;
  g.random_resize = read_random_resize(transform, reframing == Reframing::kOnlyWidth);
  if (reframing == Reframing::kOnlyWidth) return;
  g.vertical_flip = transform.flag("vertical_flip");
  if (g.crop == 0) {
    read_crop(transform, "crop_h", "crop_w", g);
  } else if (transform.has("crop_h") || transform.has("crop_w")) {
    transform.location("crop_h").warn("crop_h and crop_w have no effect beside crop_size");
  }
  if (reframing == Reframing::kNoCanvas) return;
  config.transforms.expansion = read_expand_param(transform);
  config.transforms.resizing = read_resize_param(transform);
}

void read_normalization(const Settings& transform, MeanFile mean_file, TransformConfig& config) {
  PixelNormalization& normalization = config.normalization;
  normalization.scale = transform.number("scale");
  normalization.channel_scales = transform.numbers("channel_scale");
  normalization.mean_values = transform.numbers("mean_value");
  if (!transform.has("mean_file") || mean_file == MeanFile::kSkip) return;
  const SourceLocation location = transform.location("mean_file");
  if (transform.has("mean_value")) location.fail("give mean_file or mean_value, but not both");
  normalization.mean_image = location.with_context([&] {
    const Geometry& g = config.geometry;
    Array mean = read_mean_image(transform.text("mean_file"));
    // It cannot follow the crop on an image of a random size.
    return g.random_resize && g.crop > 0 ? centre_of(mean, g.crop, g.crop_columns())
                                         : std::move(mean);
  });
}

}  // namespace

TransformConfig read_common_settings(const LayerSpec& layer, const Settings& data,
                                     MeanFile mean_file, Reframing reframing) {
  const Settings transform = layer.settings.block("transform_param");
  TransformConfig config;
  config.geometry.crop = read_side(transform, "crop_size");
  config.geometry.random_crop = layer.phase == NetPhase::kTrain;
  config.geometry.mirror = transform.flag("mirror");
  config.transforms.distortion = read_distort_param(transform);
  config.transforms.noise = read_noise_param(transform);
  config.transforms.rotation = read_rotation(transform);
  read_reframing(transform, reframing, config);
  read_normalization(transform, mean_file, config);
  if (transform.integer("random_seed") >= 0) config.seed = transform.integer("random_seed");
  config.batch_size = data.at_least("batch_size", 1);
  config.shuffle = data.flag("shuffle");
  config.skip_bound = data.integer("rand_skip");
  return config;
}

int read_side(const Settings& settings, std::string_view field) {
  return checked_side(settings.integer(field), settings.location(field), field);
}

void read_resizing(const Settings& data, Geometry& geometry) {
  geometry.height = read_side(data, "new_height");
  geometry.width = read_side(data, "new_width");
  if ((geometry.height == 0) != (geometry.width == 0))
    data.location().fail("give both new_height and new_width, or neither");
}

bool read_crop(const Settings& settings, std::string_view height, std::string_view width,
               Geometry& geometry) {
  const int rows = read_side(settings, height);
  const int columns = read_side(settings, width);
  if ((rows == 0) != (columns == 0))
    settings.location().fail("give both ", height, " and ", width, ", or neither");
  if (rows == 0) return false;
  geometry.crop = rows;
  geometry.crop_width = columns;
  return true;
}

Pixels read_colour(const Settings& data) {
  return data.flag("is_color") ? Pixels::kColour : Pixels::kGrey;
}

Pixels read_forced_colour(const LayerSpec& layer) {
  const Settings transform = layer.settings.block("transform_param");
  const bool colour = transform.flag("force_color");
  const bool grey = transform.flag("force_gray");
  if (colour && grey)
    transform.location("force_gray").fail("force_color and force_gray are both set");
  if (colour) return Pixels::kColour;
  return grey ? Pixels::kGrey : Pixels::kAsStored;
}

void read_label_geometry(const LayerSpec& layer, bool always_pads, Geometry& geometry) {
  const Settings data = layer.settings.block("image_label_data_param");
  geometry.size_min = read_side(data, "size_min");
  geometry.size_max = read_side(data, "size_max");
  if (geometry.size_max > 0 && geometry.size_min > geometry.size_max) {
    data.location("size_min")
        .fail("size_min ", geometry.size_min, " exceeds size_max ", geometry.size_max);
  }
  geometry.scale_probability = data.number("scale_prob");
  if (geometry.scale_probability > 0) {
    geometry.scale_min = data.number("scale_min");
    geometry.scale_max = data.number("scale_max");
  }
  if (geometry.scale_min <= 0 || geometry.scale_min > geometry.scale_max) {
    data.location("scale_min")
        .fail("scale_min ", geometry.scale_min, " must be above 0 and at most scale_max ",
              geometry.scale_max);
  }
  geometry.classes = read_side(layer.settings.block("transform_param"), "num_labels");
  if (data.has("label_slice"))
    geometry.label_slice = read_label_slice(data.block("label_slice"), geometry);
  const bool reshapes = geometry.scale_probability > 0 || geometry.size_min > 0 ||
                        geometry.size_max > 0 || geometry.label_slice || data.has("padding");
  if (always_pads || reshapes) {
    geometry.padding =
        data.text("padding") == "ZERO" ? Geometry::Padding::kZero : Geometry::Padding::kReflect;
  }
}

void refuse_crop_and_mirror(const LayerSpec& layer, const char* advice) {
  const Settings transform = layer.settings.block("transform_param");
  if (transform.integer("crop_size") > 0)
    transform.location("crop_size").fail("crop_size does not apply here; ", advice);
  if (transform.flag("mirror"))
    transform.location("mirror").fail("mirror does not apply here; ", advice);
}

}  // namespace caffe
