#include "convert/dialect.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "format/files.hpp"
#include "format/settings.hpp"
#include "layers/norm/batch_norm_dialects.hpp"

namespace caffe {
namespace {

constexpr std::array kDialectNames = {"BVLC Caffe", "caffe-jacinto 0.15", "caffe-jacinto 0.17"};

bool is_among(const std::string& word, const std::set<std::string>& words) {
  return words.contains(word);
}

bool has_type(Dialect dialect, const std::string& type) {
  if (is_among(type, {"Swish", "Clip", "Parameter"})) return dialect == Dialect::kBvlc;
  if (is_among(type, {"Permute", "Normalize", "PriorBox", "DetectionOutput", "SmoothL1Loss"}))
    return dialect == Dialect::kJacinto017;
  if (is_among(type, {"LSTMUnit", "LSTM", "RNN"})) return dialect != Dialect::kJacinto015;
  if (type == "Axpy") return dialect == Dialect::kJacinto017;
  if (type == "L1Loss") return dialect != Dialect::kBvlc;
  return !is_among(type, {"Interp", "IOUAccuracy", "SegmentationAccuracy", "Upsample", "Unpooling",
                          "BN", "Lstm", "Reverse", "Transpose", "ContinuationIndicator", "CtcLoss",
                          "WarpCTCLoss", "CTCGreedyDecoder", "TimeDelay", "LeakyIntegrator"});
}

// One layer as it will be written.
struct ForeignLayer {
  LayerWeights weights;
  std::map<std::string, std::vector<std::string>> blocks;  // each with its lines
  bool trains = false;

  void set(const std::string& block, const std::string& field, const std::string& value) {
    unset(block, field);
    blocks[block].push_back(concat(field, ": ", value));
  }
  void unset(const std::string& block, const std::string& field) {
    std::erase_if(blocks[block],
                  [&](const std::string& line) { return line.starts_with(field + ":"); });
  }

  std::string text() const {
    std::string lines = concat("layer {\n  name: ", prototxt_string(weights.name), "\n  type: \"",
                               weights.type, "\"\n");
    for (const std::string& bottom : weights.bottoms)
      lines += concat("  bottom: ", prototxt_string(bottom), '\n');
    for (const std::string& top : weights.tops)
      lines += concat("  top: ", prototxt_string(top), '\n');
    if (trains) lines += "  phase: TRAIN\n";
    for (const auto& [block, fields] : blocks) {
      if (!fields.empty())
        lines += concat("  ", block, " {\n    ", join(fields, "\n    "), "\n  }\n");
    }
    return lines + "}\n";
  }
};

class Translator {
 public:
  Translator(const Deployment& net, Dialect dialect, bool with_quantization)
      : with_quantization_(with_quantization),
        net_(net),
        graph_(net.graph()),
        dialect_(dialect),
        names_(net.name_values([this](const Node& node) { return is_safe_in_place(node); })) {
    for (const Node& node : graph_.nodes) node.spec.location().with_context([&] { add(node); });
  }

  const std::vector<ForeignLayer>& layers() const { return layers_; }

 private:
  // The other Caffes let some tops share memory with their bottoms, and check nothing.
  bool is_safe_in_place(const Node& node) const {
    const ValueId bottom = node.bottoms[0];
    Index readers = 0;
    for (const Node& other : graph_.nodes) readers += std::ranges::count(other.bottoms, bottom);
    const std::string& producer = graph_.nodes[graph_.values[bottom].producer].spec.type;
    const std::string& type = node.spec.type;
    return readers == 1 &&
           !is_among(producer, {"Split", "Reshape", "Flatten", "Concat", "Slice", "Permute",
                                "Parameter", "DummyData"}) &&
           (is_among(type,
                     {"ReLU", "PReLU", "ELU", "TanH", "Sigmoid", "Dropout", "Scale", "Bias"}) ||
            (type == "BatchNorm" && dialect_ != Dialect::kJacinto015));
  }

  [[noreturn]] void refuse(const std::string& what) const {
    fail(kDialectNames[static_cast<int>(dialect_)], " has no ", what);
  }

  // The settings that had an effect, but for those that serve only training or speed.
  ForeignLayer copy(const Node& node) const {
    ForeignLayer layer{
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
    const std::string& type = node.spec.type;
    if (!has_type(dialect_, type)) refuse(type + " layer");
    if ((type == "LSTM" || type == "RNN") && node.bottoms.size() < 2)
      refuse(type + " layer without cont");
    ForeignLayer& layer = layers_.emplace_back(copy(node));
    if (type == "CuDNNDeconvolution") layer.weights.type = "Deconvolution";
    if (type == "ConvolutionDepthwise" || type == "DepthwiseConvolution")
      spell_out_depthwise(node, layer);
    if (type == "Pooling") translate_rounding(node.spec.settings.block("pooling_param"), layer);
    if (type == "Bias" && dialect_ == Dialect::kBvlc && !node.params.empty()) bias_as_scale(layer);
    if (with_quantization_ && node.spec.settings.has("quantization_param"))
      copy_quantization(node, layer);
    if (type == "BatchNorm") translate_batch_norm(node, layer);
  }

  void copy_quantization(const Node& node, ForeignLayer& layer) const {
    const Settings record = node.spec.settings.block("quantization_param");
    for (const Settings& entry : record.blocks("qparam_w")) {
      if (entry.has("channel_scale")) refuse("scales for each channel");
    }
    layer.weights.quantization = record.print();
    layer.blocks["quantization_param"] = {record.print()};
  }

  void spell_out_depthwise(const Node& node, ForeignLayer& layer) const {
    const Shape& x = graph_.values[node.bottoms[0]].shape;
    layer.set("convolution_param", "group",
              concat(x[x.axis(node.spec.settings.block("convolution_param").integer("axis"))]));
    layer.weights.type = "Convolution";
    layer.set("convolution_param", "num_output", concat(node.param_shapes[0][0]));
  }

  // OpenCV, which reads this dialect too, has no Bias layer.
  static void bias_as_scale(ForeignLayer& layer) {
    std::vector<Array>& blobs = layer.weights.blobs;
    layer.weights.type = "Scale";
    blobs.insert(blobs.begin(), {blobs[0].shape, std::vector<float>(blobs[0].values.size(), 1)});
    layer.blocks["scale_param"] = std::exchange(layer.blocks["bias_param"], {});
    layer.set("scale_param", "bias_term", "true");
  }

  void translate_rounding(const Settings& pooling, ForeignLayer& layer) const {
    layer.unset("pooling_param", "round_mode");
    layer.unset("pooling_param", "torch_pooling");
    if (pooling.text("round_mode") == "CEIL" && !pooling.flag("torch_pooling")) return;
    if (dialect_ == Dialect::kJacinto015) refuse("pooling that rounds down");
    dialect_ == Dialect::kBvlc ? layer.set("pooling_param", "round_mode", "FLOOR")
                               : layer.set("pooling_param", "torch_pooling", "true");
  }

  void translate_batch_norm(const Node& node, ForeignLayer& layer) {
    using namespace batch_norm;
    const std::string block = "batch_norm_param";
    if (dialect_ != Dialect::kBvlc && node.layer->has_state())
      refuse("BatchNorm that uses a test batch's own statistics");
    if (dialect_ != Dialect::kBvlc && node.spec.settings.block(block).number("eps") < 1e-5F) {
      node.spec.location().warn("that Caffe may raise eps to 1e-5");
    }
    std::vector<Array>& blobs = layer.weights.blobs;
    const bool affine = blobs.size() > kGamma;
    blobs = as_averages(blobs);
    layer.unset(block, "scale_bias");
    if (dialect_ == Dialect::kJacinto015) {
      std::rotate(blobs.begin(), blobs.begin() + kGamma, blobs.end());
      for (Array& blob : blobs) blob.shape = {1, blob.shape[0], 1, 1};
    } else if (dialect_ == Dialect::kJacinto017 && affine) {
      layer.set(block, "scale_bias", "true");
      to_stored(layer.weights);
    } else {
      const std::vector<std::string> tops = layer.weights.tops;
      ForeignLayer scale{{unused_name(node.spec.name + "/scale"),
                          "Scale",
                          tops,
                          tops,
                          {blobs[kGamma], blobs[kBeta]}}};
      scale.set("scale_param", "bias_term", "true");
      blobs.resize(kGamma);
      if (affine) layers_.push_back(std::move(scale));
    }
    if (dialect_ == Dialect::kJacinto015)
      layer.blocks[block].emplace_back("scale_filler { value: 1 }");
  }

  std::string unused_name(std::string name) const {
    while (
        std::ranges::any_of(graph_.nodes, [&](const Node& node) { return node.spec.name == name; }))
      name += '_';
    return name;
  }

  bool with_quantization_;
  const Deployment& net_;
  const Graph& graph_;
  Dialect dialect_;
  std::vector<std::string> names_;
  std::vector<ForeignLayer> layers_;
};

}  // namespace

void write_dialect(const Deployment& net, Dialect dialect, const std::string& stem,
                   const std::optional<Settings>& quantization) {
  const bool with_quantization = quantization && dialect == Dialect::kJacinto017;
  if (quantization && !with_quantization)
    net.graph().location.warn(
        "only jacinto-0.17 and onnx keep the quantization; this net is all floats");
  const Translator translator(net, dialect, with_quantization);
  std::string text = concat("# For ", kDialectNames[static_cast<int>(dialect)], ".\n");
  if (!net.preprocessing().empty()) text += concat("# The input is ", net.preprocessing(), ".\n");
  text += concat("name: ", prototxt_string(net.graph().name), '\n');
  if (with_quantization)
    text += concat("quantize: true\nnet_quantization_param { ", quantization->print(), "}\n");
  Caffemodel model{net.graph().name};
  for (const ForeignLayer& layer : translator.layers()) {
    text += layer.text();
    model.layers.push_back(layer.weights);
  }
  write_caffemodel(stem + ".caffemodel", model);
  write_file(stem + ".prototxt", text);
}

}  // namespace caffe
