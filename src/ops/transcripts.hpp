// The label sequences that CTC compares T x N x C scores with, in any of the forks' forms.
#pragma once

#include "core/fault.hpp"
#include "ops/time.hpp"

namespace caffe::ops {

/// `table` has a row for each item: its number of steps, its number of labels, and the labels.
struct Transcripts {
  Index steps, items, classes, blank;
  Index longest;
  std::int32_t* table;

  CAFFE_HOST_DEVICE std::int32_t* row(Index item) const { return table + item * (2 + longest); }
  CAFFE_HOST_DEVICE Index steps_of(Index item) const { return row(item)[0]; }
  CAFFE_HOST_DEVICE Index length_of(Index item) const { return row(item)[1]; }
  CAFFE_HOST_DEVICE Index label(Index item, Index i) const { return row(item)[2 + i]; }
};

/// Fills the table. An item that raises a fault gets no labels, so the table is always safe to use.
struct ReadTranscripts {
  enum class Form {
    kPadded,     ///< N x L, padded with blanks; `steps` is the optional valid lengths
    kContinued,  ///< T x N, ended by -1; 1 is added if the blank is 0; `steps` is `cont`
    kCounted,    ///< L x N; `steps` and `lengths` are counts
  };

  Transcripts to;
  Form form;
  const float* labels;  ///< optional
  const float* steps;
  const float* lengths;
  bool must_fit;
  FaultSite fault;

  CAFFE_HOST_DEVICE static Index size() { return 1; }
  CAFFE_HOST_DEVICE void operator()(Index /*only*/) const {
    for (Index item = 0; item < to.items; ++item) {
      to.row(item)[0] = static_cast<std::int32_t>(count_steps(item));
      to.row(item)[1] = static_cast<std::int32_t>(labels != nullptr ? read_labels(item) : 0);
    }
  }

  CAFFE_HOST_DEVICE Index checked_count(float value, Index bound, Index item) const {
    if (value >= 0 && value <= static_cast<float>(bound)) return static_cast<Index>(value);
    return refuse(Fault::Kind::kLengthOutOfRange, value, item, bound);
  }

  CAFFE_HOST_DEVICE Index count_steps(Index item) const {
    if (form == Form::kPadded) return valid_steps(steps, item, to.steps);
    if (form == Form::kCounted) return checked_count(steps[item], to.steps, item);
    Index count = 1;
    while (count < to.steps && steps[count * to.items + item] != 0) ++count;
    return count;
  }

  CAFFE_HOST_DEVICE Index read_labels(Index item) const {
    const Index given =
        form == Form::kCounted ? checked_count(lengths[item], to.longest, item) : to.longest;
    const Index shift = form == Form::kContinued && to.blank == 0 ? 1 : 0;
    std::int32_t* kept = to.row(item) + 2;
    Index count = 0;
    Index repeats = 0;
    for (Index i = 0; i < given; ++i) {
      const float value =
          labels[form == Form::kPadded ? item * to.longest + i : i * to.items + item];
      if (form == Form::kContinued && value == -1) break;
      if (!(value >= 0 && value < static_cast<float>(to.classes - shift)))
        return refuse(Fault::Kind::kLabelOutOfRange, value, item, to.classes - shift);
      const Index label = static_cast<Index>(value) + shift;
      if (label == to.blank && form == Form::kPadded) continue;
      if (label == to.blank) return refuse(Fault::Kind::kBlankLabel, value, item, to.classes);
      repeats += count > 0 && kept[count - 1] == label ? 1 : 0;
      kept[count++] = static_cast<std::int32_t>(label);
    }
    if (!must_fit || count + repeats <= to.steps_of(item)) return count;
    return refuse(Fault::Kind::kTooManyLabels, static_cast<float>(count + repeats), item,
                  to.steps_of(item));
  }

  CAFFE_HOST_DEVICE Index refuse(Fault::Kind kind, float value, Index item, Index bound) const {
    fault.raise(kind, value, item, bound);
    return 0;
  }
};

}  // namespace caffe::ops
