#include "convert/dialect.hpp"

#include <glog/logging.h>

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
      taken_.insert(node.spec.name);
      for (const ValueId bottom : node.bottoms) ++readers_[bottom];
    }
    names_ = net.name_values([this](const Node& node) { return is_safe_in_place(node); });
    taken_.insert(names_.begin(), names_.end());
    std::vector<std::string> refusals;
    for (const Node& node : graph_.nodes) {
      try {
        node.spec.location().with_context([&] { add(node); });
      } catch (const Error& error) {
        refusals.emplace_back(error.what());
      }
    }
    if (refusals.size() == 1) throw LocatedError(refusals[0]);
    if (!refusals.empty())
      throw LocatedError(concat(refusals.size(), " layers cannot be written for ",
                                dialect_name(dialect), ":\n  ", join(refusals, "\n  ")));
    if (net.images()) describe_images(*net.images());
  }

  const std::vector<ExportedLayer>& layers() const { return layers_; }

  /// A sentence that says which inputs the rewritten layers are exact for; empty if for all.
  std::string limits() const {
    if (!fixes_batch_size_ && !fixes_image_size_) return "";
    std::vector<Shape> shapes;
    for (const ValueId input : net_.inputs()) shapes.push_back(graph_.values[input].shape);
    return concat("Some layers are rewritten for an input of ", join(shapes, " and "),
                  fixes_batch_size_ ? "" : ", at any batch size",
                  "; for another shape, convert again with -input_shape.");
  }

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
    std::vector<ExportedBlob> bottoms;
    bottoms.reserve(node.bottoms.size());
    for (const ValueId id : node.bottoms)
      bottoms.push_back({names_[id], graph_.values[id].shape, constants_.contains(id)});
    if (!node.is_input() && std::ranges::all_of(bottoms, &ExportedBlob::is_constant))
      constants_.insert(node.tops.begin(), node.tops.end());
    DialectExport target(dialect_, node.spec, copy(node), bottoms,
                         node.tops.empty() ? Shape() : graph_.values[node.tops[0]].shape, taken_);
    if (const std::string_view type = properties_of(node.spec).synonym_of; !type.empty())
      target.layer.weights.type = type;
    if (const auto* layer = node.layer->as<DialectExportable>()) layer->to_dialect(target);
    if (target.is_replaced()) {
      // Each new layer would be quantized there, with no record of its range.
      if (with_quantization_)
        target.refuse(concat("quantized form of this ", node.spec.type, " layer"));
    } else {
      if (!target.has_type()) target.refuse(node.spec.type + " layer");
      if (with_quantization_ && node.spec.settings.has("quantization_param"))
        copy_quantization(target);
      if (node.is_input()) input_ = layers_.size();
      layers_.push_back(std::move(target.layer));
    }
    std::ranges::move(target.built, std::back_inserter(layers_));
    fixes_batch_size_ |= target.fixes_batch_size;
    fixes_image_size_ |= target.fixes_image_size;
  }

  void describe_images(ImageInput images) {
    if (fixes_image_size_) images.size = spatial_size(graph_.values[net_.inputs()[0]].shape);
    layers_[input_].blocks["preprocessing_param"] = preprocessing_fields(images);
  }

  static void copy_quantization(DialectExport& target) {
    ExportedLayer& layer = target.layer;
    const Settings record = target.spec.settings.block("quantization_param");
    for (const Settings& entry : record.blocks("qparam_w")) {
      if (entry.has("channel_scale")) target.refuse("scales for each channel");
    }
    layer.blocks["quantization_param"] = {record.print()};
  }

  bool with_quantization_;
  const Deployment& net_;
  const Graph& graph_;
  Dialect dialect_;
  std::vector<int> readers_;        // of each value
  std::set<std::string> taken_;     // the names of all layers and blobs
  std::vector<std::string> names_;  // of each value
  std::set<ValueId> constants_;
  std::vector<ExportedLayer> layers_;
  std::size_t input_ = 0;  // the position of the Input layer
  bool fixes_batch_size_ = false, fixes_image_size_ = false;
};

}  // namespace

void write_dialect(const Deployment& net, Dialect dialect, const std::string& stem,
                   const std::optional<Settings>& quantization,
                   const std::vector<std::string>& remarks) {
  const bool with_quantization = quantization && dialect == kJacinto017;
  if (quantization && !with_quantization)
    net.graph().location.warn(
        "only jacinto-0.17 and onnx keep the quantization; the exported net is in float");
  const Translator translator(net, dialect, with_quantization);
  std::string text = concat("# For ", dialect_name(dialect), ".\n");
  for (const std::string& remark : remarks) text += concat("# ", remark, '\n');
  if (net.images()) text += concat("# ", net.describe_input(), '\n');
  if (const std::string limits = translator.limits(); !limits.empty()) {
    LOG(INFO) << limits;
    text += concat("# ", limits, '\n');
  }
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
