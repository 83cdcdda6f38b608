// An operation is a struct of arguments that is also its own reference kernel. There are four
// forms.
//
// A map has `size()` and `operator()(i)`; its calls are independent of each other.
//
// A reduction derives from Reduction<Total> and has `segments()`, `length()`, `term(segment, i)`
// and `finish(segment, total)`. Terms are combined by `+=`, from `Total{}`, in a grouping that the
// device chooses.
//
// Teamwork derives from Teamwork and has `size()` and `operator()(i, team)`. It is a map whose
// calls are searches and selections, which a team of threads can share. All the team's threads make
// the call, and they write only within these loops, each of which ends for all before any goes on:
// `each(count, work)`; `best(count, key_of)`, the highest Ranked; `count(count, holds)`; and
// `nth_best(keys, count, n)`, which counts from 1 and may reorder the keys.
//
// A composite derives from Composite and has `expand(device)`, which runs other operations. It is
// there so that a back end can do the whole of it better.
//
// Bases hold no data, so that callers can name every argument with designated initializers.
//
// Pointers address device memory, and Floats may be stored as bfloat16. A gradient with respect to
// a parameter is added to; every other output is overwritten. This folder stays C++17, so that it
// also compiles as CUDA.
#pragma once

#include <cmath>

#include "core/floats.hpp"
#include "core/layout.hpp"

namespace caffe::ops {

template <class T>
struct Reduction {
  using Total = T;
};

struct Teamwork {};

struct Composite {};

/// The base of a map with few calls, each long enough to be a thread's task.
struct CoarseGrained {};

/// The base of a map with one call.
struct Once {
  CAFFE_HOST_DEVICE static Index size() { return 1; }
};

/// Two sums that are accumulated together.
struct SumPair {
  double first = 0, second = 0;

  CAFFE_HOST_DEVICE SumPair& operator+=(const SumPair& other) {
    first += other.first;
    second += other.second;
    return *this;
  }
};

template <class... Ops>
struct OpList {};

}  // namespace caffe::ops
