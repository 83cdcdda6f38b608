#include "caffe/net.hpp"

#include "exec/executor.hpp"
#include "graph/parameters.hpp"
#include "graph/weights.hpp"
#include "runtime/runtime.hpp"

namespace caffe {

struct Net::State {
  State(NetDescription described, NetOptions given, const State* original = nullptr)
      : description(std::move(described)),
        options(std::move(given)),
        training(options.variant.phase == NetPhase::kTrain),
        runtime(std::make_shared<Runtime>(options.run)),
        weights_runtime(original != nullptr ? original->weights_runtime : runtime),
        net(description, runtime->context(),
            {.random = Random(options.seed),
             .backward = training || description.force_backward,
             .keep = options.keep,
             .weights_owner = original != nullptr ? &original->net.graph() : nullptr}) {
    net.start_saving_results();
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

  NetDescription description;
  NetOptions options;
  bool training;
  std::shared_ptr<Runtime> runtime, weights_runtime;  // the second's device holds the weights
  Executor net;
  Index passes = 0;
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

std::vector<std::string> Net::inputs() const {
  std::vector<std::string> names;
  for (const Value& value : state_->net.graph().values) {
    if (value.is_input) names.push_back(value.name);
  }
  return names;
}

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
  const std::optional<ValueId> input = state_->net.find_input(name);
  if (!input) fail("the net has no input ", quote(name), did_you_mean(name, inputs()));
  state_->net.set_input(*input, array);
}

void Net::set_input_arrays(const Array& data, const Array& labels) {
  state_->net.feed(data, labels);
}

double Net::forward() {
  state_->net.forward(state_->passes++);
  const double loss = state_->net.collect_loss();
  state_->net.update_statistics();
  return loss;
}

Array Net::blob(const std::string& name) const {
  return state_->net.read_blob(state_->net.find(name));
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
