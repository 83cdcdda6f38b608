#pragma once

#include <algorithm>
#include <functional>

#include "ops/ranked.hpp"

namespace caffe::cpu {

/// A team of one thread: see ops::Teamwork.
struct Solo {
  template <class Work>
  static void each(Index count, const Work& work) {
    for (Index i = 0; i < count; ++i) work(i);
  }

  template <class KeyOf>
  static ops::Ranked best(Index count, const KeyOf& key_of) {
    ops::Ranked found = 0;
    for (Index i = 0; i < count; ++i) found = max<ops::Ranked>(found, key_of(i));
    return found;
  }

  template <class Holds>
  static Index count(Index count, const Holds& holds) {
    Index found = 0;
    for (Index i = 0; i < count; ++i) found += holds(i) ? 1 : 0;
    return found;
  }

  static ops::Ranked nth_best(ops::Ranked* keys, Index count, Index n) {
    std::nth_element(keys, keys + n - 1, keys + count, std::greater());
    return keys[n - 1];
  }
};

}  // namespace caffe::cpu
