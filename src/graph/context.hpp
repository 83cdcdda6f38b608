#pragma once

#include <functional>

#include "layers/registry.hpp"

namespace caffe {

struct Graph;

/// Rewrites a graph to run faster, with the same results for the values that are kept.
using GraphPass = std::function<void(Graph&)>;

/// Changes what a net computes, once, as soon as its layers are wired.
using Rewrite = std::function<void(Graph&, const NetDescription&, Device&, Random)>;

/// What a script may read and change between forward and backward passes.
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
  /// With no graph passes, nets run as written, and every blob has storage of its own.
  std::vector<GraphPass> passes;
  int threads = 1;
  std::size_t cache_bytes = 0;
  SpanSink* spans = nullptr;
  /// If set, errors are collected here: a net keeps the layers that can be built, and reads
  /// all its data.
  Problems* problems = nullptr;
  /// The limit in bytes on each net's activations and their gradients.
  std::size_t memory_limit = SIZE_MAX;
  /// If set, it changes each net's description before the layers are built.
  std::function<NetDescription(NetDescription)> transform;
  std::vector<Rewrite> rewrites;

  Collective* ranks = nullptr;  ///< the ranks that each batch is sharded across
  bool sync_batch_norm = false;
  Index pass_stride = 1;  ///< the difference between the numbers of consecutive forward passes

  Access access = Access::kNone;
  std::vector<std::string> kept_if_present;  ///< blobs to keep in each net that has them
  bool keeps_scored = false;  ///< keep the predictions and labels that losses and metrics compare
  std::function<void()> before_pass;  ///< it may throw, to interrupt the caller
};

}  // namespace caffe
