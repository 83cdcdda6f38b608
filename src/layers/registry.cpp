#include "layers/registry.hpp"

#include "format/onnx_metadata.hpp"

namespace caffe {
namespace {

std::string refusal_of(const std::string& type, const std::vector<std::string>& known) {
  const std::string_view advice = layer_type(type).properties.advice;
  if (!advice.empty()) return concat("the layer type ", type, " is not supported; ", advice);
  const std::string hint = did_you_mean(type, known, kAllChoices);
  return concat("unknown layer type ", quote(type),
                hint.ends_with('?') ? "" : ", which is not supported", hint);
}

std::string check_built_in(const std::string& type) {
  const bool known = layer_type(type).create != nullptr || type == "Python";
  return known ? "" : refusal_of(type, LayerRegistry().types());
}

}  // namespace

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
  names.reserve(factories_.size());
  for (const auto& [type, factory] : factories_) names.push_back(type);
  return names;
}

LayerPointer LayerRegistry::make(const LayerSetup& setup) const {
  const LayerSpec& spec = setup.spec;
  const auto found = factories_.find(spec.type);
  if (found != factories_.end()) return found->second(setup);
  if (spec.type.empty()) spec.location().fail("type is missing");
  spec.settings.location("type").fail(refusal_of(spec.type, types()));
}

Settings read_net(const std::string& path) {
  if (is_onnx(path))
    fail(path,
         " is an ONNX model, and a prototxt is needed here; caffe convert -to doppio makes one");
  return Settings::read(path, "NetParameter", check_built_in);
}

Settings read_solver(const std::string& path) {
  return Settings::read(path, "SolverParameter", check_built_in);
}

}  // namespace caffe
