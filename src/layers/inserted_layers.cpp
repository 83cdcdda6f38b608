#include "layers/inserted_layers.hpp"

#include <map>

namespace caffe {
namespace {

constexpr const char* kConfusionMatrixType = "SegmentationAccuracy";

}  // namespace

LayerSpec input_layer(std::string name, std::string top, const Shape& shape,
                      const SourceLocation& origin, const std::string& more_blocks) {
  LayerSpec spec = LayerSpec::make(
      std::move(name), "Input",
      concat("input_param { shape { dim: [", join(shape.sizes(), ","), "] } }", more_blocks),
      origin);
  spec.settings.skip("quantization_param");
  spec.tops = {std::move(top)};
  return spec;
}

LayerSpec synthetic_labels_layer(std::string name, LabelBottom::Kind kind, Index class_axis,
                                 std::string predictions, std::string top,
                                 const SourceLocation& origin) {
  using enum LabelBottom::Kind;
  const std::map<LabelBottom::Kind, const char*> names{
      {kClasses, "CLASSES"},     {kClassPerSample, "CLASS_PER_SAMPLE"},
      {kValues, "VALUES"},       {kPairFlags, "PAIR_FLAGS"},
      {kSequences, "SEQUENCES"}, {kObjects, "OBJECTS"}};
  LayerSpec spec = LayerSpec::make(std::move(name), "SyntheticLabels",
                                   concat("synthetic_labels_param { kind: ", names.at(kind),
                                          " } softmax_param { axis: ", class_axis, " }"),
                                   origin);
  spec.bottoms = {std::move(predictions)};
  spec.tops = {std::move(top)};
  return spec;
}

LayerSpec without_image_list(const LayerSpec& layer) {
  constexpr const char* kBlock = "detection_evaluate_param";
  if (!layer.settings.has(kBlock)) return layer;
  const Settings block = layer.settings.block(kBlock);
  std::string fields;
  for (const std::string& field : block.fields()) {
    if (field != "name_size_file" && field != "resize_param") fields += block.print(field) + ' ';
  }
  LayerSpec spec = layer;
  spec.settings =
      LayerSpec::make(layer.name, layer.type, concat(kBlock, " { ", fields, '}'), layer.location())
          .settings;
  return spec;
}

LayerSpec confusion_matrix_layer(const LayerSpec& scorer) {
  const Settings rule = ignore_label_block(scorer);
  LayerSpec spec =
      LayerSpec::make("segmentation", kConfusionMatrixType,
                      concat("accuracy_param { axis: ", class_axis(scorer), " ",
                             rule.has("ignore_label") ? rule.print("ignore_label") : "", "}"),
                      scorer.location());
  spec.bottoms = {scorer.bottoms[0], scorer.bottoms[1]};
  spec.tops = {"(all classes)"};
  return spec;
}

LayerSpec repeating_layer(std::string name, std::string bottom, std::array<double, 2> factors,
                          const SourceLocation& origin) {
  LayerSpec spec = LayerSpec::make(
      std::move(name), "Resize",
      concat("resize_param { mode: NEAREST coordinates: ASYMMETRIC rounding: FLOOR scale_h: ",
             factors[0], " scale_w: ", factors[1], " }"),
      origin);
  spec.bottoms = {std::move(bottom)};
  spec.tops = {spec.name};
  return spec;
}

LayerSpec cropping_layer(std::string name, std::string bottom, std::string reference,
                         const SourceLocation& origin) {
  LayerSpec spec = LayerSpec::make(std::move(name), "Crop", "crop_param { offset: 0 }", origin);
  spec.bottoms = {std::move(bottom), std::move(reference)};
  spec.tops = {spec.name};
  return spec;
}

bool is_confusion_matrix_layer(const LayerSpec& layer) {
  return layer.type == kConfusionMatrixType;
}

}  // namespace caffe
