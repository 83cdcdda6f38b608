#pragma once

#include "compress/stored_grid.hpp"
#include "layers/layer.hpp"
#include "layers/recurrent/carried_state.hpp"

namespace caffe {

/// Snaps one blob, pass after pass: to a stored grid, or to one that follows its values.
class Snapper {
 public:
  struct Follower {
    ops::GridRule rule;
    ops::RangeTracking tracking;
    Index display;                          ///< passes between log lines
    std::string name;                       ///< for those
    std::array<const Snapper*, 2> factors;  ///< see FollowRange
  };

  Snapper(Device& device, StoredGrid stored);
  Snapper(Device& device, Follower follower);

  void round_stochastically(Random random) { random_ = random; }

  void snap(const Call& call, const Tensor& from, const Tensor& to);

  /// That of the last pass; nothing, if that left the values alone.
  std::optional<StoredGrid> grid() const;

  std::optional<Array> carried_into(Index pass) const { return state_.before(device_, pass); }
  void carry_in(const Array& state) { state_.restore(device_, state); }

  /// QuantizeLinear and DequantizeLinear.
  Name express(Expression& onnx, const Name& blob) const;
  /// Bytes, and DequantizeLinear.
  Name express(Expression& onnx, const Array& weights) const;
  /// The grid, if it is one that an exported net can have.
  const StoredGrid& fixed_grid() const;

 private:
  ops::Grid* on_device() const { return static_cast<ops::Grid*>(grids_.get()); }
  void follow(const Call& call, const Tensor& values);

  Device& device_;
  StoredGrid stored_;
  std::optional<Follower> follower_;
  Buffer grids_;
  CarriedState state_;
  std::optional<Random> random_;
};

using SnapperPointer = std::shared_ptr<Snapper>;

}  // namespace caffe
