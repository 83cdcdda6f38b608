#include "exec/executor.hpp"

#include <glog/logging.h>

#include <algorithm>
#include <utility>

#include "exec/kept_results.hpp"
#include "exec/memory_need.hpp"
#include "graph/build.hpp"
#include "graph/gradients.hpp"
#include "graph/parameters.hpp"
#include "graph/shapes.hpp"
#include "ops/transfer.hpp"

namespace caffe {
namespace {

constexpr LayerSpan kNoLayers{0, -1};

void check_count(const Array& array, const std::string& name) {
  if (std::ssize(array.values) != array.shape.count()) {
    fail("the array for ", quote(name), " has shape ", array.shape, " and ", array.values.size(),
         " values");
  }
}

// Narrows the steps [begin, end) to those that belong to these layers.
std::pair<std::size_t, std::size_t> steps_of(const Plan& plan, std::size_t begin, std::size_t end,
                                             LayerSpan layers) {
  const auto is_outside = [&](std::size_t step) {
    return !layers.contains(plan.graph.nodes[plan.steps[step].node].index);
  };
  while (begin < end && is_outside(begin)) ++begin;
  while (begin < end && is_outside(end - 1)) --end;
  return {begin, end};
}

// A script can look at a net's blobs at any time, so that net needs an arena of its own.
bool can_share_arena(const NetContext& context, const Executor* partner) {
  return partner != nullptr && &partner->device() == &context.device &&
         context.access == Access::kNone;
}

void keep_scored(Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (label_bottom(node.spec) != 1) continue;
    for (const int i : {0, 1}) graph.values[node.bottoms[i]].kept = true;
  }
}

void request_half_precision(const SourceLocation& request, Device& device) {
  device.prefer_bfloat16();
  if (device.uses_bfloat16()) {
    LOG(INFO) << request << ": FLOAT16 selects bf16 activations, with float32 weights";
  } else {
    request.warn("FLOAT16 has no effect on ", device.name());
  }
}

}  // namespace

Executor::Executor(const NetDescription& description, const NetContext& context,
                   const ExecutorOptions& options)
    : context_(context),
      graph_(build_graph(context.transform ? context.transform(description) : description, context,
                         options.random,
                         options.partner != nullptr ? &options.partner->graph_ : nullptr)),
      status_(device().allocate(sizeof(PassStatus))),
      planner_(context),
      memory_(device(),
              can_share_arena(context, options.partner) ? &options.partner->memory_ : nullptr),
      passes_(graph_.nodes.size(), -1),
      leads_(graph_.nodes.size()) {
  if (options.partner != nullptr && &options.partner->device() != &device())
    copies_ = copy_shared_parameters(graph_);
  if (options.weights_owner != nullptr) share_values(graph_, *options.weights_owner);
  device().zero(status(), sizeof(PassStatus));
  if (description.half_precision && options.partner == nullptr)
    request_half_precision(*description.half_precision, device());
  graph_.shows_everything = shows_everything();
  if (options.backward) mark_gradients(graph_, description.force_backward);
  for (const std::string& name : options.keep) graph_.values[find(name)].kept = true;
  for (const std::string& name : context.kept_if_present) {
    if (std::ranges::count(graph_.values, name, &Value::name) > 0)
      graph_.values[find(name)].kept = true;
  }
  if (context.keeps_scored) keep_scored(graph_);
  for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
    Value& value = graph_.values[id];
    value.kept |= value.is_output || context.keeps_every_blob();
    if (value.is_output) outputs_.push_back(id);
  }
  for (const Node& node : graph_.nodes) {
    if (node.layer->as<DynamicShape>() != nullptr) dynamic_layers_.push_back(node.index);
  }
  std::ranges::sort(outputs_, {}, [&](ValueId id) { return graph_.values[id].name; });
  choose_plan();
  if (options.shapes_only) return;
  require_memory(
      graph_,
      options.plan_only
          ? std::nullopt
          : std::optional(plan_->arena_bytes - min(plan_->arena_bytes, memory_.arena().bytes())),
      device());
  allocate_parameters(graph_, device());
  if (!options.plan_only) bind();
}

ValueId Executor::find(const std::string& blob) const {
  std::vector<std::string> names;
  for (auto id = static_cast<ValueId>(graph_.values.size()); id-- > 0;) {
    if (graph_.values[id].name == blob) return id;
    names.push_back(graph_.values[id].name);
  }
  graph_.location.fail("the net has no blob ", quote(blob), did_you_mean(blob, names));
}

std::optional<ValueId> Executor::find_input(const std::string& name) const {
  for (const auto& [id, tensor] : memory_.inputs()) {
    if (graph_.values[id].name == name) return id;
  }
  return std::nullopt;
}

void Executor::reshape_value(ValueId id, const Shape& shape) {
  Value& value = graph_.values[id];
  const bool has_changed = std::exchange(value.shape, shape) != shape;
  if (value.is_input) inputs_moved_ |= memory_.resize_input(id, shape);
  if (!has_changed) return;
  shapes_are_settled_ = false;
  progress_ = Progress::kNothing;
}

void Executor::set_input(ValueId input, const Array& array) {
  check_count(array, graph_.values[input].name);
  reshape_value(input, array.shape);
  progress_ = Progress::kNothing;
  ops::copy_from_host(device(), array.values.data(), memory_.inputs().at(input));
}

const Node& Executor::feedable() const {
  for (const Node& node : graph_.nodes) {
    if (node.layer->as<Feedable>() != nullptr) return node;
  }
  graph_.location.fail("the net has no MemoryData layer");
}

void Executor::set_held_top(ValueId id, const View<const float>& values) {
  const Node& node = graph_.producer(id);
  node.layer->as<HoldsTops>()->set_top(id - node.tops[0], values);
  reshape_value(id, values.shape);
}

void Executor::keep(const std::vector<ValueId>& ids) {
  if (std::ranges::all_of(ids, [&](ValueId id) { return graph_.values[id].kept; })) return;
  for (const ValueId id : ids) graph_.values[id].kept = true;
  planner_.forget();
  shapes_are_settled_ = false;
  if (!has_results()) return reshape();
  compute({}, {});
  collect_loss(NonFinite::kAllow);  // it has been counted
  progress_ = Progress::kForward;
}

void Executor::set_output_gradient(ValueId output, const Array& array) {
  const Value& value = plan_->graph.values[output];
  if (!value.gradient_is_given) {
    fail("the gradient of ", quote(value.name), " cannot be set: that takes an output with no ",
         "loss_weight, in a net with force_backward");
  }
  check_count(array, value.name);
  if (array.shape != value.shape)
    fail(quote(value.name), " has shape ", value.shape, ", not ", array.shape);
  write(device(), array.values, memory_.output_gradient(output));
}

void Executor::fetch_data(Index pass, LayerSpan layers) {
  for (const Node& node : graph_.nodes) {
    if (!layers.contains(node.index)) continue;
    auto* source = node.bottoms.empty() ? node.layer->as<DataSource>() : nullptr;
    if (source == nullptr) continue;
    if (tracer_ != nullptr) tracer_->begin(node.index, Activity::kDataWait);
    node.spec.location().with_context(
        [&] { source->fetch(max<Index>(pass + leads_[node.index], 0)); });
    if (tracer_ != nullptr) tracer_->end();
    infer_tops(graph_, node);
    shapes_are_settled_ = false;
  }
}

// Layers outside the span need not accept the shapes: a script may never run them, and until a
// layer has measured its bottoms, the shapes after it are only a guess.
void Executor::choose_plan(LayerSpan layers) {
  if (dynamic_layers_.empty() && shapes_are_settled_) return;
  shapes_are_settled_ = false;
  const std::vector<int> idle = dynamic_layers_.empty() && !shows_everything()
                                    ? std::vector<int>()
                                    : settle_shapes(graph_, layers);
  plan_ = planner_.plan(graph_, idle);
  shapes_are_settled_ = idle.empty();
}

// Returns whether the blobs have moved. In a pass that has halted, only those before the halt
// count.
bool Executor::bind(LayerSpan running, std::optional<int> halted_at) {
  Arena& arena = memory_.arena();
  const bool is_same_plan = bound_ && &bound_->plan() == plan_.get();
  if (!std::exchange(inputs_moved_, false) && is_same_plan && bound_arena_bytes_ == arena.bytes())
    return false;
  const std::optional<BoundPlan> earlier = std::move(bound_);
  bound_.reset();
  std::optional<KeptResults> results;
  if (earlier && shows_everything()) results.emplace(device(), *earlier, *plan_, running);
  graph_.location.with_context([&] {
    arena.reserve(plan_->arena_bytes);
    bound_.emplace(plan_, memory_, device(), status());
  });
  const bool has_grown = std::exchange(bound_arena_bytes_, arena.bytes()) != arena.bytes();
  if (halted_at && !has_grown && bound_->begins_like(*earlier, *halted_at)) return false;
  // A script may run layers whose operands nothing has written.
  if (shows_everything() && plan_->arena_bytes > 0) device().zero(arena.at(0), plan_->arena_bytes);
  if (results) results->restore(*bound_);
  return true;
}

void Executor::reshape() {
  // A program may have changed the settings of a source, or of a layer of its own.
  for (const Node& node : graph_.nodes) {
    if (auto* layer = node.layer->as<DynamicShape>()) layer->forget_shapes();
    if (node.layer->as<Feedable>() == nullptr) continue;
    infer_tops(graph_, node);
    shapes_are_settled_ = false;
  }
  choose_plan();
  bind(kNoLayers);
}

void Executor::forward(Index pass, LayerSpan layers, const std::function<void()>& prepare) {
  if (context_.before_pass) context_.before_pass();
  progress_ = Progress::kNothing;
  run_collectively(ranks(), [&] { fetch_data(pass, layers); });
  for (int i = layers.first; i <= last_of(layers); ++i)
    passes_[i] = max<Index>(pass + leads_[i], 0);
  compute(layers, prepare);
  if (ranks() != nullptr) all_reduce_status(pass);
  ++forward_count_;
  progress_ = Progress::kForward;
}

void Executor::forward_next(LayerSpan layers, const std::function<void()>& prepare) {
  const Index pass = passes_[0] + (layers.contains(0) ? 1 : 0);
  for (int i = 0; i < std::ssize(passes_); ++i)
    leads_[i] = passes_[i] + (layers.contains(i) ? 1 : 0) - pass;
  forward(pass, layers, prepare);
}

// In Caffe, the readers of a blob share its memory, so they all see what one of them writes there.
void Executor::write_back_bottoms(const Node& node) {
  if (!shows_everything()) return;
  for (std::size_t i = 0; i < node.bottoms.size(); ++i) {
    const View<const float> values = node.layer->as<DynamicShape>()->bottom_as_left(i);
    std::vector<ValueId> sharers{node.bottoms[i]};
    if (values.values == nullptr || values.shape != shape(sharers[0])) continue;
    if (std::ranges::equal(values, read(device(), blob(sharers[0])).values)) continue;
    if (const Node& split = graph_.producer(sharers[0]);
        category_of(split.spec) == Category::kSplit) {
      sharers = split.tops;
      sharers.push_back(split.bottoms[0]);
    }
    for (const ValueId id : sharers) {
      if (blob(id).shape == values.shape && graph_.padding_of(id) == nullptr)
        ops::copy_from_host(device(), values.values, blob(id));
    }
  }
}

// The pass halts at each layer with dynamic shapes. If they are not as planned, it goes on under a
// new plan. The steps so far are replayed only if that plan stores their results elsewhere.
void Executor::compute(LayerSpan layers, const std::function<void()>& prepare) {
  const PassSettings settings{passes_[layers.first],     tracer_,       ranks(), false,
                              tile_ ? &*tile_ : nullptr, passes_.data()};
  PassSettings replay = settings;
  replay.is_replay = true;
  LayerWalk walk(layer_hook_, /*backward=*/false, layers.first);
  std::vector<int> halts;  // so far
  const auto run_until = [&](std::optional<int> halt) {
    choose_plan({layers.first, halt.value_or(layers.last)});
    const bool moved = bind(layers, halts.empty() ? std::nullopt : std::optional(halts.back()));
    auto [reached, last] = steps_of(*plan_, 0, plan_->statistics_begin, layers);
    const bool starts_over = halts.empty() || all_reduce_max(ranks(), moved ? 1 : 0) > 0;
    if (starts_over && prepare) prepare();
    for (const int layer : std::span(halts).last(starts_over ? halts.size() : 1)) {
      const std::size_t begin = std::exchange(reached, bound_->forward_step(layer));
      if (starts_over) bound_->run(begin, reached, replay);
      write_back_bottoms(graph_.nodes[layer]);
    }
    const std::size_t end = halt ? bound_->forward_step(*halt) : last;
    for (; layer_hook_ && reached < end; ++reached) {
      walk.enter(plan_->graph.nodes[plan_->steps[reached].node].index);
      bound_->run(reached, reached + 1, settings);
    }
    bound_->run(reached, end, settings);
  };
  for (const int layer : dynamic_layers_) {
    if (!layers.contains(layer)) continue;
    run_until(layer);
    halts.push_back(layer);
    walk.enter(layer);
    run_collectively(ranks(), [&] { bound_->measure(bound_->forward_step(layer), settings); });
  }
  run_until(std::nullopt);
  walk.end_with(last_of(layers));
}

void Executor::update_statistics(LayerSpan layers) {
  if (progress_ != Progress::kForward) fail("statistics are updated right after a forward pass");
  const auto [begin, end] =
      steps_of(*plan_, plan_->statistics_begin, plan_->backward_begin, layers);
  bound_->run(begin, end,
              {passes_[layers.first], tracer_, ranks(), false, nullptr, passes_.data()});
}

void Executor::backward(LayerSpan layers, const std::function<void(const Node&)>& after_each) {
  if (!shows_everything() && progress_ != Progress::kForward)
    fail("each backward pass needs a forward pass before it");
  if (progress_ == Progress::kNothing) {  // as in Caffe, it works on whatever the blobs hold
    choose_plan(layers);
    bind(kNoLayers);
  }
  LayerWalk walk(layer_hook_, /*backward=*/true, last_of(layers));
  const auto [begin, end] = steps_of(*plan_, plan_->backward_begin, plan_->steps.size(), layers);
  for (std::size_t i = begin; i < end; ++i) {
    const Step& step = plan_->steps[i];
    const Node& node = plan_->graph.nodes[step.node];
    walk.enter(node.index);
    bound_->run(i, i + 1, {max<Index>(passes_[node.index], 0), tracer_, ranks()});
    if (after_each && step.kind == Step::Kind::kBackward) after_each(node);
  }
  walk.end_with(layers.first);
  progress_ = Progress::kBackward;
}

const Shape& Executor::shape(ValueId id) const {
  const Value& value = graph_.values[id];
  return (value.is_input || shows_everything() ? value : plan_->unoptimized.values[id]).shape;
}

void Executor::require_kept(ValueId id) const {
  const Value& value = graph_.values[id];
  if (!value.kept) fail(quote(value.name), " is not kept; name it in `keep`, or do not optimize");
}

Tensor Executor::blob(ValueId id) const {
  if (graph_.values[id].is_input) return memory_.inputs().at(id);
  require_kept(id);
  return bound_ && plan_->data[id] != kNoSlot ? bound_->slot(plan_->data[id]) : Tensor{};
}

Tensor Executor::gradient(ValueId id) const {
  require_kept(id);
  return bound_ && plan_->gradients[id] != kNoSlot ? bound_->slot(plan_->gradients[id]) : Tensor{};
}

Array Executor::read_blob(ValueId id) const {
  Array array;
  read_blob(id, array);
  return array;
}

void Executor::read_blob(ValueId id, Array& array) const {
  if (progress_ == Progress::kNothing && !graph_.values[id].is_input)
    fail("blobs can be read only after a forward pass");
  const Tensor tensor = blob(id);
  array.shape = tensor.shape;
  array.values.resize(tensor.count());
  ops::copy_to_host(device(), tensor, array.values.data());
  if (const auto* padded = graph_.padding_of(id)) padded->drop_unused_rows(array);
}

Array Executor::read_gradient(ValueId id) const {
  if (progress_ != Progress::kBackward) fail("gradients can be read only after a backward pass");
  const Tensor tensor = gradient(id);
  if (!tensor)
    fail("nothing needs the gradient of ", quote(graph_.values[id].name),
         ", so it is not computed");
  return read(device(), tensor);
}

void Executor::copy_weights_from(Device& owner) {
  for (const auto& [original, copy] : copies_)
    write(device(), read(owner, original->values()).values, copy->mutable_values());
}

void Executor::start_saving_results() {
  for (const Node& node : graph_.nodes) {
    if (auto* layer = node.layer->as<SavesResults>()) layer->start_saving();
  }
}

void Executor::reset_metrics() {
  for (const Node& node : graph_.nodes) {
    if (auto* metric = node.layer->as<Metric>()) metric->reset();
  }
}

}  // namespace caffe
