#include "format/net_description.hpp"

#include <algorithm>

namespace caffe {
namespace {

NetPhase read_phase(const Settings& settings) {
  return settings.text("phase") == "TRAIN" ? NetPhase::kTrain : NetPhase::kTest;
}

bool matches(const Settings& rule, const NetVariant& variant) {
  const auto present = [&](const std::string& stage) {
    return std::ranges::find(variant.stages, stage) != variant.stages.end();
  };
  const int level = variant.level.value_or(0);
  return (!rule.has("phase") || read_phase(rule) == variant.phase) &&
         (!rule.has("min_level") || level >= rule.integer("min_level")) &&
         (!rule.has("max_level") || level <= rule.integer("max_level")) &&
         std::ranges::all_of(rule.texts("stage"), present) &&
         std::ranges::none_of(rule.texts("not_stage"), present);
}

bool belongs(const Settings& layer, const NetVariant& variant) {
  const std::vector<Settings> includes = layer.blocks("include");
  const std::vector<Settings> excludes = layer.blocks("exclude");
  layer.skip("include");
  layer.skip("exclude");
  if (!includes.empty() && !excludes.empty()) {
    layer.location("exclude").fail("a layer may have include rules or exclude rules, but not both");
  }
  const auto match = [&](const Settings& rule) { return matches(rule, variant); };
  return includes.empty() ? std::ranges::none_of(excludes, match)
                          : std::ranges::any_of(includes, match);
}

void warn_of_unknown_stages(const Settings& net, const std::vector<std::string>& stages) {
  if (stages.empty()) return;
  std::vector<std::string> known;
  for (const Settings& layer : net.blocks("layer")) {
    for (const char* rules : {"include", "exclude"}) {
      for (const Settings& rule : layer.blocks(rules)) {
        for (const char* field : {"stage", "not_stage"})
          std::ranges::move(rule.texts(field), std::back_inserter(known));
      }
    }
  }
  for (const std::string& stage : stages) {
    if (std::ranges::count(known, stage) == 0)
      net.location().warn("the stage ", quote(stage), " has no effect, since no rule names it",
                          did_you_mean(stage, known));
  }
}

// NVCaffe sets four types for the net, with a prefix, and again for any layer.
void read_precision(const Settings& block, const std::string& prefix, NetDescription& net) {
  for (const char* name : {"forward_type", "backward_type", "forward_math", "backward_math"}) {
    const std::string field = prefix + name;
    const std::string type = block.text(field);
    if (type == "FLOAT16") {
      if (!net.half_precision) net.half_precision = block.location(field);
    } else if (type != "FLOAT") {
      block.location(field).warn(field, " ", type, " has no effect here");
    }
  }
}

// The quantization rewrite reads these fields only after the layers have been built.
Settings read_quantization(const Settings& net, const std::vector<Settings>& layers) {
  std::vector<std::string> names;
  for (const Settings& layer : layers) {
    names.push_back(layer.text("name"));
    layer.skip("quantization_param");
  }
  net.skip("net_quantization_param");
  Settings settings = net.block("net_quantization_param");
  for (const std::string& name : settings.texts("ignored_layer_names")) {
    if (std::ranges::count(names, name) == 0)
      settings.location("ignored_layer_names")
          .fail("the net has no layer ", quote(name), " to ignore", did_you_mean(name, names));
  }
  return settings;
}

}  // namespace

std::string default_name(const std::string& type, const std::vector<std::string>& tops, int copy) {
  return concat('(', type, tops.empty() ? "" : " " + tops[0], copy > 1 ? concat(' ', copy) : "",
                ')');
}

LayerSpec::LayerSpec(Settings layer, NetPhase net_phase)
    : settings(std::move(layer)),
      name(settings.text("name")),
      type(settings.text("type")),
      bottoms(settings.texts("bottom")),
      tops(settings.texts("top")),
      phase(settings.has("phase") ? read_phase(settings) : net_phase) {}

LayerSpec LayerSpec::make(std::string name, std::string type, const std::string& blocks,
                          const SourceLocation& origin) {
  LayerSpec spec(Settings::parse(blocks, "LayerParameter", {origin.file, origin.line, name}),
                 NetPhase::kTest);
  spec.name = std::move(name);
  spec.type = std::move(type);
  return spec;
}

NetDescription describe_net(const Settings& net, NetVariant variant) {
  const Settings state = net.block("state");
  if (state.has("phase") && read_phase(state) != variant.phase)
    state.location("phase").warn("the phase of its state has no effect here");
  warn_of_unknown_stages(net, variant.stages);
  if (!variant.level) variant.level = state.integer("level");
  std::ranges::move(state.texts("stage"), std::back_inserter(variant.stages));
  net.skip("state");

  NetDescription description{net.text("name"), net.location(), net.flag("force_backward")};
  description.class_names_file = net.text("class_names_file");
  read_precision(net, "default_", description);
  const std::vector<Settings> layers = net.blocks("layer");
  if (net.flag("quantize")) description.quantization = read_quantization(net, layers);
  for (int i = 0; i < std::ssize(layers); ++i) {
    if (!belongs(layers[i], variant)) continue;
    description.layers.emplace_back(layers[i], variant.phase).position = i;
    read_precision(layers[i], "", description);
  }
  const char* phase = variant.phase == NetPhase::kTrain ? "TRAIN" : "TEST";
  if (description.layers.empty())
    net.location().fail("the net has no layers in the ", phase, " phase");
  if (description.lacks_data() && layers[0].texts("bottom").empty()) {
    description.data_left_out = concat("; the rules of layer ", quote(layers[0].text("name")),
                                       " leave it out of the ", phase, " net that is asked for");
  }

  net.skip("layer");  // each is checked once it has been built
  net.warn_unread();
  return description;
}

void merge_state(const Settings& state, NetVariant& variant) {
  if (state.has("phase")) variant.phase = read_phase(state);
  if (state.has("level")) variant.level = state.integer("level");
  std::ranges::move(state.texts("stage"), std::back_inserter(variant.stages));
}

std::vector<Shape> read_shapes(const Settings& settings, std::string_view field) {
  std::vector<Shape> shapes;
  for (const Settings& shape : settings.blocks(field)) {
    shapes.push_back(shape.location().with_context([&] { return Shape(shape.integers("dim")); }));
  }
  return shapes;
}

}  // namespace caffe
