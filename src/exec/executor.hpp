#pragma once

#include <optional>

#include "exec/bound_plan.hpp"
#include "exec/layer_hooks.hpp"
#include "exec/planner.hpp"
#include "graph/parameters.hpp"

namespace caffe {

class Executor;

struct ExecutorOptions {
  Random random;
  bool backward = false;          ///< also plan the backward pass
  std::vector<std::string> keep;  ///< blobs to keep readable, besides the inputs and outputs
  /// A net to take weights from, by layer name, and to share activation memory with. Running
  /// either net then invalidates the other's blobs. If it is on another device, nothing is
  /// shared: see `copy_weights_from`.
  Executor* partner = nullptr;
  bool plan_only = false;  ///< allocate no activations until the first pass, if there is one
  /// A net on the same kind of device whose values of the weights to use, by layer name.
  const Graph* weights_owner = nullptr;
  bool shapes_only = false;  ///< allocate no weights either, so the net cannot run
};

/// Runs a net. It asks the planner for a new plan whenever the inputs change shape. Running
/// only some layers, or hooking them, needs Access::kEverything.
class Executor {
 public:
  Executor(const NetDescription& description, const NetContext& context,
           const ExecutorOptions& options);

  /// The graph before any graph pass: the layers in order, with any that a rewrite has inserted.
  const Graph& graph() const { return graph_; }
  /// The plan for the current shapes of the inputs.
  const Plan& plan() const { return *plan_; }
  Device& device() const { return context_.device; }
  Collective* ranks() const { return context_.ranks; }

  /// The last value of that name.
  ValueId find(const std::string& blob) const;
  std::optional<ValueId> find_input(const std::string& name) const;
  /// The net's outputs, sorted by name.
  const std::vector<ValueId>& outputs() const { return outputs_; }
  /// The first axis of the first blob. Rates in images per second are based on it.
  Index batch_size() const { return plan_->batch_size(); }
  std::size_t activation_bytes() const { return plan_->arena_bytes; }

  // ---- Values

  /// For an input, or with Access::kEverything for any value, until its layer next runs.
  void reshape_value(ValueId id, const Shape& shape);
  void set_input(ValueId input, const Array& array);
  /// Sets the gradient of an output, in a net with `force_backward`.
  void set_output_gradient(ValueId output, const Array& array);
  /// The first layer that a program can give samples to, such as MemoryData.
  const Node& feedable() const;
  /// Gives a top to the layer that holds it: see HoldsTops.
  void set_held_top(ValueId id, const View<const float>& values);
  /// Makes a value readable from now on. If there has been a forward pass, that runs again.
  void keep(const std::vector<ValueId>& ids);
  /// Says that the input is a tile of a larger image, or with nothing that it is whole.
  void set_tile(std::optional<TilePlaces> tile) { tile_ = std::move(tile); }

  const Shape& shape(ValueId id) const;
  bool has_results() const { return progress_ != Progress::kNothing; }
  /// The tensor of a kept value. It is valid until the next forward or backward pass.
  Tensor blob(ValueId id) const;
  /// The gradient of a kept value. It has no address if nothing needs it.
  Tensor gradient(ValueId id) const;
  Array read_blob(ValueId id) const;
  /// The same, reusing the array's memory.
  void read_blob(ValueId id, Array& array) const;
  Array read_gradient(ValueId id) const;

  // ---- Forward and backward

  /// Plans for the present shapes of the inputs, as `forward` does.
  void reshape();
  /// `pass` selects the batch of the data layers, and the random numbers of the other layers.
  /// `prepare` is called when blobs may be written, and again if the net restarts with a new plan.
  void forward(Index pass, LayerSpan layers = {}, const std::function<void()>& prepare = {});
  /// For a script: each of these layers runs the pass after its own last one, as if it kept its own
  /// place in its data and random numbers. Later calls of `forward` keep the differences.
  void forward_next(LayerSpan layers, const std::function<void()>& prepare);
  /// The number that the first layer's next pass would have.
  Index next_pass() const { return passes_[0] + 1; }
  Index forward_count() const { return forward_count_; }
  /// Adds the last forward pass to the running statistics.
  void update_statistics(LayerSpan layers = {});
  /// Adds to the parameters' gradients. Without Access::kEverything, each call needs its
  /// own forward pass.
  void backward(LayerSpan layers = {}, const std::function<void(const Node&)>& after_each = {});

  // ---- Losses and faults (faults.cpp)

  enum class NonFinite { kFail, kAllow };
  /// Waits for the device, reports any fault, and returns the loss gathered since the last call.
  double collect_loss(NonFinite non_finite = NonFinite::kFail);
  /// Like `collect_loss`, but it writes the loss times `factor` to device memory, and
  /// does not wait.
  void move_loss(double* to, double factor);
  /// Waits for the device, and reports any fault.
  void check_faults();
  /// The forward pass of the last reported fault. On an asynchronous device, later ones
  /// may have run.
  Index faulty_pass() const { return faulty_pass_; }
  /// The fault record in device memory, for kernels that must not act after a fault.
  const Fault* fault() const { return &status()->fault; }

  // ---- Maintenance

  /// Copies the current weights from a partner net that is on the device `owner`.
  void copy_weights_from(Device& owner);
  /// Rebinds the plan. Call it after a parameter's values or gradient have moved to other memory.
  void parameters_moved() {
    if (bound_ && !inputs_moved_) bound_.emplace(plan_, memory_, device(), status());
  }
  /// Lets layers write the files of results that their settings ask for: see SavesResults.
  void start_saving_results();
  /// Makes the metrics forget earlier batches.
  void reset_metrics();
  void set_layer_hook(LayerHook hook) { layer_hook_ = std::move(hook); }
  void set_tracer(Tracer* tracer) {
    tracer_ = tracer;
    device().set_tracer(tracer);
  }

 private:
  enum class Progress { kNothing, kForward, kBackward };

  bool shows_everything() const { return context_.access == Access::kEverything; }
  PassStatus* status() const { return static_cast<PassStatus*>(status_.get()); }
  void fetch_data(Index pass, LayerSpan layers);
  void choose_plan(LayerSpan layers = {});
  bool bind(LayerSpan running = {}, std::optional<int> halted_at = std::nullopt);
  void write_back_bottoms(const Node& node);
  void compute(LayerSpan layers, const std::function<void()>& prepare);
  int last_of(LayerSpan layers) const {
    return min(layers.last, static_cast<int>(passes_.size()) - 1);
  }
  void require_kept(ValueId id) const;

  void all_reduce_status(Index pass);
  [[noreturn]] void report(const Fault& fault);
  [[noreturn]] void report_label(const Fault& fault) const;
  [[noreturn]] void report_divergence(const Fault& fault);

  const NetContext& context_;
  Graph graph_;
  std::vector<ValueId> outputs_;
  std::vector<int> dynamic_layers_;  // those whose tops have dynamic shapes
  Buffer status_;
  std::vector<CopiedParameter> copies_;

  Planner planner_;
  PlanPointer plan_;
  NetMemory memory_;
  std::optional<BoundPlan> bound_;
  std::size_t bound_arena_bytes_ = 0;  // the arena moves only when it grows
  bool inputs_moved_ = false;          // `bound_` still has its results, but cannot run
  bool shapes_are_settled_ =
      false;  // those of `graph_` follow from one another, and are the plan's

  std::vector<Index> passes_;  // each layer's last forward pass
  std::vector<Index> leads_;   // how far a script has run each layer ahead of the first
  Index forward_count_ = 0, faulty_pass_ = 0;
  Progress progress_ = Progress::kNothing;
  Tracer* tracer_ = nullptr;
  LayerHook layer_hook_;
  std::optional<TilePlaces> tile_;
};

}  // namespace caffe
