#pragma once

#include "data/loader.hpp"
#include "data/sample.hpp"

namespace caffe {

/// Packs finished samples into a batch.
class Assembler {
 public:
  Assembler(const Source& source, const TransformConfig& config)
      : source_(source),
        size_(config.batch_size),
        lines_(config.lines),
        gives_sizes_(config.gives_sizes) {}

  /// Sets the shapes that a batch of samples like this one has.
  void set_shapes(const Sample& sample, Batch& batch) const;
  /// `batch.samples` must hold the samples' indices. Fails if the images differ in
  /// size or channels.
  void assemble(std::vector<Sample> samples, Batch& batch) const;

 private:
  void pad_lines(const LinePadding& padding, std::vector<Sample>& samples, Batch& batch) const;
  void require_alike(const std::vector<Sample>& samples, const Batch& batch) const;

  const Source& source_;
  Index size_;
  std::optional<LinePadding> lines_;
  bool gives_sizes_;
};

}  // namespace caffe
