#pragma once

#include <functional>

#include "layers/registry.hpp"

namespace caffe {

struct Graph;

/// Rewrites a graph to run faster, with the same results for the values that are kept.
using GraphPass = std::function<void(Graph&)>;

/// Changes what a net computes, once, as soon as its layers are wired.
using Rewrite = std::function<void(Graph&, const NetDescription&, Device&, Random)>;

/// What a script may look at and change between passes.
enum class Access {
  kNone,
  kKept,        ///< inputs, outputs, named blobs and parameters' gradients
  kEverything,  ///< every blob and gradient; and it may run some of the layers alone
};

/// What nets are built and run with. It must outlive them.
struct NetContext {
  bool keeps_every_blob() const { return passes.empty() || access == Access::kEverything; }

  Device& device;
  const LayerRegistry& layers;
  /// With none, nets run as written, and every blob has storage of its own.
  std::vector<GraphPass> passes;
  int threads = 1;
  std::size_t cache_bytes = 0;
  SpanSink* spans = nullptr;
  /// If set, a net is built of the layers that can be, and all of its data is read.
  Problems* problems = nullptr;
  /// On each net's activations and their gradients.
  std::size_t memory_limit = SIZE_MAX;
  /// If set, it changes each net's description before the layers are built.
  std::function<NetDescription(NetDescription)> transform;
  std::vector<Rewrite> rewrites;

  Collective* ranks = nullptr;  ///< that share each batch
  bool sync_batch_norm = false;
  Index pass_stride = 1;  ///< from each pass that a net runs to the next

  Access access = Access::kNone;
  std::vector<std::string> kept_if_present;  ///< blobs, in whichever of a solver's nets has them
  std::function<void()> before_pass;         ///< it may throw, to interrupt the caller
};

}  // namespace caffe
