#pragma once

#include <cstdint>
#include <string>

#include "core/progress.hpp"

namespace caffe {

struct DigitSet {
  Index train, validation;
  int min_length, max_length;  ///< the range of the number of digits in a line
  std::uint64_t seed;
};

/// Draws noisy lines of digits, 32 pixels high, and lists them with their classes in train.txt and
/// val.txt, relative to `folder`. Class 0 is left for CTC's blank, so digit d is class d + 1.
void generate_digits(const std::string& folder, const DigitSet& set, int threads,
                     const Progress& progress);

}  // namespace caffe
