#pragma once

#include <climits>

#include <optional>

#include "exec/bound_plan.hpp"
#include "exec/planner.hpp"
#include "graph/parameters.hpp"

namespace caffe {

class Executor;

struct ExecutorOptions {
  Random random;
  bool backward = false;          ///< plan for gradients too
  std::vector<std::string> keep;  ///< blobs to show besides the inputs and outputs
  /// A net to take weights from, by layer name, and to share activation memory with. Running
  /// either net then ends the life of the other's blobs. If it is on another device, nothing is
  /// shared: see `copy_weights_from`.
  Executor* partner = nullptr;
  bool plan_only = false;  ///< take no memory for activations: it will not be run
};

/// Layers `first` to `last`, both included. Less than all is only for a net that shows everything.
struct LayerSpan {
  int first = 0, last = INT_MAX - 1;
};

/// Runs a net. It asks the planner for a new plan whenever the inputs change shape.
class Executor {
 public:
  Executor(const NetDescription& description, const NetContext& context,
           const ExecutorOptions& options);

  /// As written, before any pass: node i is layer i.
  const Graph& graph() const { return graph_; }
  /// For the current shapes of the inputs.
  const Plan& plan() const { return *plan_; }
  Device& device() const { return context_.device; }
  Collective* ranks() const { return context_.ranks; }

  /// The last value of that name.
  ValueId find(const std::string& blob) const;
  std::optional<ValueId> find_input(const std::string& name) const;
  /// Sorted by name.
  const std::vector<ValueId>& outputs() const { return outputs_; }
  /// The first axis of the first blob: what a rate in images counts.
  Index batch_size() const;
  std::size_t activation_bytes() const { return plan_->arena_bytes; }

  // ---- Values

  void reshape_input(ValueId input, const Shape& shape);
  void set_input(ValueId input, const Array& array);
  /// Sets the gradient of an output, in a net with `force_backward`.
  void set_output_gradient(ValueId output, const Array& array);
  /// Gives the first layer that can be fed, such as MemoryData, its samples.
  void feed(const Array& data, const Array& labels);

  /// Where a kept value lies until the next pass.
  Tensor blob(ValueId id) const;
  /// Likewise its gradient, which has no address if nothing needs it.
  Tensor gradient(ValueId id) const;
  Array read_blob(ValueId id) const;
  Array read_gradient(ValueId id) const;

  // ---- Passes

  /// Plans for the present shapes of the inputs, as `forward` does.
  void reshape();
  /// `pass` selects the batch of the data layers, and the random numbers of the others. `prepare`
  /// is the time to write to blobs, and comes again if the net has to start over with a new plan.
  void forward(Index pass, LayerSpan layers = {}, const std::function<void()>& prepare = {});
  /// The one after the last that this layer ran. A pass that is run in parts thus stays one pass.
  Index next_pass(int layer) const { return passes_[layer] + 1; }
  Index forward_count() const { return forward_count_; }
  /// Adds the last forward pass to the running statistics.
  void update_statistics(LayerSpan layers = {});
  /// Adds to the parameters' gradients. Unless the net shows everything, it consumes the forward
  /// pass.
  void backward(LayerSpan layers = {}, const std::function<void(const Node&)>& after_each = {});

  // ---- Losses and faults (faults.cpp)

  enum class NonFinite { kFail, kAllow };
  /// Waits for the device, reports any fault, and returns the loss gathered since the last call.
  double collect_loss(NonFinite non_finite = NonFinite::kFail);
  /// Hands that loss, times `factor`, to a place in device memory instead. It does not wait.
  void move_loss(double* to, double factor);
  /// Waits for the device, and reports any fault.
  void check_faults();
  /// The pass of the fault last reported. On an asynchronous device, later ones may have run.
  Index faulty_pass() const { return faulty_pass_; }
  /// In device memory, for kernels that must not act after a fault.
  const Fault* fault() const { return &status()->fault; }

  // ---- Upkeep

  /// Takes the present weights of a partner that is on that other device.
  void copy_weights_from(Device& owner);
  /// Says that some parameter's values or gradient have other memory now.
  void parameters_moved() {
    if (bound_) bound_.emplace(plan_, memory_, device(), status());
  }
  /// Makes the metrics forget earlier batches.
  void reset_metrics();
  void set_tracer(Tracer* tracer) {
    tracer_ = tracer;
    device().set_tracer(tracer);
  }

 private:
  enum class Progress { kNothing, kForward, kBackward };

  bool shows_everything() const { return context_.access == Access::kEverything; }
  PassStatus* status() const { return static_cast<PassStatus*>(status_.get()); }
  void fetch_data(Index pass, LayerSpan layers);
  void choose_plan(std::optional<int> halt = std::nullopt);
  bool bind();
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

  std::vector<Index> passes_;  // each layer's last
  Index forward_count_ = 0, faulty_pass_ = 0;
  Progress progress_ = Progress::kNothing;
  Tracer* tracer_ = nullptr;
};

}  // namespace caffe
