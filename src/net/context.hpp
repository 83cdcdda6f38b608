#pragma once

#include <functional>

#include "layers/registry.hpp"

namespace caffe {

struct Graph;

/// Rewrites a graph to run faster, with the same results for the values that are kept.
using Pass = std::function<void(Graph&)>;

/// Changes what a net computes, once, as soon as its layers are wired.
using Rewrite = std::function<void(Graph&, const NetDescription&, Device&, Random)>;

/// What nets are built and run with. It must outlive them.
struct NetContext {
  Device& device;
  const LayerRegistry& layers;
  /// With none, nets run as written, and every blob has storage of its own.
  std::vector<Pass> passes;
  int threads = 1;
  std::size_t cache_bytes = 0;
  SpanSink* spans = nullptr;
  /// If set, a net is built of the layers that can be, and all of its data is read.
  Problems* problems = nullptr;
  /// On each net's activations and their gradients.
  std::size_t memory_limit = SIZE_MAX;
  std::vector<Rewrite> rewrites;
};

}  // namespace caffe
