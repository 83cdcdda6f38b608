#pragma once

#include <array>
#include <functional>
#include <memory>
#include <vector>

#include "core/host_device.hpp"

namespace caffe {

/// The forms into which kernels have packed one tensor of weights. They last until the weights
/// change, and nets on several threads may share them.
class PackedWeights {
 public:
  /// Everything that a form depends on, besides the values.
  using Key = std::array<Index, 16>;
  using Form = std::shared_ptr<void>;

  /// The form for `key`, from `pack()` if there is none yet. Null while the cache is suspended.
  Form find_or_pack(const Key& key, const std::function<Form()>& pack);
  void clear() { drop_forms(0); }

  /// Nothing is kept from `suspend` to the matching `resume`. The calls may nest.
  void suspend() { drop_forms(1); }
  void resume() { drop_forms(-1); }

 private:
  Form find(const Key& key);
  void drop_forms(int suspensions);

  std::vector<std::pair<Key, Form>> forms_;  // the most recently used comes last
  int suspensions_ = 0;
  Index changes_ = 0;
};

}  // namespace caffe
