// Readers for the settings that several image layers have in common.
#pragma once

#include "data/transform_config.hpp"
#include "format/net_description.hpp"

namespace caffe {

/// Which changes of an image's size and shape a layer takes.
enum class Reframing {
  kAllowed,
  kNoCanvas,   ///< all but `expand_param` and `resize_param`
  kOnlyWidth,  ///< only the horizontal stretch
};

/// Starts a config from the layer's `transform_param`, and from the `batch_size`, `shuffle` and
/// `rand_skip` of `data`, which is the layer's own block.
TransformConfig read_common_settings(const LayerSpec& layer, const Settings& data,
                                     MeanFile mean_file, Reframing reframing = Reframing::kAllowed);

/// A length in pixels, which is 0 if the field is not set.
int read_side(const Settings& settings, std::string_view field);

/// Reads `new_height` and `new_width`.
void read_resizing(const Settings& data, Geometry& geometry);

/// Reads a crop from a pair of fields, and says whether they are set.
bool read_crop(const Settings& settings, std::string_view height, std::string_view width,
               Geometry& geometry);

/// Reads `is_color`.
Pixels read_colour(const Settings& data);
/// Reads `force_color` and `force_gray`.
Pixels read_forced_colour(const LayerSpec& layer);

/// The rescaling, padding and label slice of `image_label_data_param`. Unless `always_pads`, a
/// small image is padded only if one of those is set.
void read_label_geometry(const LayerSpec& layer, bool always_pads, Geometry& geometry);

/// Fails, with `advice`, if `transform_param` crops or mirrors.
void refuse_crop_and_mirror(const LayerSpec& layer, const char* advice);

}  // namespace caffe
