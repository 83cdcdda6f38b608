#include "net/executor.hpp"

#include <glog/logging.h>

#include <algorithm>
#include <cmath>

#include "net/build.hpp"
#include "net/memory_need.hpp"
#include "net/parameters.hpp"
#include "net/recompute.hpp"
#include "ops/update.hpp"

namespace caffe {
namespace {

constexpr std::size_t kMaxCachedPlans = 64;

// Gives a tensor a shape, and says whether its address changed.
bool reshape(OwnedTensor& tensor, const Shape& shape, Device& device) {
  if (tensor && tensor.shape == shape) return false;
  tensor = OwnedTensor(device, shape);
  return true;
}

void check_count(const Array& array, const std::string& name) {
  if (array.values.empty() || std::ssize(array.values) != array.shape.count()) {
    fail("the array for ", quote(name), " has shape ", array.shape, " and ", array.values.size(),
         " values");
  }
}

void honour_half_precision(const Place& request, Device& device) {
  if (device.prefer_half_precision()) {
    LOG(INFO) << request << ": FLOAT16 selects bf16 arithmetic, with float32 weights";
  } else {
    request.warn("FLOAT16 has no effect on ", device.name());
  }
}

}  // namespace

Executor::Executor(const NetDescription& description, const NetContext& context,
                   const ExecutorOptions& options)
    : context_(context),
      graph_(build_graph(description, context, options.random,
                         options.partner != nullptr ? &options.partner->graph_ : nullptr)),
      status_(device().allocate(sizeof(PassStatus))),
      arena_(std::make_shared<Arena>()) {
  if (options.partner != nullptr && &options.partner->device() == &device()) {
    arena_ = options.partner->arena_;
  } else if (options.partner != nullptr) {
    copies_ = copy_borrowed_parameters(graph_);
  }
  device().zero(status(), sizeof(PassStatus));
  if (description.half_precision && options.partner == nullptr)
    honour_half_precision(*description.half_precision, device());
  if (options.backward) mark_gradients(graph_, description.force_backward);
  for (const std::string& name : options.keep) graph_.values[find(name)].kept = true;
  for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
    Value& value = graph_.values[id];
    value.kept |= value.is_output || context.passes.empty();
    if (value.is_output) outputs_.push_back(id);
  }
  std::ranges::sort(outputs_, {}, [&](ValueId id) { return graph_.values[id].name; });
  choose_plan();
  require_room(graph_,
               options.plan_only
                   ? std::nullopt
                   : std::optional(plan_->arena_bytes - least(plan_->arena_bytes, arena_->bytes)),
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
  graph_.place.fail("the net has no blob ", quote(blob), did_you_mean(blob, names));
}

std::optional<ValueId> Executor::find_input(const std::string& name) const {
  for (const auto& [id, tensor] : inputs_) {
    if (graph_.values[id].name == name) return id;
  }
  return std::nullopt;
}

Index Executor::batch_size() const {
  const Shape& first = plan_->graph.values[0].shape;
  return first.rank() > 0 ? first[0] : 1;
}

void Executor::set_input(ValueId input, const Array& array) {
  Value& value = graph_.values[input];
  check_count(array, value.name);
  value.shape = array.shape;
  if (reshape(inputs_[input], array.shape, device())) program_.reset();
  write(device(), array.values, inputs_[input]);
  progress_ = Progress::kNothing;
}

void Executor::set_seed(ValueId output, const Array& array) {
  const Value& value = plan_->graph.values[output];
  if (!value.is_seeded) {
    fail("the gradient of ", quote(value.name), " cannot be set: that takes an output with no ",
         "loss_weight, in a net with force_backward");
  }
  check_count(array, value.name);
  if (array.shape != value.shape)
    fail(quote(value.name), " has shape ", value.shape, ", not ", array.shape);
  write(device(), array.values, seeds_.at(output));
}

void Executor::fetch_data(Index pass) {
  for (const Node& node : graph_.nodes) {
    if (!node.bottoms.empty() || node.layer->traits().is_input) continue;
    if (tracer_ != nullptr) tracer_->begin(node.index, Activity::kDataWait);
    node.spec.place().blame([&] { node.layer->fetch(pass); });
    if (tracer_ != nullptr) tracer_->end();
    infer_tops(graph_, node);
  }
}

void Executor::choose_plan() {
  std::vector<std::vector<Index>> key;
  for (const Value& value : graph_.values) {
    const Node& producer = graph_.nodes[value.producer];
    if (producer.bottoms.empty() || producer.layer->traits().sized_by_data)
      key.push_back(value.shape.sizes());
  }
  if (!plans_.contains(key)) {
    Graph written = graph_;
    infer_shapes(written);
    Graph graph = written;
    for (const Pass& pass : context_.passes) pass(graph);
    auto plan = std::make_shared<Plan>(schedule(std::move(graph)));
    const bool reuse = !context_.passes.empty();
    assign_storage(*plan, reuse);
    if (plan->arena_bytes > context_.memory_limit)
      *plan = fit_within(*plan, context_.memory_limit, reuse);
    plan->written = std::move(written);
    if (plans_.size() >= kMaxCachedPlans) plans_.clear();
    plans_[key] = std::move(plan);
  }
  plan_ = plans_[key];
}

void Executor::bind() {
  if (program_ && &program_->plan() == plan_.get() && bound_arena_bytes_ == arena_->bytes) return;
  program_.reset();
  graph_.place.blame([&] {
    if (arena_->bytes < plan_->arena_bytes) {
      *arena_ = {};  // release before allocating
      *arena_ = {device().allocate(plan_->arena_bytes), plan_->arena_bytes};
    }
    const auto locate = [&](const Slot& slot) -> void* {
      if (slot.home == Slot::Home::kArena) {
        return static_cast<std::byte*>(arena_->memory.get()) + slot.offset;
      }
      OwnedTensor& tensor = (slot.home == Slot::Home::kInput ? inputs_ : seeds_)[slot.value];
      reshape(tensor, slot.type.shape, device());
      return tensor.address;
    };
    program_.emplace(plan_, locate, device(), status());
  });
  bound_arena_bytes_ = arena_->bytes;
}

void Executor::prepare(Index pass) {
  progress_ = Progress::kNothing;
  fetch_data(pass);
  choose_plan();
  bind();
  for (const Node& node : graph_.nodes) {
    if (!node.layer->traits().sized_by_data) continue;
    program_->rehearse_until(node.index, pass);
    infer_shapes(graph_);
    choose_plan();
    bind();
  }
}

void Executor::forward(Index pass) {
  prepare(pass);
  program_->run(0, plan_->state_begin, pass, tracer_);
  pass_ = pass;
  progress_ = Progress::kForward;
}

void Executor::update_state() {
  if (progress_ != Progress::kForward) fail("statistics are updated right after a forward pass");
  program_->run(plan_->state_begin, plan_->backward_begin, pass_, tracer_);
}

void Executor::backward() {
  if (progress_ != Progress::kForward) fail("each backward pass needs a forward pass before it");
  program_->run(plan_->backward_begin, plan_->steps.size(), pass_, tracer_);
  progress_ = Progress::kBackward;
}

double Executor::collect_loss(NonFinite non_finite) {
  PassStatus collected;
  device().download(status(), &collected, sizeof collected);
  const bool allowed =
      collected.fault.kind == Fault::Kind::kLossNotFinite && non_finite == NonFinite::kAllow;
  if (collected.fault.raised() && !allowed) report(collected.fault);
  device().zero(status(), sizeof collected);
  return collected.loss;
}

void Executor::move_loss(double* to, double factor) {
  device().run(ops::MoveLoss{&status()->loss, factor, to});
}

void Executor::check_faults() {
  Fault found;
  device().download(fault(), &found, sizeof found);
  if (found.raised()) report(found);
}

void Executor::report(const Fault& fault) {
  faulty_pass_ = fault.pass;
  device().zero(status(), sizeof(PassStatus));
  if (fault.kind == Fault::Kind::kLossNotFinite) report_divergence(fault);
  report_label(fault);
}

void Executor::report_label(const Fault& fault) const {
  const Node& node = graph_.nodes[fault.layer];
  std::size_t labels = 0;
  while (node.layer->role(labels) == Role::kData) ++labels;
  const Layer& source = *graph_.origin(node.bottoms[labels]).layer;
  std::string sample = source.describe_item(fault.pass, fault.item);
  if (sample.empty()) sample = concat("item ", fault.item, " of the batch");
  const Place& place = node.spec.place();
  if (fault.kind == Fault::Kind::kTooManyLabels) {
    place.fail("the labels of ", sample, " need ", fault.value,
               " steps, one each and one between repeats, but its input has only ", fault.bound);
  }
  if (fault.kind == Fault::Kind::kLengthOutOfRange)
    place.fail("the length ", fault.value, " is outside the valid range 0 to ", fault.bound,
               ", in ", sample);
  if (fault.kind == Fault::Kind::kBlankLabel)
    place.fail("label ", fault.value, " is the blank, in ", sample);
  if (node.layer->role(labels) == Role::kLabels)
    place.fail(label_out_of_range(fault.value, fault.bound, sample));
  place.fail("the mask's position ", fault.value, " is outside the valid range 0 to ",
             fault.bound - 1, ", in ", sample);
}

// Repeats the forward pass a step at a time, to find where the trouble starts. The fault has
// blocked all updates since, so the weights are still that pass's.
void Executor::report_divergence(const Fault& fault) {
  prepare(fault.pass);
  const Node* first = &graph_.nodes[fault.layer];
  const auto broken = [&](const Operand& top) {
    return !all_finite(read(device(), program_->slot(top.slot)));
  };
  for (std::size_t i = 0; i < plan_->state_begin; ++i) {
    program_->run(i, i + 1, fault.pass, nullptr);
    if (std::ranges::none_of(plan_->steps[i].tops, broken)) continue;
    first = &plan_->graph.nodes[plan_->steps[i].node];
    break;
  }
  device().zero(status(), sizeof(PassStatus));
  throw Divergence(concat(first->spec.place(), ": the loss is ",
                          std::isnan(fault.value) ? "NaN" : "infinite",
                          ", and this is the first layer with a value that is not finite"));
}

Array Executor::read_slot(SlotId slot, ValueId id, std::string_view what) const {
  const Value& value = graph_.values[id];
  if (!value.kept) fail(quote(value.name), " is not kept; name it in `keep`, or do not optimize");
  if (slot == kNoSlot) fail("nothing needs ", what, quote(value.name), ", so it is not computed");
  return read(device(), program_->slot(slot));
}

Array Executor::read_blob(ValueId id) const {
  if (graph_.values[id].is_input) return read(device(), inputs_.at(id));
  if (progress_ == Progress::kNothing) fail("blobs can be read only after a forward pass");
  Array blob = read_slot(plan_->data[id], id, "");
  graph_.nodes[graph_.values[id].producer].layer->drop_spare_rows(blob);
  return blob;
}

Array Executor::read_gradient(ValueId id) const {
  if (progress_ != Progress::kBackward) fail("gradients can be read only after a backward pass");
  return read_slot(plan_->gradients[id], id, "the gradient of ");
}

void Executor::copy_weights_from(Device& lender) {
  for (const auto& [original, copy] : copies_)
    write(device(), read(lender, original->values).values, copy->values);
}

void Executor::reset_metrics() {
  for (const Node& node : graph_.nodes) node.layer->reset();
}

}  // namespace caffe
