#include "convert/dialect.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "format/own_settings.hpp"
#include "format/settings.hpp"
#include "layers/dialect_export.hpp"
#include "transform/deploy_preprocessing.hpp"

namespace caffe {
namespace {

class Translator {
 public:
  Translator(const Deployment& net, Dialect dialect, bool with_quantization)
      : with_quantization_(with_quantization),
        net_(net),
        graph_(net.graph()),
        dialect_(dialect),
        readers_(graph_.values.size()) {
    for (const Node& node : graph_.nodes) {
      layer_names_.insert(node.spec.name);
      for (const ValueId bottom : node.bottoms) ++readers_[bottom];
    }
    names_ = net.name_values([this](const Node& node) { return is_safe_in_place(node); });
    for (const Node& node : graph_.nodes) node.spec.location().with_context([&] { add(node); });
  }

  const std::vector<ExportedLayer>& layers() const { return layers_; }

 private:
  // The other Caffes let some tops share memory with their bottoms, and check nothing.
  bool is_safe_in_place(const Node& node) const {
    const ValueId bottom = node.bottoms[0];
    return readers_[bottom] == 1 && !properties_of(graph_.producer(bottom).spec).shares_memory &&
           (properties_of(node.spec).safe_in_place & dialect_) != 0;
  }

  // Copies the settings that the layer used, except those that only affect training or speed.
  ExportedLayer copy(const Node& node) const {
    ExportedLayer layer{
        {.name = node.spec.name, .type = node.spec.type, .blobs = net_.parameters(node)}};
    layer.trains = node.spec.settings.has("phase") && node.spec.phase == NetPhase::kTrain;
    for (const ValueId id : node.bottoms) layer.weights.bottoms.push_back(names_[id]);
    for (const ValueId id : node.tops) layer.weights.tops.push_back(names_[id]);
    for (const std::string& block : node.spec.settings.used_fields()) {
      if (!block.ends_with("_param")) continue;
      const Settings settings = node.spec.settings.block(block);
      for (const std::string& field : settings.used_fields()) {
        if (field == "engine" || (field.ends_with("filler") && !node.params.empty())) continue;
        layer.blocks[block].push_back(settings.print(field));
      }
    }
    return layer;
  }

  void add(const Node& node) {
    const LayerType& type = layer_type(node.spec.type);
    DialectExport target{dialect_, node.spec, graph_.shapes(node.bottoms), copy(node)};
    if ((type.dialects & dialect_) == 0) target.refuse(node.spec.type + " layer");
    if (!type.properties.synonym_of.empty()) target.layer.weights.type = type.properties.synonym_of;
    if (const auto* layer = node.layer->as<DialectExportable>()) layer->to_dialect(target);
    if (with_quantization_ && node.spec.settings.has("quantization_param"))
      copy_quantization(target);
    if (node.is_input() && net_.images())
      target.layer.blocks["preprocessing_param"] = preprocessing_fields(*net_.images());
    layers_.push_back(std::move(target.layer));
    for (ExportedLayer& more : target.appended) {
      more.weights.name = unused_name(more.weights.name);
      layers_.push_back(std::move(more));
    }
  }

  static void copy_quantization(DialectExport& target) {
    ExportedLayer& layer = target.layer;
    const Settings record = target.spec.settings.block("quantization_param");
    for (const Settings& entry : record.blocks("qparam_w")) {
      if (entry.has("channel_scale")) target.refuse("scales for each channel");
    }
    layer.blocks["quantization_param"] = {record.print()};
  }

  std::string unused_name(std::string name) const {
    while (layer_names_.contains(name)) name += '_';
    return name;
  }

  bool with_quantization_;
  const Deployment& net_;
  const Graph& graph_;
  Dialect dialect_;
  std::vector<int> readers_;  // of each value
  std::set<std::string> layer_names_;
  std::vector<std::string> names_;
  std::vector<ExportedLayer> layers_;
};

}  // namespace

void write_dialect(const Deployment& net, Dialect dialect, const std::string& stem,
                   const std::optional<Settings>& quantization) {
  const bool with_quantization = quantization && dialect == kJacinto017;
  if (quantization && !with_quantization)
    net.graph().location.warn(
        "only jacinto-0.17 and onnx keep the quantization; the exported net is in float");
  const Translator translator(net, dialect, with_quantization);
  std::string text = concat("# For ", dialect_name(dialect), ".\n");
  if (net.images()) text += concat("# ", net.describe_input(), '\n');
  text += concat("name: ", prototxt_string(net.graph().name), '\n');
  if (with_quantization)
    text += concat("quantize: true\nnet_quantization_param { ", quantization->print(), "}\n");
  Caffemodel model{net.graph().name};
  for (const ExportedLayer& layer : translator.layers()) {
    text += hide_own_settings(layer.prototxt());
    model.layers.push_back(layer.weights);
  }
  if (net.images()) model.mean_image = net.images()->config.normalization.mean_image;
  Model{text, std::move(model)}.write(stem);
}

}  // namespace caffe
