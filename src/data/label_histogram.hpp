// Reading a whole data set, to find all that is wrong with it.
#pragma once

#include <functional>
#include <map>

#include "core/problems.hpp"
#include "data/sources.hpp"
#include "data/transform_config.hpp"

namespace caffe {

/// How often each label occurs, and where.
struct LabelHistogram {
  struct Entry {
    Index count = 0;  ///< pixels, or samples
    Index samples = 0;
    std::vector<std::string> examples;  ///< the first few samples
  };
  using Counts = std::map<float, Index>;

  /// `describe` is called only if the sample is needed as an example.
  void add(const Counts& sample, const std::function<std::string()>& describe);

  Index samples = 0;
  std::map<float, Entry> labels;
};

/// Reads and augments every sample, and returns those that can be trained on. If samples may be
/// padded, the histogram gets the void label with a count of 0.
SourcePointer scan_dataset(const SourcePointer& source, const TransformConfig& config, int threads,
                           LabelHistogram& histogram, Problems& problems);

}  // namespace caffe
