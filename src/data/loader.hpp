#pragma once

#include <cstddef>
#include <memory>

#include "core/bounding_box.hpp"
#include "core/random.hpp"
#include "core/tracer.hpp"
#include "data/sources.hpp"
#include "data/transform_config.hpp"

namespace caffe {

struct Batch {
  /// Channels-last values, as bytes unless one of the samples needs floats.
  struct Part {
    Shape shape;
    bool floats = false;
    std::vector<std::byte> bytes;
  };

  Index number = -1;
  Part images, labels;
  /// For a detector, in place of `labels`. It has as many rows as the images have objects.
  std::optional<std::vector<ObjectRow>> objects;
  /// For lines of text, the fraction of the batch's width that each takes. With `gives_sizes`, the
  /// height and width of each image's file, or the batch's if they are smaller.
  Part valid_lengths;
  std::vector<Index> samples;  ///< their positions in the source
};

struct LoaderResources {
  int threads = 1;
  std::size_t cache_bytes = 0;
  SpanSink* spans = nullptr;
  std::string name;  ///< names its threads' tracks in a trace
  Index stride = 1;  ///< the difference between the numbers of consecutive requested batches
};

/// Decodes and augments batches on a pool of threads, ahead of the caller.
///
/// The samples form one endless sequence, epoch after epoch. Batch n is a function of n and the
/// seed, so it depends on neither the threads nor the cache, and any batch can be asked for.
class Loader {
 public:
  /// Reads the first sample, so that the shapes are known and a bad source fails at once.
  Loader(SourcePointer source, const TransformConfig& config, Random random,
         const LoaderResources& resources);
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;
  ~Loader();

  /// From now on, gives the samples in the source's order, and ends a batch with the last of them.
  void read_in_epochs();

  /// Waits for batch `number`, and starts on those that follow. If several of its samples are
  /// bad, the error is the first one's.
  void advance_to(Index number);

  /// The batch last waited for. Before any, it has only shapes.
  const Batch& batch() const;

  /// Names an item of any batch, for messages.
  std::string describe(Index number, Index item) const;

 private:
  class Pool;
  std::unique_ptr<Pool> pool_;
};

}  // namespace caffe
