// Class labels, which Caffe carries as floats.
#pragma once

#include "core/fault.hpp"
#include "ops/op.hpp"

namespace caffe::ops {

struct Labels {
  const float* values;
  Index classes;
  bool has_ignored = false;
  float ignored = 0;

  CAFFE_HOST_DEVICE bool ignores(float label) const {
    return has_ignored && truncf(label) == ignored;
  }
  CAFFE_HOST_DEVICE bool is_class(float label) const {
    return label > -1 && label < static_cast<float>(classes);
  }
  CAFFE_HOST_DEVICE bool allows(float label) const { return is_class(label) || ignores(label); }

  CAFFE_HOST_DEVICE bool is_ignored(Index i) const { return ignores(values[i]); }
  /// The class at position i; -1 if it is ignored or out of range, so it is always safe to use.
  CAFFE_HOST_DEVICE Index at(Index i) const {
    return is_class(values[i]) && !is_ignored(i) ? static_cast<Index>(values[i]) : -1;
  }
};

struct ReplaceLabel {
  Index count;
  const float* labels;
  float from, to;
  float* result;

  CAFFE_HOST_DEVICE Index size() const { return count; }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    result[i] = truncf(labels[i]) == from ? to : labels[i];
  }
};

/// A reduction total that keeps the minimum position of its terms.
struct FirstPosition {
  static constexpr Index kNone = INT64_MAX;
  Index position = kNone;

  CAFFE_HOST_DEVICE FirstPosition& operator+=(const FirstPosition& other) {
    position = min(position, other.position);
    return *this;
  }
};

/// Raises a fault for the first label that is neither a class nor ignored.
struct CheckLabels : Reduction<FirstPosition> {
  Labels labels;
  Index count, per_item;
  FaultSite fault;

  CAFFE_HOST_DEVICE static Index segments() { return 1; }
  CAFFE_HOST_DEVICE Index length() const { return count; }
  CAFFE_HOST_DEVICE FirstPosition term(Index /*segment*/, Index i) const {
    return labels.allows(labels.values[i]) ? FirstPosition{} : FirstPosition{i};
  }
  CAFFE_HOST_DEVICE void finish(Index /*segment*/, const FirstPosition& first) const {
    if (first.position == FirstPosition::kNone) return;
    fault.raise(Fault::Kind::kLabelOutOfRange, labels.values[first.position],
                first.position / per_item, labels.classes);
  }
};

}  // namespace caffe::ops
