#include "layers/registry.hpp"

namespace caffe {

LayerRegistry::LayerRegistry() {
  for (const LayerType& type : built_in_layer_types()) {
    if (type.create != nullptr) add(std::string(type.name), type.create);
  }
}

void LayerRegistry::add(const std::string& type, Factory factory) {
  if (!factories_.emplace(type, std::move(factory)).second) {
    fail("the layer type ", quote(type), " is already registered");
  }
}

std::vector<std::string> LayerRegistry::types() const {
  std::vector<std::string> names;
  for (const auto& [type, factory] : factories_) names.push_back(type);
  return names;
}

LayerPointer LayerRegistry::make(const LayerSetup& setup) const {
  const LayerSpec& spec = setup.spec;
  const auto found = factories_.find(spec.type);
  if (found != factories_.end()) return found->second(setup);
  if (spec.type.empty()) spec.location().fail("type is missing");
  if (const std::string_view advice = properties_of(spec).advice; !advice.empty())
    spec.settings.location("type").fail("the layer type ", spec.type, " is not supported; ",
                                        advice);
  spec.settings.location("type").fail("unknown layer type ", quote(spec.type),
                                      did_you_mean(spec.type, types()));
}

}  // namespace caffe
