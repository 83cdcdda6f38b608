// What a convolution does with pixels that it has just computed, while they are still in the cache.
//
// Sums are kept for each part of the work, and are added in order. One thread at a time may gather
// for a part.
#pragma once

#include "backend/cpu/conv_args.hpp"
#include "backend/cpu/stages.hpp"

namespace caffe::cpu {

/// For each part, rows of sums over its pixels.
class PartialSums {
 public:
  PartialSums(Scratch& scratch, Index parts, Index rows, Index channels);

  Index parts() const { return parts_; }
  Index pixels(Index part) const { return counts_[part].pixels; }
  float* row(Index part, Index row) const { return slabs_[part] + row * pitch_; }
  /// Counts more pixels for a part. If they are its first, it clears the sums and returns true.
  bool add_pixels(Index part, Index pixels) const;
  /// The sum of a row over all parts, for each channel.
  const double* totals(Index row) const;

 private:
  struct alignas(kCacheLine) Count {
    Index pixels = 0;
  };

  Scratch& scratch_;
  Index parts_, rows_, channels_, pitch_;
  Slabs slabs_;
  Count* counts_;
};

/// A convolution's bias and its tail.
class TailKernel {
 public:
  TailKernel(const ConvArgs& args, Index parts, Scratch& scratch);

  /// For a kernel that applies the stages itself; null if there are none.
  const Stages* stages() const { return has_stages_ ? &stages_ : nullptr; }
  /// Whether the pixels are stored just as they are computed.
  bool is_plain() const { return !has_stages_ && pitch_ == channels_; }
  /// Stores `count` consecutive pixels in the target, and applies the stages on the way.
  void store(const float* from, float* pixels, Index count) const;

  bool gathers() const { return tail_.moments || tail_.gradient_sums; }
  /// Adds finished pixels to the tail's reductions.
  void gather(Index part, const float* pixels, Index count) const;
  /// Stores the results of the reductions.
  void finish() const;

  /// The target, and the tensors of its shape that are read with it. Some may be null.
  std::array<const float*, 4> tensors() const;

 private:
  void finish_moments(const ops::ChannelMoments& op) const;

  const ops::ConvolutionTail& tail_;
  Scratch& scratch_;
  Index channels_, pitch_;
  bool has_stages_;
  Stages stages_;
  PartialSums moments_, gradient_sums_;
  ops::NormalizedGradient gradient_{};
};

/// The gradient of the bias, if the arguments ask for it.
class BiasSums {
 public:
  BiasSums(const GradientArgs& args, Index parts, Scratch& scratch);

  /// Adds `count` consecutive pixels of dy.
  void gather(Index part, const float* pixels, Index count) const;
  void finish() const;

  /// Does it all in a pass of its own.
  static void add_all(const GradientArgs& args, Workers& workers);

 private:
  float* gradient_;
  Index channels_;
  PartialSums sums_;
};

}  // namespace caffe::cpu
