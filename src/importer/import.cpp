#include "importer/import.hpp"

#include <algorithm>
#include <filesystem>

#include "format/own_settings.hpp"
#include "importer/input_sizes.hpp"
#include "importer/translation.hpp"

namespace caffe::importer {
namespace {

std::vector<std::string> names_of(const std::vector<Declaration>& tensors) {
  std::vector<std::string> names;
  names.reserve(tensors.size());
  for (const Declaration& tensor : tensors) names.push_back(tensor.name);
  return names;
}

std::vector<std::string> wanted_outputs(const OnnxGraph& graph, const ImportOptions& options) {
  std::vector<std::string> tensors = names_of(graph.inputs);
  for (const OnnxNode& node : graph.nodes)
    tensors.insert(tensors.end(), node.outputs.begin(), node.outputs.end());
  std::vector<std::string> outputs = options.blobs;
  for (const std::string& name : outputs) {
    if (std::ranges::count(tensors, name) == 0)
      fail("no node makes a tensor ", quote(name), did_you_mean(name, tensors));
  }
  if (outputs.empty() || options.keeps_outputs)
    std::ranges::move(names_of(graph.outputs), std::back_inserter(outputs));
  return outputs;
}

std::map<std::string, Shape> wanted_shapes(const OnnxGraph& graph, const ImportOptions& options) {
  const std::vector<std::string> inputs = names_of(graph.inputs);
  std::map<std::string, Shape> shapes;
  for (const auto& [name, shape] : options.input_shapes) {
    if (!name.empty() && std::ranges::count(inputs, name) == 0)
      fail("the model has no input ", quote(name), did_you_mean(name, inputs));
    shapes[name.empty() ? inputs[0] : name] = shape;
  }
  return shapes;
}

class Importer {
 public:
  Importer(const OnnxModel& model, const NetContext& context, const ImportOptions& options)
      : model_(model),
        wanted_(wanted_shapes(model.graph, options)),
        request_{model, context, wanted_outputs(model.graph, options)} {
    const std::vector<InputShapes> candidates = candidate_shapes(model, wanted_);
    if (options.normalization)
      request_.pixels.emplace(*options.normalization, model.graph.inputs[0], candidates[0][0]);
    translate_first_of(candidates);
    generalize();
  }

  ImportedNet result() const {
    ImportedNet net{.path = model_.path,
                    .inputs = names_of(model_.graph.inputs),
                    .outputs = request_.outputs,
                    .remarks = remarks(),
                    .guesses_batch = has_fixed_batch_ && follows_batch_};
    std::string& text = net.model.prototxt;
    text = concat("# Imported from ", quote(std::filesystem::path(model_.path).filename().string()),
                  ".\n");
    for (const std::string& remark : net.remarks) text += concat("# ", remark, '\n');
    text += concat("name: ", prototxt_string(model_.name), '\n');
    if (best_->text().is_quantized)
      text +=
          "quantize: true\nnet_quantization_param { update_quantization_param: false "
          "rounding_scheme: NEAREST }\n";
    net.model.weights.name = model_.name;
    const auto add = [&](const NetText::Layer& layer) {
      text += hide_own_settings(print_layer(layer));
      LayerWeights& stored = net.model.weights.layers.emplace_back(
          LayerWeights{layer.name, layer.type, layer.bottoms, layer.tops});
      for (const Constant& blob : layer.blobs) stored.blobs.push_back(blob.array());
      // With one channel, the sizes do not tell the order of a BatchNorm's blobs.
      stored.nvcaffe_order = layer.type == "BatchNorm" && layer.blobs[0].count() == 1;
    };
    for (std::size_t i = 0; i < net.inputs.size(); ++i) add(input_layer(i));
    std::ranges::for_each(best_->text().layers, add);
    return net;
  }

 private:
  using TranslationPointer = std::unique_ptr<Translation>;

  void translate_first_of(const std::vector<InputShapes>& candidates) {
    std::string first_error;  // of a node, which may take another size
    for (const InputShapes& shapes : candidates) {
      try {
        best_ = std::make_unique<Translation>(request_, shapes);
        return;
      } catch (const Unsupported& nodes) {
        throw LocatedError(nodes.what());
      } catch (const LocatedError& error) {
        if (first_error.empty()) first_error = error.what();
      }
    }
    const std::string guess =
        concat("; that is for an input of ", candidates[0][0], ", and -input_shape gives another");
    throw LocatedError(first_error + (candidates.size() > 1 ? guess : ""));
  }

  // Null if the model does not take the shapes.
  TranslationPointer attempt(const InputShapes& shapes, const Translation* other) const {
    try {
      return std::make_unique<Translation>(request_, shapes, other);
    } catch (const Error&) {
      return nullptr;
    }
  }

  // Looks for layers that are also right for larger inputs, and proves them by translating those.
  void generalize() {
    const InputShapes shapes = best_->shapes();
    const InputShapes more_samples =
        grown_shapes(model_, shapes, [](Index size, Index) { return size; });
    for (const InputShapes& larger :
         {grown_shapes(model_, shapes, [](Index size, Index i) { return size + 128 * (i + 1); }),
          grown_shapes(model_, shapes, [](Index size, Index i) { return size * (i + 2); }),
          more_samples}) {
      has_free_sides_ |= larger != more_samples;
      const TranslationPointer first = larger != shapes ? attempt(larger, best_.get()) : nullptr;
      TranslationPointer general = first ? attempt(shapes, first.get()) : nullptr;
      const TranslationPointer proof = general ? attempt(larger, general.get()) : nullptr;
      if (!proof || proof->text().layers != general->text().layers) continue;
      best_ = std::move(general);
      follows_sides_ = larger != more_samples;
      follows_batch_ = true;
      break;
    }
    has_fixed_batch_ = more_samples == shapes && shapes[0].rank() > 1;
    follows_batch_ |= more_samples == shapes && (!has_fixed_batch_ || best_->takes_other_size());
    for (const auto grow : {+[](Index size, Index i) { return size + 1 + 2 * i; },
                            +[](Index size, Index i) { return size + 14 - 8 * i; }}) {
      const TranslationPointer odd =
          follows_sides_ ? attempt(grown_shapes(model_, shapes, grow), best_.get()) : nullptr;
      depends_on_remainders_ |= odd && odd->text().layers != best_->text().layers;
    }
  }

  Shape declared_shape(std::size_t input) const {
    const auto found = wanted_.find(model_.graph.inputs[input].name);
    return found != wanted_.end() ? found->second : best_->shapes()[input];
  }

  std::vector<std::string> remarks() const {
    const Shape& shape = best_->shapes()[0];
    const std::string advice = "; for another, import it again with -input_shape.";
    if (declared_shape(0) != shape)
      return {concat("The model was exported for an input of ", shape, ". For ", declared_shape(0),
                     ", the sizes in it are taken to follow the input's.")};
    if (!follows_batch_)
      return {concat("The model's layers depend on its input's shape, and these are for ", shape,
                     advice)};
    if (has_free_sides_ && !follows_sides_)
      return {concat("The model's layers depend on its input's size, and these are for ", shape,
                     advice)};
    if (depends_on_remainders_)
      return {concat("At some sizes the model pads or resizes otherwise than at ", shape,
                     ", which these layers are for", advice)};
    return {};
  }

  // As Doppio's export recorded it, unless the user says otherwise.
  std::string preprocessing() const {
    if (request_.pixels) {
      const Shape& scores = best_->shape_of(request_.outputs.back());
      const bool is_dense = scores.rank() == 4 && scores.count(2, 4) > 1;
      return concat(follows_sides_ && is_dense ? "any_size: true " : "", request_.pixels->fields());
    }
    const auto recorded = model_.metadata.find(kPreprocessingKey);
    if (recorded == model_.metadata.end()) return "";
    return Settings::parse(concat("preprocessing_param { ", recorded->second, " }"),
                           "LayerParameter", {concat(model_.path, ": its recorded preprocessing")})
        .block("preprocessing_param")
        .print();
  }

  NetText::Layer input_layer(std::size_t i) const {
    const std::string& name = model_.graph.inputs[i].name;
    const Shape shape = i == 0 && request_.pixels ? request_.pixels->net_shape(declared_shape(i))
                                                  : declared_shape(i);
    NetText::Layer layer{name,
                         "Input",
                         {},
                         {name},
                         {Block("input_param")(Block("shape")("dim", shape.sizes())).text()}};
    if (const std::string fields = i == 0 ? preprocessing() : ""; !fields.empty())
      layer.settings.insert(layer.settings.end(),
                            {"preprocessing_param {", concat("  ", trim(fields)), "}"});
    return layer;
  }

  const OnnxModel& model_;
  std::map<std::string, Shape> wanted_;
  Translation::Request request_;
  TranslationPointer best_;
  bool has_free_sides_ = false, follows_sides_ = false, follows_batch_ = false;
  bool has_fixed_batch_ = false, depends_on_remainders_ = false;
};

}  // namespace
}  // namespace caffe::importer

namespace caffe {

ImportedNet import_onnx(const std::string& path, const NetContext& context,
                        const ImportOptions& options) {
  const importer::OnnxModel model = importer::read_onnx(path);
  return SourceLocation{path}.with_context(
      [&] { return importer::Importer(model, context, options).result(); });
}

NetDescription ImportedNet::describe(const NetVariant& variant) && {
  NetDescription net =
      describe_net(Settings::parse(model.prototxt, "NetParameter", {path}), variant);
  for (std::size_t i = 0; i < net.layers.size(); ++i) {
    if (LayerWeights& weights = model.weights.layers[i]; !weights.blobs.empty())
      net.layers[i].weights = std::make_shared<LayerWeights>(std::move(weights));
  }
  return net;
}

}  // namespace caffe
