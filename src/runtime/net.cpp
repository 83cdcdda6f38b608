#include "caffe/net.hpp"

#include "graph/parameters.hpp"
#include "graph/weights.hpp"
#include "ops/transfer.hpp"
#include "runtime/open_net.hpp"

namespace caffe {

struct Net::State : OpenNet {
  using OpenNet::OpenNet;

  ValueId input(const std::string& name) const {
    if (const std::optional<ValueId> id = net.find_input(name)) return *id;
    fail("the net has no input ", quote(name), did_you_mean(name, inputs()));
  }

  std::vector<std::string> inputs() const {
    std::vector<std::string> names;
    for (const Value& value : net.graph().values) {
      if (value.is_input) names.push_back(value.name);
    }
    return names;
  }

  const Node& layer(const std::string& name) const {
    std::vector<std::string> names;
    for (const Node& node : net.graph().nodes) {
      if (node.params.empty()) continue;
      if (node.spec.name == name) return node;
      names.push_back(node.spec.name);
    }
    net.graph().location.fail("no layer ", quote(name), " has parameters",
                              did_you_mean(name, names));
  }

  std::vector<Array> read_all(const std::string& name, bool gradients) const {
    const Node& node = layer(name);
    std::vector<Array> arrays;
    for (std::size_t i = 0; i < node.params.size(); ++i) {
      const Tensor& tensor = gradients ? node.params[i]->gradient : node.params[i]->values();
      const Shape& shape = node.param_shapes[i];
      arrays.push_back(
          {shape, tensor ? read(net.device(), tensor).values : std::vector<float>(shape.count())});
    }
    return arrays;
  }

  Array samples, labels;                              // of a MemoryData layer
  std::map<ValueId, std::vector<float>> host_inputs;  // on a GPU, those that `input` has shown
  std::map<ValueId, Array> host_blobs;  // those that `view` cannot show where they lie
};

Net::Net(const std::string& path, const NetOptions& options)
    : state_(std::make_unique<State>(describe_net(read_net(path), options.variant), options)) {}
Net::Net(std::unique_ptr<State> state) : state_(std::move(state)) {}
Net::Net(Net&&) noexcept = default;
Net& Net::operator=(Net&&) noexcept = default;
Net::~Net() = default;

Net Net::clone() const {
  const std::scoped_lock lock(shared_description_mutex());
  return Net(std::make_unique<State>(state_->description, state_->options, state_.get()));
}

void Net::load_weights(const std::string& path) {
  caffe::load_weights(state_->net.graph(), state_->net.device(), {path},
                      state_->training ? MissingWeights::kWarn : MissingWeights::kFail);
}

void Net::save_weights(const std::string& path) const {
  caffe::save_weights(state_->net.graph(), state_->net.device(), path);
}

std::vector<std::string> Net::inputs() const { return state_->inputs(); }

std::vector<std::string> Net::outputs() const {
  std::vector<std::string> names;
  for (const ValueId id : state_->net.outputs())
    names.push_back(state_->net.graph().values[id].name);
  return names;
}

std::vector<std::string> Net::layers_with_parameters() const {
  std::vector<std::string> names;
  for (const Node& node : state_->net.graph().nodes) {
    if (!node.params.empty()) names.push_back(node.spec.name);
  }
  return names;
}

void Net::set_input(const std::string& name, const Array& array) {
  const ValueId id = state_->input(name);
  state_->net.set_input(id, array);
  if (state_->host_inputs.contains(id)) state_->host_inputs[id] = array.values;
}

View<float> Net::input(const std::string& name, const Shape& shape) {
  state_->net.reshape_value(state_->input(name), shape);
  return input(name);
}

View<float> Net::input(const std::string& name) {
  const ValueId id = state_->input(name);
  const Tensor tensor = state_->net.blob(id);
  if (state_->net.device().has_host_memory()) return {tensor.shape, tensor.data()};
  std::vector<float>& values = state_->host_inputs[id];
  if (std::ssize(values) != tensor.count()) values = read(state_->net.device(), tensor).values;
  return {tensor.shape, values.data()};
}

void Net::set_input_arrays(const Array& data, const Array& labels) {
  const Node& node = state_->net.feedable();
  Array samples = data;
  Array their_labels{{std::ssize(labels.values)}, labels.values};
  node.spec.location().with_context([&] {
    if (std::ssize(data.values) != data.shape.count())
      fail("the samples have shape ", data.shape, " and ", data.values.size(), " values");
    node.layer->as<Feedable>()->feed({samples.shape, samples.values.data()},
                                     {their_labels.shape, their_labels.values.data()});
  });
  state_->samples = std::move(samples);
  state_->labels = std::move(their_labels);
}

double Net::forward() {
  for (const auto& [id, values] : state_->host_inputs)
    write(state_->net.device(), values, state_->net.blob(id));
  return state_->forward(Executor::NonFinite::kFail);
}

Array Net::blob(const std::string& name) const {
  return state_->net.read_blob(state_->net.find(name));
}

View<const float> Net::view(const std::string& name) const {
  const Executor& net = state_->net;
  const ValueId id = net.find(name);
  const Tensor tensor = net.blob(id);
  const bool is_row_major = tensor.layout == Layout::kNchw || layouts_coincide(tensor.shape);
  if (net.has_results() && net.device().has_host_memory() && is_row_major &&
      net.graph().padding_of(id) == nullptr)
    return {tensor.shape, tensor.data()};
  Array& array = state_->host_blobs[id];
  net.read_blob(id, array);
  return {array.shape, array.values.data()};
}

void Net::set_gradient(const std::string& output, const Array& array) {
  state_->net.set_output_gradient(state_->net.find(output), array);
}

void Net::backward() { state_->net.backward(); }

Array Net::gradient(const std::string& name) const {
  const Executor& net = state_->net;
  return net.read_gradient(net.find_input(name).value_or(net.find(name)));
}

std::vector<Array> Net::parameters(const std::string& layer) const {
  return state_->read_all(layer, /*gradients=*/false);
}

void Net::set_parameter(const std::string& layer, std::size_t index, const Array& array) {
  const Node& node = state_->layer(layer);
  if (index >= node.params.size()) node.spec.location().fail("it has no blob ", index);
  const Shape& shape = node.param_shapes[index];
  // A caller may leave out axes of size 1, or add some, but not move them.
  const auto without_ones = [](std::vector<Index> sizes) {
    std::erase(sizes, 1);
    return sizes;
  };
  const bool fitting = array.shape.rank() == shape.rank()
                           ? array.shape == shape
                           : without_ones(array.shape.sizes()) == without_ones(shape.sizes());
  if (!fitting || std::ssize(array.values) != shape.count()) {
    node.spec.location().fail("blob ", index, " has shape ", shape, ", but the array has shape ",
                              array.shape, " and ", array.values.size(), " values");
  }
  write(state_->net.device(), array.values, node.params[index]->mutable_values());
}

std::vector<Array> Net::parameter_gradients(const std::string& layer) const {
  return state_->read_all(layer, /*gradients=*/true);
}

void Net::clear_parameter_gradients() {
  clear_gradients(state_->net.graph(), state_->net.device());
}

}  // namespace caffe
