#include "graph/parameters.hpp"

#include <algorithm>
#include <unordered_set>

namespace caffe {
namespace {

// A multiplier written by any user of a shared parameter applies to all of them.
float agree(const Settings& block, std::string_view field, std::optional<float>& written) {
  if (block.has(field)) {
    if (written && *written != block.number(field)) {
      block.location(field).fail(field, " is ", block.number(field), ", but another user of ",
                                 quote(block.text("name")), " sets ", *written);
    }
    written = block.number(field);
  }
  return written.value_or(1);
}

ParameterPointer new_parameter(const ParameterSpec& spec, Random random) {
  return std::make_shared<Parameter>(spec, random);
}

std::unordered_map<std::string, const Node*> layers_with_weights(const Graph& graph) {
  std::unordered_map<std::string, const Node*> layers;
  for (const Node& node : graph.nodes) {
    if (!node.params.empty()) layers[node.spec.weights_name()] = &node;
  }
  return layers;
}

// A layer's `blobs`, or its imported weights, take the place of its fillers.
void use_given_values(const Node& node, std::vector<ParameterSpec>& specs) {
  const SourceLocation location = node.spec.settings.location("blobs");
  LayerWeights given = node.spec.weights ? *node.spec.weights : weights_in(node.spec.settings);
  const auto* format = node.layer->as<StoredInDialects>();
  if (format != nullptr) location.with_context([&] { format->from_stored(given); });
  const std::string counts =
      concat("it takes ", counted(specs.size(), "blob"), ", but has ", given.blobs.size());
  if (given.blobs.size() > specs.size()) location.fail(counts);
  if (given.blobs.size() < specs.size())
    location.warn(counts, "; the rest start from their fillers");
  for (std::size_t i = 0; i < given.blobs.size(); ++i) {
    Array& blob = given.blobs[i];
    if (!fits(blob.shape, specs[i].shape, given.four_axes))
      location.fail("blob ", i, " needs shape ", specs[i].shape, ", but has ", blob.shape);
    specs[i].filler = Filler(std::move(blob.values));
  }
}

}  // namespace

ParameterTable::ParameterTable(const Graph* other_net) : has_other_net_(other_net != nullptr) {
  if (other_net != nullptr) other_layers_ = layers_with_weights(*other_net);
}

ParameterPointer ParameterTable::obtain(const ParameterSpec& spec, const Settings& block,
                                        Random random) {
  const std::string name = block.text("name");
  Named unnamed;
  Named& entry = name.empty() ? unnamed : named_[name];
  if (!entry.parameter) entry = {new_parameter(spec, random), block.location()};

  const Shape& shape = entry.parameter->values().shape;
  const bool strict = block.text("share_mode") == "STRICT";
  if (strict ? shape != spec.shape : shape.count() != spec.shape.count()) {
    block.location().fail("it needs shape ", spec.shape, " for the shared parameter ", quote(name),
                          ", which layer ", quote(entry.owner.layer), " on line ", entry.owner.line,
                          " gives shape ", shape);
  }
  if (has_other_net_) return entry.parameter;  // the other net sets its multipliers
  entry.parameter->lr_mult = agree(block, "lr_mult", entry.lr_mult);
  entry.parameter->decay_mult = agree(block, "decay_mult", entry.decay_mult);
  return entry.parameter;
}

bool ParameterTable::take_from_other_net(Node& node) const {
  const auto found = other_layers_.find(node.spec.weights_name());
  if (found == other_layers_.end()) return false;
  const Node& owner = *found->second;
  if (owner.param_shapes != node.param_shapes) {
    node.spec.location().fail("its weights are ", join(node.param_shapes, ", "),
                              " in the test net, but ", join(owner.param_shapes, ", "),
                              " in the train net (", owner.spec.location().file, ":",
                              owner.spec.location().line, ")");
  }
  node.params = owner.params;
  return true;
}

void ParameterTable::attach(Node& node, Shapes bottoms, Random random) {
  const LayerSpec& layer = node.spec;
  std::vector<ParameterSpec> specs = node.layer->parameters(bottoms);
  const std::vector<Settings> blocks = layer.settings.blocks("param");
  layer.settings.skip("param");
  if (blocks.size() > specs.size()) {
    layer.settings.location("param", static_cast<int>(specs.size()))
        .warn("there are ", blocks.size(), " param blocks for ", specs.size(),
              " blobs; the surplus has no effect");
  }
  if (specs.empty()) return;
  if (specs[0].shape.count() == 0 && !bottoms.empty() && bottoms[0].count() == 0)
    fail("a bottom of shape ", bottoms[0], " leaves it without weights");
  if (layer.has_weights()) use_given_values(node, specs);
  if (const auto [first, fresh] = lines_.try_emplace(layer.name, layer.location().line); !fresh) {
    layer.location().fail("the layer on line ", first->second, " has the same name; layers with ",
                          "weights are saved by name, so each needs its own");
  }

  for (const ParameterSpec& spec : specs) node.param_shapes.push_back(spec.shape);
  const bool is_taken = take_from_other_net(node);
  bool untrained = false;
  for (std::size_t i = 0; i < specs.size(); ++i) {
    const std::size_t position = specs[i].block == ParameterSpec::kByPosition ? i : specs[i].block;
    const Settings* block = position < blocks.size() ? &blocks[position] : nullptr;
    if (is_taken) {
      if (block != nullptr)
        named_.try_emplace(block->text("name"), Named{node.params[i], block->location()});
      continue;
    }
    const Random draws = random.derive(static_cast<Index>(i));
    node.params.push_back(block != nullptr ? obtain(specs[i], *block, draws)
                                           : new_parameter(specs[i], draws));
    untrained |= node.params[i].use_count() == 1;
    if (specs[i].kind == ParameterSpec::Kind::kStatistic) {
      node.params[i]->lr_mult = node.params[i]->decay_mult = 0;
    }
  }
  if (has_other_net_ && untrained && !layer.has_weights()) {
    layer.location().warn(
        "the train net has no layer of this name, so its weights are never trained");
  }
}

void allocate_parameters(const Graph& graph, Device& device) {
  for (const Node& node : graph.nodes) {
    for (std::size_t i = 0; i < node.params.size(); ++i) {
      Parameter& p = *node.params[i];
      node.spec.location().with_context([&] {
        p.allocate(device);
        if (node.learns[i] && !p.gradient) p.gradient = OwnedTensor(device, p.values().shape);
      });
    }
  }
}

std::vector<CopiedParameter> copy_shared_parameters(Graph& graph) {
  std::vector<CopiedParameter> copies;
  std::unordered_map<const Parameter*, ParameterPointer> copy_of;
  for (Node& node : graph.nodes) {
    for (ParameterPointer& parameter : node.params) {
      if (!parameter->values()) continue;  // this net's own, which have no memory yet
      ParameterPointer& copy = copy_of[parameter.get()];
      if (!copy) {
        copy = new_parameter({parameter->values().shape, Filler(), parameter->kind}, Random());
        copies.push_back({parameter, copy});
      }
      parameter = copy;
    }
  }
  return copies;
}

void share_values(const Graph& graph, const Graph& owner) {
  std::unordered_map<Parameter*, const Parameter*> owners;
  std::unordered_map<std::string, const Node*> others = layers_with_weights(owner);
  for (const Node& node : graph.nodes) {
    const Node* other = others[node.spec.weights_name()];
    if (node.params.empty() || other == nullptr) continue;
    if (other->param_shapes != node.param_shapes)
      node.spec.location().fail("its weights are ", join(node.param_shapes, ", "), ", but ",
                                join(other->param_shapes, ", "), " in ", owner.location.file);
    for (std::size_t i = 0; i < node.params.size(); ++i)
      owners[node.params[i].get()] = other->params[i].get();
  }
  // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): any order gives the same
  for (const auto& [parameter, its_owner] : owners) parameter->share_values_of(*its_owner);
}

void clear_gradients(const Graph& graph, Device& device) {
  for (const ParameterPointer& parameter : distinct_parameters(graph)) {
    if (const Tensor& gradient = parameter->gradient)
      device.zero(gradient.address, gradient.bytes());
  }
}

std::vector<ParameterPointer> distinct_parameters(const Graph& graph) {
  std::vector<ParameterPointer> parameters;
  std::unordered_set<const Parameter*> seen;
  for (const Node& node : graph.nodes) {
    for (const ParameterPointer& parameter : node.params) {
      if (seen.insert(parameter.get()).second) parameters.push_back(parameter);
    }
  }
  return parameters;
}

}  // namespace caffe
