#include "importer/operation.hpp"

#include <algorithm>

namespace caffe::importer {
namespace {

constexpr Index kLongestList = 1 << 20;

const Operand* find_tensor(const Tensors* tensors, const std::vector<std::string>& names,
                           std::size_t i) {
  if (tensors == nullptr || i >= names.size()) return nullptr;
  const auto found = tensors->find(names[i]);
  return found != tensors->end() ? &found->second : nullptr;
}

}  // namespace

std::string_view Operand::describe_stand() const {
  constexpr std::array kWords{"", "the indices of a MaxPool, which only unpooling can use",
                              "floats that were cast to integers, which only a lookup can use",
                              "quantized integers, which only DequantizeLinear can use",
                              "a sequence, which only SequenceAt can use"};
  return kWords[static_cast<int>(stands)];
}

Operation::Operation(const OnnxNode& node, const OnnxModel& model, const Tensors& tensors,
                     const Tensors* other, Draft& draft)
    : node_(node),
      model_(model),
      tensors_(tensors),
      other_(other),
      draft_(draft),
      location_{concat(model.path, ": ", node.describe())} {}

const Operand& Operation::input(std::size_t i, Operand::Stand allowed) const {
  if (!has(i)) fail("its input number ", i + 1, " is missing");
  const Operand* operand = find_input(i);
  if (operand == nullptr) fail("it reads ", quote(node_.inputs[i]), ", which nothing makes");
  if (operand->stands == Operand::Stand::kForItself || operand->stands == allowed) return *operand;
  refuse("it reads ", operand->describe_stand());
}

const Operand* Operation::find_input(std::size_t i) const {
  return find_tensor(&tensors_, node_.inputs, i);
}

Operands Operation::inputs() const {
  Operands all{input(0)};
  for (std::size_t i = 1; i < node_.inputs.size(); ++i) all.push_back(input(i));
  return all;
}

const Constant& Operation::constant(std::size_t i, std::string_view what) const {
  if (!input(i).constant) refuse("its ", what, " must be constant, but is computed from the input");
  return *input(i).constant;
}

Blob Operation::blob(const Operand& operand) {
  if (!operand.constant) return operand.blob;
  if (operand.shape().count() == 0) refuse("a layer cannot hold its empty constant");
  if (!operand.constant->is_finite()) refuse("a layer cannot hold its NaN or infinite constant");
  return add({.type = "Parameter",
              .block = Block("parameter_param")(Block("shape")("dim", operand.shape().sizes())),
              .blobs = {*operand.constant},
              .is_frozen = true});
}

const Operand* Operation::other_input(std::size_t i) const {
  const Operand* other = find_tensor(other_, node_.inputs, i);
  return other != nullptr && other->rank() == tensors_.at(node_.inputs[i]).rank() ? other : nullptr;
}

const Operand* Operation::other_output() const { return find_tensor(other_, node_.outputs, 0); }

template <class T>
const T* Operation::attribute(const std::string& name) {
  const auto found = node_.attributes.find(name);
  if (found == node_.attributes.end()) return nullptr;
  read_.insert(name);
  const T* value = std::get_if<T>(&found->second);
  if (value == nullptr) fail("its attribute ", name, " has the wrong type");
  return value;
}

const Constant* Operation::numbers(const std::string& name) { return attribute<Constant>(name); }

double Operation::real(const std::string& name, double otherwise) {
  const Constant* value = numbers(name);
  if (value != nullptr && value->count() != 1) fail("its attribute ", name, " must be one number");
  return value != nullptr ? (*value)[0] : otherwise;
}

Index Operation::integer(const std::string& name, std::optional<Index> otherwise) {
  if (!otherwise && !has_attribute(name)) fail("its attribute ", name, " is missing");
  return to_index(real(name, static_cast<double>(otherwise.value_or(0))));
}

std::string Operation::text(const std::string& name, const std::string& otherwise) {
  const auto* value = attribute<std::string>(name);
  return value != nullptr ? *value : otherwise;
}

const OnnxGraph& Operation::graph(const std::string& name) {
  const auto* value = attribute<std::shared_ptr<const OnnxGraph>>(name);
  if (value == nullptr) fail("its attribute ", name, " is missing");
  return **value;
}

std::optional<Constant> Operation::argument(const std::string& name, std::size_t input) {
  if (const Constant* value = numbers(name)) return *value;
  return has(input) ? std::optional(constant(input, "input " + name)) : std::nullopt;
}

std::optional<Indices> Operation::list(const std::string& name, std::size_t input) {
  const std::optional<Constant> values = argument(name, input);
  if (!values) return std::nullopt;
  if (values->count() > kLongestList) fail("its ", name, " has ", values->count(), " entries");
  Indices entries(values->count());
  for (Index i = 0; i < values->count(); ++i) entries[i] = to_index((*values)[i]);
  return entries;
}

std::optional<Indices> Operation::axes(const std::string& name, std::size_t input, int rank) {
  std::optional<Indices> axes = list(name, input);
  if (!axes) return axes;
  std::set<Index> seen;
  for (Index& axis : *axes) {
    if (axis < -rank || axis >= rank) fail("axis ", axis, " is not one of ", rank, " axes");
    if (axis < 0) axis += rank;
    if (!seen.insert(axis).second) fail("its ", name, " has axis ", axis, " twice");
  }
  return axes;
}

void Operation::refuse_unread_attributes() const {
  for (const auto& [name, value] : node_.attributes) {
    if (!read_.contains(name)) refuse("its attribute ", quote(name), " is not supported");
  }
}

// PyTorch names the weights of the module "layer1.conv" "layer1.conv.weight". Its older exporter
// names a node of it "/layer1/conv/Conv", and the newer one "node_Conv_7".
std::string Operation::layer_name(const LayerPlan& plan) const {
  constexpr std::string_view kWeights = ".weight";
  for (const std::string& input : node_.inputs) {
    if (!plan.blobs.empty() && input.ends_with(kWeights))
      return input.substr(0, input.size() - kWeights.size());
  }
  std::string name = node_.name.empty() && gives(0) ? node_.outputs[0] : node_.name;
  if (name.starts_with("node_")) name.erase(0, name.find('_') + 1);
  name = trim(name, "/(");
  return name.empty() ? lower_case(plan.type) : name;
}

Blob Operation::add(LayerPlan plan) {
  const std::string name = layer_name(plan);
  return draft_.add(std::move(plan), name, location_);
}

Constant Operation::select(const Constant& x, const Strides& strides) {
  const Shape shape(strides.sizes);
  if (x.is_uniform()) return x.reshaped(shape);
  return generate(shape, x.is_integer(), [&](Index i) { return x[strides.offset(i)]; });
}

}  // namespace caffe::importer
