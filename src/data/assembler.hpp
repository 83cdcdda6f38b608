#pragma once

#include "data/loader.hpp"
#include "data/sample.hpp"

namespace caffe {

/// Packs finished samples into a batch.
class Assembler {
 public:
  Assembler(const Source& source, const TransformConfig& config)
      : source_(source), lines_(config.lines), gives_sizes_(config.gives_sizes) {}

  /// Sets the shapes that a batch of `count` samples like this one has.
  void set_shapes(const Sample& sample, Index count, Batch& batch) const;
  /// `batch.samples` must hold the samples' indices. Fails if the images differ in
  /// size or channels.
  void assemble(std::vector<Sample> samples, Batch& batch) const;

 private:
  void pad_lines(const LinePadding& padding, std::vector<Sample>& samples, Batch& batch) const;
  void require_alike(const std::vector<Sample>& samples, const Batch& batch) const;

  const Source& source_;
  std::optional<LinePadding> lines_;
  bool gives_sizes_;
};

/// Takes a sample back out of a batch, as the net gets it but for the mean values and scales. The
/// result is a copy. It has no image if that has too many channels to be one.
Sample unpack_sample(const Batch& batch, Index item);

}  // namespace caffe
