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
  /// Names a sample. It is called only if that is needed as an example.
  using Describe = std::function<std::string()>;
  struct Entry {
    void add(Index in_sample, const Describe& describe);
    /// The examples, and how many others there are.
    std::string where() const;

    Index count = 0;  ///< pixels, objects or samples
    Index samples = 0;
    std::vector<std::string> examples;  ///< the first few samples
  };
  using Counts = std::map<float, Index>;

  void add(const Counts& sample, const Describe& describe);

  Index samples = 0;
  std::map<float, Entry> labels;
  Entry boxes_without_area, boxes_outside;
};

/// Reads and augments every sample, and returns those that can be trained on. If samples may be
/// padded, the histogram gets the void label with a count of 0.
SourcePointer scan_dataset(const SourcePointer& source, const TransformConfig& config, int threads,
                           LabelHistogram& histogram, Problems& problems);

}  // namespace caffe
