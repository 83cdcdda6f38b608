#include "data/annotated_sources.hpp"
#include "data/uniform_source.hpp"
#include "layers/source/image_layer.hpp"
#include "layers/source/transform_settings.hpp"

namespace caffe {

/// Images with their objects, from an LMDB, a list or a COCO file. Top 1 has an ObjectRow for each
/// object of the batch, and then unused rows. Records with no annotation type give class numbers.
class AnnotatedDataLayer final : public ImageLayer, public PaddedOutput, public GivesObjects {
 public:
  explicit AnnotatedDataLayer(const LayerSetup& setup)
      : ImageLayer(setup, read_config(setup.spec, MeanFile::kRead), open),
        has_objects_(batch().objects.has_value()),
        is_exact_(setup.needs_exact_rows),
        capacity_(kRowsPerImage * batch().images.shape[0]) {
    lay_out_labels();
  }

  static TransformConfig read_config(const LayerSpec& layer, MeanFile mean_file) {
    const Settings data = layer.settings.block("data_param");
    TransformConfig config = read_common_settings(layer, data, mean_file);
    config.transforms.samplers = read_batch_samplers(layer.settings.block("annotated_data_param"));
    config.transforms.emit = read_emit_constraint(layer.settings.block("transform_param"));
    config.pixels = data.flag("force_encoded_color") ? Pixels::kColour : read_forced_colour(layer);
    if (config.pixels == Pixels::kAsStored && config.normalization.mean_values.size() == 3)
      config.pixels = Pixels::kColour;
    return config;
  }

  void fetch(Index pass) override {
    ImageLayer::fetch(pass);
    if (batch().objects.has_value() != has_objects_) {
      fail("only one of the first record and ", describe_item(pass, 0),
           " has an annotation type; set anno_type: BBOX");
    }
    lay_out_labels();
    if (has_objects_) warn_of_unknown_classes(pass);
  }

  void drop_unused_rows(Array& top) const override {
    if (!has_objects_) return;
    top.shape = top.shape.with(2, used_rows());
    top.values.resize(top.shape.count());
  }

  void watch_labels(Index classes, const SourceLocation& reader) override {
    readers_.push_back({classes, reader});
  }

 private:
  static constexpr Index kRowsPerImage = 32;

  struct Reader {
    Index classes;
    SourceLocation location;
  };

  static SourcePointer open(const LayerSetup& setup, Pixels pixels) {
    const Settings data = setup.block("data_param");
    const Settings annotated = setup.block("annotated_data_param");
    data.skip("backend");  // the format is detected from the files
    annotated.skip("anno_type");
    const AnnotatedFiles files{.source = data.required_text("source"),
                               .root = annotated.text("root_folder"),
                               .label_type = annotated.text("label_type"),
                               .label_map = annotated.text("label_map_file")};
    return data.location("source").with_context([&] {
      return uniform(open_annotated(files, pixels, setup.problems), pixels,
                     annotated.has("anno_type"));
    });
  }

  const Batch::Part& labels() const override { return labels_; }

  // A batch without objects has one unused row.
  Index used_rows() const { return max<Index>(std::ssize(*batch().objects), 1); }

  void lay_out_labels() {
    if (!has_objects_) {
      labels_ = batch().labels;
      labels_.shape = padded_to_images(labels_.shape);
      return;
    }
    while (capacity_ < used_rows()) capacity_ *= 2;
    std::vector<ObjectRow> rows = *batch().objects;
    rows.resize(is_exact_ ? used_rows() : capacity_, {-1, -1, -1, {-1, -1, -1, -1}, -1});
    const auto bytes = std::as_bytes(std::span(rows));
    labels_ = {{1, 1, std::ssize(rows), ObjectRow::kWidth}, true, {bytes.begin(), bytes.end()}};
  }

  // Each reader gets one warning.
  void warn_of_unknown_classes(Index pass) {
    std::erase_if(readers_, [&](const Reader& reader) {
      const auto row = std::ranges::find_if(*batch().objects, [&](const ObjectRow& object) {
        return object.label < 0 || object.label >= static_cast<float>(reader.classes);
      });
      if (row == batch().objects->end()) return false;
      reader.location.warn("label ", row->label, " is outside the valid range 0 to ",
                           reader.classes - 1, ", in ",
                           describe_item(pass, static_cast<Index>(row->image)),
                           "; such objects are skipped, and caffe check finds them all");
      return true;
    });
  }

  const bool has_objects_, is_exact_;
  Index capacity_;  // in rows; it never shrinks, so that the plan lasts
  Batch::Part labels_;
  std::vector<Reader> readers_;
};

template LayerPointer create<AnnotatedDataLayer>(const LayerSetup&);
template TransformConfig config_of<AnnotatedDataLayer>(const LayerSpec&, MeanFile);

}  // namespace caffe
