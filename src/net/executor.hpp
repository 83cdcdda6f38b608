#pragma once

#include <map>

#include "net/context.hpp"
#include "net/parameters.hpp"
#include "net/program.hpp"

namespace caffe {

/// The loss stopped being a finite number.
class Divergence : public PlacedError {
 public:
  using PlacedError::PlacedError;
};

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

/// A net, compiled and ready to run. It plans again whenever its inputs change shape.
class Executor {
 public:
  Executor(const NetDescription& description, const NetContext& context,
           const ExecutorOptions& options);

  /// As written, before any pass: node i is layer i.
  const Graph& graph() const { return graph_; }
  /// For the current shapes of the inputs.
  const Plan& plan() const { return *plan_; }
  Device& device() const { return context_.device; }
  /// The last value of that name.
  ValueId find(const std::string& blob) const;
  std::optional<ValueId> find_input(const std::string& name) const;
  /// Sorted by name.
  const std::vector<ValueId>& outputs() const { return outputs_; }
  /// The first axis of the first blob: what a rate in images counts.
  Index batch_size() const;
  std::size_t activation_bytes() const { return plan_->arena_bytes; }

  void set_input(ValueId input, const Array& array);
  /// Sets the gradient of an output, in a net with `force_backward`.
  void set_seed(ValueId output, const Array& array);

  /// `pass` selects the batch of the data layers, and the random numbers of the others.
  void forward(Index pass);
  /// Folds the last forward pass into the running statistics.
  void update_state();
  /// Adds to the parameters' gradients. It consumes the forward pass.
  void backward();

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

  Array read_blob(ValueId id) const;
  Array read_gradient(ValueId id) const;

  /// Takes the present weights of a partner that is on that other device.
  void copy_weights_from(Device& lender);
  /// Makes the metrics forget earlier batches.
  void reset_metrics();
  void set_tracer(Tracer* tracer) {
    tracer_ = tracer;
    device().set_tracer(tracer);
  }

 private:
  struct Arena {
    Buffer memory;
    std::size_t bytes = 0;
  };
  enum class Progress { kNothing, kForward, kBackward };

  PassStatus* status() const { return static_cast<PassStatus*>(status_.get()); }
  void fetch_data(Index pass);
  void prepare(Index pass);
  void choose_plan();
  void bind();
  Array read_slot(SlotId slot, ValueId id, std::string_view what) const;
  [[noreturn]] void report(const Fault& fault);
  [[noreturn]] void report_label(const Fault& fault) const;
  [[noreturn]] void report_divergence(const Fault& fault);

  const NetContext& context_;
  Graph graph_;
  std::vector<ValueId> outputs_;
  std::map<ValueId, OwnedTensor> inputs_, seeds_;
  Buffer status_;
  std::vector<CopiedParameter> copies_;

  std::map<std::vector<std::vector<Index>>, std::shared_ptr<const Plan>> plans_;  // by input shapes
  std::shared_ptr<const Plan> plan_;
  std::shared_ptr<Arena> arena_;
  std::optional<Program> program_;
  std::size_t bound_arena_bytes_ = 0;  // the arena moves only when it grows

  Index pass_ = 0, faulty_pass_ = 0;
  Progress progress_ = Progress::kNothing;
  Tracer* tracer_ = nullptr;
};

}  // namespace caffe
