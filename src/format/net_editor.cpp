#include "format/net_editor.hpp"

#include <glog/logging.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <map>
#include <set>

#include "caffe.pb.h"
#include "format/prototxt.hpp"

namespace caffe {
namespace {

void merge_fields(const std::string& fields, google::protobuf::Message& into) {
  CHECK(google::protobuf::TextFormat::MergeFromString(fields, &into)) << fields;
}

void clear_field(std::string_view field, google::protobuf::Message& in) {
  in.GetReflection()->ClearField(&in, in.GetDescriptor()->FindFieldByName(std::string(field)));
}

}  // namespace

struct NetEditor::State {
  template <class Change>
  void change(const LayerSpec& layer, const Change& apply) {
    for (const int position : with_twins.at(layer.position)) apply(*net.mutable_layer(position));
  }

  std::set<std::string> rules(const LayerSpec& layer) const {
    std::set<std::string> all;
    for (const int position : with_twins.at(layer.position)) {
      std::string text;
      for (const auto& rule : net.layer(position).include()) text += "+" + print_prototxt(rule);
      for (const auto& rule : net.layer(position).exclude()) text += "-" + print_prototxt(rule);
      all.insert(text);
    }
    return all == std::set<std::string>{"+phase: TRAIN\n", "+phase: TEST\n"}
               ? std::set{std::string()}
               : all;
  }

  NetParameter net;
  std::map<int, std::vector<int>> with_twins;
  std::vector<int> elsewhere;
  std::set<const LayerParameter*> removed;
};

NetEditor::NetEditor(const Settings& file, const NetDescription& variant)
    : state_(std::make_unique<State>()) {
  merge_fields(file.print(), state_->net);
  for (const LayerSpec& layer : variant.layers) {
    state_->with_twins[layer.position] = {layer.position};
    state_->net.mutable_layer(layer.position)->clear_blobs();  // they go to the caffemodel
  }
  for (int position = 0; position < state_->net.layer_size(); ++position) {
    if (state_->with_twins.contains(position)) continue;
    const LayerParameter& other = state_->net.layer(position);
    const auto twin = std::ranges::find_if(variant.layers, [&](const LayerSpec& layer) {
      return layer.name == other.name() && layer.type == other.type();
    });
    if (twin != variant.layers.end()) {
      state_->with_twins[twin->position].push_back(position);
    } else {
      state_->elsewhere.push_back(position);
    }
  }
}

NetEditor::NetEditor(NetEditor&&) noexcept = default;
NetEditor::~NetEditor() = default;

void NetEditor::set(const std::string& fields) { merge_fields(fields, state_->net); }

void NetEditor::set(const LayerSpec& layer, const std::string& fields) {
  state_->change(layer, [&](LayerParameter& block) { merge_fields(fields, block); });
}

void NetEditor::clear(std::string_view field) { clear_field(field, state_->net); }

void NetEditor::clear(const LayerSpec& layer, std::string_view field) {
  state_->change(layer, [&](LayerParameter& block) { clear_field(field, block); });
}

void NetEditor::rename_bottom(const LayerSpec& layer, const std::string& from,
                              const std::string& to) {
  state_->change(layer, [&](LayerParameter& block) {
    std::ranges::replace(*block.mutable_bottom(), from, to);
  });
}

void NetEditor::rename_top(const LayerSpec& layer, const std::string& from, const std::string& to) {
  state_->change(
      layer, [&](LayerParameter& block) { std::ranges::replace(*block.mutable_top(), from, to); });
}

void NetEditor::remove(const LayerSpec& layer) {
  state_->change(layer, [&](const LayerParameter& block) { state_->removed.insert(&block); });
}

bool NetEditor::is_read_elsewhere(const std::string& blob, int after, int before) const {
  return std::ranges::any_of(state_->elsewhere, [&](int position) {
    return position > after && position < before &&
           std::ranges::count(state_->net.layer(position).bottom(), blob) > 0;
  });
}

bool NetEditor::have_same_rules(const LayerSpec& one, const LayerSpec& other) const {
  return state_->rules(one) == state_->rules(other);
}

// The layers are printed separately, so that fields with higher numbers also come before them.
std::string NetEditor::text() const {
  NetParameter head = state_->net;
  head.clear_layer();
  NetParameter body;
  for (const LayerParameter& layer : state_->net.layer()) {
    if (!state_->removed.contains(&layer)) *body.add_layer() = layer;
  }
  return print_prototxt(head) + print_prototxt(body);
}

}  // namespace caffe
