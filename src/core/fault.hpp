// Bad values found by kernels. Nothing waits for the device, so a kernel leaves a record: the
// record blocks further updates, and the host reports it the next time it looks.
#pragma once

#include "core/host_device.hpp"

namespace caffe {

struct Fault {
  enum class Kind {
    kNone,
    kLabelOutOfRange,
    kBlankLabel,
    kLengthOutOfRange,
    kTooManyLabels,
    kImageOutOfRange,
    kLossNotFinite,
    kOnAnotherRank
  };

  Kind kind = Kind::kNone;
  int layer = 0;
  Index pass = 0;
  Index item = 0;   ///< position in the batch
  Index bound = 0;  ///< the number of classes, time steps or images
  float value = 0;

  CAFFE_HOST_DEVICE bool raised() const { return kind != Kind::kNone; }
};

/// Where one layer's kernel records a fault. Only the first is kept. It is not thread-safe.
struct FaultSite {
  Fault* record;
  int layer;
  Index pass;

  CAFFE_HOST_DEVICE void raise(Fault::Kind kind, float value, Index item = 0,
                               Index bound = 0) const {
    if (!record->raised()) *record = {kind, layer, pass, item, bound, value};
  }
};

}  // namespace caffe
