// A script's callbacks around each layer of a pass.
#pragma once

#include <functional>
#include <utility>

namespace caffe {

enum class Moment { kBeforeForward, kAfterForward, kBeforeBackward, kAfterBackward };
using LayerHook = std::function<void(Moment, int layer)>;

/// Calls the hook once before and once after each layer, also for layers that have no steps.
class LayerWalk {
 public:
  LayerWalk(const LayerHook& hook, bool backward, int start)
      : hook_(hook), backward_(backward), layer_(start) {}

  void enter(int layer) {
    if (!hook_) return;
    if (!std::exchange(has_begun_, true)) call(Moment::kBeforeForward, Moment::kBeforeBackward);
    while (backward_ ? layer_ > layer : layer_ < layer) {
      call(Moment::kAfterForward, Moment::kAfterBackward);
      layer_ += backward_ ? -1 : 1;
      call(Moment::kBeforeForward, Moment::kBeforeBackward);
    }
  }

  void end_with(int layer) {
    enter(layer);
    if (hook_) call(Moment::kAfterForward, Moment::kAfterBackward);
  }

 private:
  void call(Moment forward, Moment backward) const {
    hook_(backward_ ? backward : forward, layer_);
  }

  const LayerHook& hook_;
  bool backward_, has_begun_ = false;
  int layer_;
};

}  // namespace caffe
