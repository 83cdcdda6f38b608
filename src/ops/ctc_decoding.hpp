// Decoding text from CTC's scores, and counting the errors.
#pragma once

#include "ops/transcripts.hpp"

namespace caffe::ops {

/// Takes the best class of each step, merges repeats, and then removes blanks.
struct DecodeGreedily : CoarseGrained {
  Transcripts truth;
  bool merges_repeats;
  const float* scores;
  float* readings;  ///< N x T, padded with -1
  /// Optional, N x (longest + 1): the edit distance to each prefix of the labels.
  std::int32_t* distances;

  CAFFE_HOST_DEVICE Index size() const { return truth.items; }
  CAFFE_HOST_DEVICE void operator()(Index item) const {
    float* reading = readings + item * truth.steps;
    Index count = 0;
    Index last = truth.blank;
    for (Index t = 0; t < truth.steps_of(item); ++t) {
      const float* score = scores + (t * truth.items + item) * truth.classes;
      Index best = 0;
      for (Index c = 1; c < truth.classes; ++c) best = score[c] > score[best] ? c : best;
      if (best != truth.blank && (best != last || !merges_repeats))
        reading[count++] = static_cast<float>(best);
      last = best;
    }
    for (Index t = count; t < truth.steps; ++t) reading[t] = -1;
    if (distances != nullptr) count_edits(item, reading, count);
  }

  /// Computes the Levenshtein distance, keeping one row of its table.
  CAFFE_HOST_DEVICE void count_edits(Index item, const float* reading, Index count) const {
    std::int32_t* row = distances + item * (truth.longest + 1);
    for (std::int32_t j = 0; j <= truth.length_of(item); ++j) row[j] = j;
    for (Index i = 0; i < count; ++i) {
      std::int32_t diagonal = row[0]++;
      for (Index j = 1; j <= truth.length_of(item); ++j) {
        const bool alike = static_cast<Index>(reading[i]) == truth.label(item, j - 1);
        const std::int32_t replacing = diagonal + (alike ? 0 : 1);
        diagonal = row[j];
        row[j] = min(replacing, min(row[j], row[j - 1]) + 1);
      }
    }
  }
};

struct ReadingTotals {
  double edits, characters, right_lines, lines;

  CAFFE_HOST_DEVICE double error_rate() const { return edits / max(characters, 1.0); }
  CAFFE_HOST_DEVICE double line_accuracy() const { return right_lines / lines; }
};

/// Adds a batch to the totals, and gives the rates so far.
struct ScoreReadings {
  Transcripts truth;
  const std::int32_t* distances;
  bool afresh;
  bool is_counted;  ///< the totals have this batch already
  ReadingTotals* totals;
  float* accuracies;  ///< character accuracy, then line accuracy
  float* error_rate;  ///< optional

  CAFFE_HOST_DEVICE static Index size() { return 1; }
  CAFFE_HOST_DEVICE void operator()(Index /*only*/) const {
    ReadingTotals sum = afresh ? ReadingTotals{} : *totals;
    for (Index item = 0; !is_counted && item < truth.items; ++item) {
      const double edits = distances[item * (truth.longest + 1) + truth.length_of(item)];
      sum = {sum.edits + edits, sum.characters + static_cast<double>(truth.length_of(item)),
             sum.right_lines + (edits == 0 ? 1 : 0), sum.lines + 1};
    }
    *totals = sum;
    const auto rate = static_cast<float>(sum.error_rate());
    accuracies[0] = 1 - rate;
    accuracies[1] = static_cast<float>(sum.line_accuracy());
    if (error_rate != nullptr) *error_rate = rate;
  }
};

}  // namespace caffe::ops
