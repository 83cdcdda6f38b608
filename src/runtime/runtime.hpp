#pragma once

#include <mutex>

#include "caffe/solver.hpp"
#include "graph/context.hpp"

namespace caffe {

/// What a Python script needs from a net: access to its blobs, and a hook before each pass.
struct Script {
  Access access = Access::kNone;
  std::vector<std::string> kept_if_present;
  std::function<void()> before_pass;
};

/// The one place where a device, the layer types and the graph passes are put together.
class Runtime {
 public:
  /// `spans` receives trace spans from the loaders and the device, and must outlive them.
  explicit Runtime(const RunOptions& options, SpanSink* spans = nullptr);
  /// Also applies the solver's `solver_mode` and `device_id`.
  static Runtime for_solver(const Settings& solver, const SolverOptions& requested,
                            SpanSink* spans);
  /// For the solver's `test_device`; null if it names none.
  static std::unique_ptr<Runtime> for_tests(const Settings& solver, const SolverOptions& requested,
                                            const Runtime& training);

  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

  const NetContext& context() const { return context_; }
  NetContext context(const Script& script) const;
  /// Returns a collective over the same ranks whose all-reduce works on this device's memory.
  Collective& join(Collective& hosts);

 private:
  std::unique_ptr<Device> device_;
  std::unique_ptr<Collective> ranks_;
  LayerRegistry layers_;
  NetContext context_;
};

/// Building a net notes which of its settings were read, so clones are built under this lock.
std::mutex& shared_description_mutex();

/// The number of threads for a request, in which 0 means all cores.
int resolve_threads(int requested);

}  // namespace caffe
