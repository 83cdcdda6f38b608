#include "importer/net_text.hpp"

#include <algorithm>
#include <set>

namespace caffe::importer {
namespace {

class UniqueNames {
 public:
  bool claim(const std::string& name) { return taken_.insert(name).second; }
  /// The name itself, or else with the word for its layer's type, or else with a number too.
  std::string claim_like(const std::string& name, const std::string& type) {
    if (claim(name)) return name;
    const std::string stem = concat(name, '/', lower_case(type));
    std::string unique = stem;
    while (!claim(unique)) unique = concat(stem, '_', 1 + ++copies_[stem]);
    return unique;
  }

 private:
  std::set<std::string> taken_;
  std::map<std::string, int> copies_;
};

class TextWriter {
 public:
  TextWriter(const Draft& draft, const std::vector<NamedBlob>& outputs,
             const std::vector<NamedBlob>& known) {
    std::vector<Blob> ends;
    ends.reserve(outputs.size());
    for (const NamedBlob& output : outputs) ends.push_back(output.blob);
    layers_ = draft.needed_layers(ends);
    readers_ = draft.count_readers(ends);
    name_blobs(outputs, known);
    // Layers with weights choose first, since they are saved by name.
    for (const DraftLayer* layer : layers_) {
      if (layer->type == "Input" || !layer->blobs.empty()) name_of(*layer);
      if (!layer->shared_name.empty()) sharers_[layer->shared_name].push_back(layer);
    }
  }

  std::vector<NetText::Layer> write() {
    for (const DraftLayer* layer : layers_) {
      if (layer->type != "Input") write_layer(*layer);
      for (int top = 0; top < layer->tops; ++top) end_blob({layer, top});
    }
    return std::move(written_);
  }

 private:
  void name_blobs(const std::vector<NamedBlob>& outputs, const std::vector<NamedBlob>& known) {
    for (const auto& [name, blob] : known) {
      if (blob.is("Input") && blob_names_.emplace(blob, name).second) unique_blobs_.claim(name);
    }
    std::multimap<Blob, std::string> wanted;
    for (const auto& [name, blob] : outputs) {
      outputs_.insert(blob);
      if (unique_blobs_.claim(name)) wanted.emplace(blob, name);
    }
    for (const auto& [blob, name] : wanted) {
      const bool is_free =
          wanted.count(blob) == 1 && !readers_.contains(blob) && !blob.layer->bottoms.empty();
      if (is_free) {
        blob_names_.emplace(blob, name);
      } else {
        copies_.emplace(blob, name);
      }
    }
    for (const auto& [name, blob] : known) {
      if (!blob_names_.contains(blob) && unique_blobs_.claim(name)) blob_names_[blob] = name;
    }
  }

  const std::string& name_of(const DraftLayer& layer) {
    const auto [entry, fresh] = layer_names_.try_emplace(&layer);
    if (fresh) entry->second = unique_layers_.claim_like(layer.name, layer.type);
    return entry->second;
  }

  const std::string& name_of(Blob blob) {
    const auto [entry, fresh] = blob_names_.try_emplace(blob);
    if (fresh) entry->second = unique_blobs_.claim_like(name_of(*blob.layer), blob.layer->type);
    return entry->second;
  }

  void write_layer(const DraftLayer& layer) {
    NetText::Layer text{.name = name_of(layer), .type = layer.type, .blobs = layer.blobs};
    for (const Blob& bottom : layer.bottoms) text.bottoms.push_back(name_of(bottom));
    for (int top = 0; top < layer.tops; ++top) text.tops.push_back(name_of(Blob{&layer, top}));
    if (layer.is_frozen) {
      text.settings.assign(layer.blobs.size(), "param { lr_mult: 0 decay_mult: 0 }");
    } else {
      for (std::size_t i = 0; i < layer.blobs.size() && is_shared(layer, i); ++i) {
        const std::string name = layer.shared_name + (i > 0 ? "/bias" : "");
        text.settings.push_back(Block("param")("name", prototxt_string(name)).text());
      }
    }
    for (const std::string& line : {layer.block.text(), quantization_of(layer)}) {
      if (!line.empty()) text.settings.push_back(line);
    }
    written_.push_back(std::move(text));
  }

  // The first layer of a name decides what it means, since others may have rearranged the weights.
  bool is_shared(const DraftLayer& layer, std::size_t blob) {
    const std::vector<const DraftLayer*>& layers = sharers_[layer.shared_name];
    const auto is_like_first = [&](const DraftLayer* each) {
      return blob < std::min(each->blobs.size(), layers[0]->blobs.size()) &&
             each->blobs[blob] == layers[0]->blobs[blob];
    };
    return layers.size() > 1 && is_like_first(&layer) &&
           std::ranges::count_if(layers, is_like_first) > 1;
  }

  static std::string quantization_of(const DraftLayer& layer) {
    std::string entries;
    if (!layer.shared_name.empty() && !layer.blobs[0].quantization.empty())
      entries += concat("qparam_w { ", layer.blobs[0].quantization, "} ");
    if (!layer.top_quantization.empty())
      entries += concat("qparam_out { ", layer.top_quantization, "} ");
    return entries.empty() ? "" : concat("quantization_param { ", entries, '}');
  }

  // Caffe's outputs are the blobs that no layer reads.
  void end_blob(Blob blob) {
    NetText::Layer ending{.type = "Split", .bottoms = {name_of(blob)}};
    const auto [first, last] = copies_.equal_range(blob);
    for (auto copy = first; copy != last; ++copy) ending.tops.push_back(copy->second);
    if (ending.tops.empty() && (readers_.contains(blob) || outputs_.contains(blob))) return;
    if (ending.tops.empty()) ending.type = "Silence";
    ending.name = unique_layers_.claim_like(name_of(*blob.layer), ending.type);
    written_.push_back(std::move(ending));
  }

  std::vector<const DraftLayer*> layers_;
  std::map<Blob, int> readers_;
  std::set<Blob> outputs_;
  std::multimap<Blob, std::string> copies_;  // outputs that cannot be the blob itself
  std::map<std::string, std::vector<const DraftLayer*>> sharers_;
  UniqueNames unique_blobs_, unique_layers_;
  std::map<Blob, std::string> blob_names_;
  std::map<const DraftLayer*, std::string> layer_names_;
  std::vector<NetText::Layer> written_;
};

}  // namespace

NetText::NetText(const Draft& draft, const std::vector<NamedBlob>& outputs,
                 const std::vector<NamedBlob>& known)
    : layers(TextWriter(draft, outputs, known).write()) {
  for (const Layer& layer : layers)
    is_quantized |= !layer.settings.empty() && layer.settings.back().starts_with("quantization_");
}

std::string print_layer(const NetText::Layer& layer) {
  std::string text =
      concat("layer {\n  name: ", prototxt_string(layer.name), "\n  type: \"", layer.type, "\"\n");
  for (const std::string& bottom : layer.bottoms)
    text += concat("  bottom: ", prototxt_string(bottom), '\n');
  for (const std::string& top : layer.tops) text += concat("  top: ", prototxt_string(top), '\n');
  for (const std::string& line : layer.settings) text += concat("  ", line, '\n');
  return text + "}\n";
}

}  // namespace caffe::importer
