#include <algorithm>

#include "graph/weights.hpp"
#include "ops/transfer.hpp"
#include "python/native/native.hpp"
#include "solver/trainer.hpp"

namespace caffe::python {

struct ScriptNet {
  /// With an `original`, it is a clone.
  ScriptNet(NetDescription described, NetPhase in_phase, Opening opening,
            const std::shared_ptr<Executor>& original)
      : description(std::move(described)),
        phase(in_phase),
        how(std::move(opening)),
        owners(original ? 1 : 0, original),
        runtime(how.run_options()),
        context(runtime.context(how.script())),
        net(description, context,
            {.random = Random(how.seed.value_or(draw_seed())),
             .backward = !how.optimize || phase == NetPhase::kTrain || description.force_backward,
             .keep = how.keep,
             .weights_owner = original ? &original->graph() : nullptr}) {
    net.start_saving_results();
  }

  NetDescription description;
  NetPhase phase;
  Opening how;
  /// Nets whose weights it uses, and whose devices must therefore outlive it.
  std::vector<std::shared_ptr<Executor>> owners;
  Runtime runtime;
  NetContext context;
  Executor net;
};

namespace {

NetHandle handle_of(const std::shared_ptr<ScriptNet>& open) {
  return {{open, &open->net}, true, open.get()};
}

NetHandle open_net(const std::string& path, bool training, const Opening& how) {
  const OthersMayRun others_may_run;
  const NetPhase phase = training ? NetPhase::kTrain : NetPhase::kTest;
  return handle_of(std::make_shared<ScriptNet>(
      describe_net(read_net(path), {phase, how.level, how.stages}), phase, how, nullptr));
}

NetHandle clone_net(const NetHandle& original) {
  const ScriptNet* open = original.opened;
  if (open == nullptr) fail("a solver's net cannot be cloned; open a Net, and call its share_with");
  const std::scoped_lock lock(shared_description_mutex());
  return handle_of(
      std::make_shared<ScriptNet>(open->description, open->phase, open->how, original.net));
}

// A parameter, with the net that keeps its device alive.
struct ParameterHandle {
  const OwnedTensor& tensor(bool diff) const {
    return diff ? parameter->gradient : parameter->values();
  }
  const OwnedTensor& mutable_tensor(bool diff) const {
    return diff ? parameter->gradient : parameter->mutable_values();
  }

  std::shared_ptr<Executor> net;
  ParameterPointer parameter;
  Shape shape;
};

// Says whether the tensor was there, and had that many values.
bool exchange(Device& device, const Tensor& tensor, const py::buffer& array, bool to_host) {
  const Floats host(array, to_host);
  if (!tensor || tensor.count() != host.shape().count()) return false;
  const OthersMayRun others_may_run;
  to_host ? ops::copy_to_host(device, tensor, host.data())
          : ops::copy_from_host(device, host.data(), tensor);
  return true;
}

// Of a detector's boxes, only the rows in use are shown.
Array without_unused_rows(const Executor& net, ValueId id) {
  const Tensor tensor = net.blob(id);
  if (!tensor || tensor.shape != net.shape(id)) return {net.shape(id)};
  Array array = read(net.device(), tensor);
  net.graph().padding_of(id)->drop_unused_rows(array);
  return array;
}

Sizes shape_of(const NetHandle& handle, ValueId id) {
  const Executor& net = *handle.net;
  if (net.graph().padding_of(id) != nullptr) return without_unused_rows(net, id).shape.sizes();
  return net.shape(id).sizes();
}

const HoldsTops* holder_of(const Executor& net, ValueId id) {
  const Node& node = net.graph().producer(id);
  return node.bottoms.empty() ? node.layer->as<HoldsTops>() : nullptr;
}

bool read_value(const NetHandle& handle, ValueId id, bool diff, const py::buffer& array) {
  const Executor& net = *handle.net;
  if (const HoldsTops* holder = diff ? nullptr : holder_of(net, id)) {
    const Floats host(array, true);
    const std::optional<Array> top = holder->top(id - net.graph().producer(id).tops[0]);
    if (top && top->shape == host.shape()) {
      std::ranges::copy(top->values, host.data());
      return true;
    }
  }
  if (diff || net.graph().padding_of(id) == nullptr)
    return exchange(net.device(), diff ? net.gradient(id) : net.blob(id), array, true);
  const Floats host(array, true);
  const Array rows = without_unused_rows(net, id);
  if (std::ssize(rows.values) != host.shape().count()) return false;
  std::ranges::copy(rows.values, host.data());
  return true;
}

bool write_value(const NetHandle& handle, ValueId id, bool diff, const py::buffer& array) {
  const Executor& net = *handle.net;
  const Tensor tensor = diff ? net.gradient(id) : net.blob(id);
  if (diff || net.graph().padding_of(id) == nullptr)
    return exchange(net.device(), tensor, array, false);
  const Floats given(array);
  std::vector<float> rows(given.view().begin(), given.view().end());
  if (!tensor || std::ssize(rows) > tensor.count()) return false;
  rows.resize(tensor.count(), -1);
  ops::copy_from_host(net.device(), rows.data(), tensor);
  return true;
}

double forward(const NetHandle& handle, int first, int last, py::handle prepare) {
  const OthersMayRun others_may_run;
  Executor& net = *handle.net;
  net.forward_next({first, last}, callback(prepare));
  if (handle.trainer != nullptr) handle.trainer->go_on_from_pass(net.next_pass());
  const double loss = net.collect_loss(Executor::NonFinite::kAllow);
  if (handle.updates_statistics) net.update_statistics({first, last});
  return loss;
}

// The script keeps the function alive, since a reference from here would never be collected.
void set_layer_hook(const NetHandle& handle, py::handle hook) {
  if (hook.is_none()) return handle.net->set_layer_hook({});
  handle.net->set_layer_hook([hook](Moment moment, int layer) {
    const WithGil gil;
    call(hook, py::make_tuple(static_cast<int>(moment), layer));
  });
}

// The script keeps the arrays alive.
void feed(const NetHandle& handle, const py::buffer& data, const py::buffer& labels) {
  const Node& node = handle.net->feedable();
  node.spec.location().with_context(
      [&] { node.layer->as<Feedable>()->feed(Floats(data).view(), Floats(labels).view()); });
}

void share_weights(const NetHandle& handle, const NetHandle& owner) {
  if (handle.opened == nullptr)
    fail("a solver's net can give its weights to another net, but not take another's");
  if (!handle.net->device().shares_memory_with(owner.net->device()))
    fail("only nets on the same device can share their weights");
  auto& owners = handle.opened->owners;
  if (std::ranges::count(owners, owner.net) == 0) owners.push_back(owner.net);
  share_values(handle.net->graph(), owner.net->graph());
  handle.net->parameters_moved();
}

void bind_graph(py::module_& module) {
  py::class_<Value>(module, "Value")
      .def_readonly("name", &Value::name)
      .def_readonly("producer", &Value::producer)
      .def_readonly("loss_weight", &Value::loss_weight)
      .def_readonly("is_input", &Value::is_input)
      .def_readonly("is_output", &Value::is_output)
      .def_readonly("gradient_is_given", &Value::gradient_is_given)
      .def_readonly("kept", &Value::kept);
  py::class_<ParameterHandle>(module, "ParameterHandle")
      .def("shape", [](const ParameterHandle& p) { return p.shape.sizes(); })
      .def("pinned",
           [](const ParameterHandle& p) {
             return ParameterHandle{p.net, std::make_shared<Parameter>(*p.parameter), p.shape};
           })
      .def("identity",
           [](const ParameterHandle& p, bool diff) {
             return reinterpret_cast<std::uintptr_t>(p.tensor(diff).address);
           })
      .def("is_on_host",
           [](const ParameterHandle& p, bool diff) {
             return p.tensor(diff) && p.net->device().has_host_memory();
           })
      .def("memory",
           [](const ParameterHandle& p, bool diff) -> std::optional<Memory> {
             if (!p.tensor(diff) || !p.net->device().has_host_memory()) return std::nullopt;
             const OwnedTensor& tensor = p.tensor(diff);
             return Memory{diff ? tensor.buffer() : p.parameter->expose(), tensor.data(),
                           tensor.count()};
           })
      .def("read",
           [](const ParameterHandle& p, bool diff, const py::buffer& array) {
             return exchange(p.net->device(), p.tensor(diff), array, true);
           })
      .def("write", [](const ParameterHandle& p, bool diff, const py::buffer& array) {
        return exchange(p.net->device(), p.mutable_tensor(diff), array, false);
      });
}

auto describe_nodes(const NetHandle& handle) {
  std::vector<std::tuple<std::string, std::string, std::vector<ValueId>, std::vector<ValueId>,
                         std::vector<ParameterHandle>>>
      nodes;
  for (const Node& node : handle.net->graph().nodes) {
    std::vector<ParameterHandle> parameters;
    parameters.reserve(node.params.size());
    for (std::size_t i = 0; i < node.params.size(); ++i)
      parameters.push_back({handle.net, node.params[i], node.param_shapes[i]});
    nodes.emplace_back(node.spec.name, node.spec.type, node.bottoms, node.tops, parameters);
  }
  return nodes;
}

}  // namespace

void bind_net(py::module_& module) {
  bind_graph(module);
  using Net = const NetHandle&;
  py::class_<NetHandle>(module, "NetHandle")
      .def(py::init(&open_net))
      .def("clone", clone_net, WithoutGil())
      .def("name", [](Net h) { return h.net->graph().name; })
      .def("values", [](Net h) { return h.net->graph().values; })
      .def("forward_count", [](Net h) { return h.net->forward_count(); })
      .def("nodes", describe_nodes)
      .def("adapter",
           [](Net h, int layer) { return adapter_of(*h.net->graph().nodes.at(layer).layer); })
      .def("shape", shape_of)
      .def("read", read_value)
      .def("write", write_value)
      .def("is_held", [](Net h, ValueId id) { return holder_of(*h.net, id) != nullptr; })
      .def("set_held",
           [](Net h, ValueId id, const py::buffer& array) {
             h.net->set_held_top(id, Floats(array).view());
           })
      .def("reshape_value",
           [](Net h, ValueId id, const Sizes& sizes) { h.net->reshape_value(id, Shape(sizes)); })
      .def(
          "reshape", [](Net h) { h.net->reshape(); }, WithoutGil())
      .def("forward", forward)
      .def("set_layer_hook", set_layer_hook)
      .def(
          "backward",
          [](Net h, int first, int last) {
            h.net->backward({first, last});
            h.net->check_faults();
          },
          WithoutGil())
      .def("clear_gradients", [](Net h) { clear_gradients(h.net->graph(), h.net->device()); })
      .def("feed", feed)
      .def("fed_tops", [](Net h) { return h.net->feedable().tops; })
      .def(
          "load",
          [](Net h, const std::string& path) {
            load_weights(h.net->graph(), h.net->device(), {path}, MissingWeights::kWarn);
          },
          WithoutGil())
      .def(
          "save",
          [](Net h, const std::string& path, bool as_hdf5) {
            save_weights(h.net->graph(), h.net->device(), path, as_hdf5);
          },
          WithoutGil())
      .def("share_with", share_weights);
}

}  // namespace caffe::python
