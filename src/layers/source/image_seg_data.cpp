#include "layers/source/image_layer.hpp"

namespace caffe {

/// DeepLab's source: images, label maps, and on a third top the images' sizes before padding.
class ImageSegDataLayer final : public ImageLayer {
 public:
  explicit ImageSegDataLayer(const LayerSetup& setup)
      : ImageLayer(setup, read_config(setup.spec, MeanFile::kRead), open) {}

  static TransformConfig read_config(const LayerSpec& layer, MeanFile mean_file) {
    const Settings data = layer.settings.block("image_data_param");
    const Settings transform = layer.settings.block("transform_param");
    if (transform.has("mean_file"))
      transform.location("mean_file").fail("mean_file does not apply here; use mean_value");
    TransformConfig config = read_common_settings(layer, data, mean_file, Reframing::kNoCanvas);
    config.pixels = read_colour(data);
    config.gives_sizes = true;
    Geometry& geometry = config.geometry;
    read_resizing(data, geometry);
    const char* other_crop = transform.integer("crop_size") > 0 ? "crop_size" : "crop_h";
    if (read_crop(transform, "crop_height", "crop_width", geometry) &&
        transform.integer(other_crop) > 0)
      transform.location(other_crop)
          .fail("give ", other_crop, " or crop_height and crop_width, but not both");
    geometry.scale_factors = transform.numbers("scale_factors");
    for (const float factor : geometry.scale_factors) {
      if (!(factor > 0))
        transform.location("scale_factors").fail("scale_factors must be above 0, not ", factor);
    }
    geometry.padding = Geometry::Padding::kMean;
    geometry.void_label = static_cast<int>(data.integer("ignore_label"));
    return config;
  }

 private:
  static SourcePointer open(const LayerSetup& setup, Pixels pixels) {
    const Settings settings = setup.block("image_data_param");
    const std::string label_type = settings.text("label_type");
    if (label_type == "PIXEL") return open_pairs(setup, settings, pixels);
    return settings.location("source").with_context([&] {
      const std::string file = settings.required_text("source");
      const std::string root = settings.text("root_folder");
      ImageList list = label_type == "IMAGE" ? ImageList::read_labelled(file, root, setup.problems)
                                             : ImageList::read_first_paths(file, root);
      if (label_type == "NONE") {
        for (ImageList::Entry& entry : list.entries)
          entry.label = static_cast<int>(settings.integer("ignore_label"));
      }
      if (setup.problems == nullptr) list.require_files();
      return open_list_with_uniform_maps(std::move(list), pixels);
    });
  }
};

template LayerPointer create<ImageSegDataLayer>(const LayerSetup&);
template TransformConfig config_of<ImageSegDataLayer>(const LayerSpec&, MeanFile);

}  // namespace caffe
