#include "compress/histogram.hpp"

#include <algorithm>
#include <bit>
#include <tuple>

namespace caffe {

void Histogram::add(std::span<const float> values) {
  for (const float value : values) {
    ++counts_[(std::bit_cast<std::uint32_t>(value) + 0x8000) >> 16];
    range_ += {value, value};
  }
}

std::vector<Histogram::Bin> Histogram::bins() const {
  std::vector<Bin> used;
  for (std::uint32_t bits = 0; bits < counts_.size(); ++bits) {
    if (counts_[bits] == 0) continue;
    used.push_back({std::clamp(std::bit_cast<float>(bits << 16), range_.min, range_.max),
                    static_cast<double>(counts_[bits])});
  }
  std::ranges::sort(used, {}, &Bin::value);
  return used;
}

ops::MinMax Histogram::central_range(double tail) const {
  const std::vector<Bin> used = bins();
  double total = 0;
  for (const Bin& bin : used) total += bin.count;
  const auto inner_end = [&](auto bin, float extreme) {
    if (bin->count > tail * total) return extreme;
    for (double outside = bin->count; outside <= tail * total;) outside += (++bin)->count;
    return bin->value;
  };
  return {inner_end(used.begin(), range_.min), inner_end(used.rbegin(), range_.max)};
}

ops::MinMax Histogram::mse_range(const ops::QuantScheme& scheme) const {
  constexpr int kTrials = 160;
  constexpr float kShrink = 0.97F;  // so the last trial has under 1% of the whole range
  // Signed integers reach one step further below 0 than above it, and unsigned ones halve the step
  // size, so the candidates include ranges that suit each.
  std::vector<ops::MinMax> trials{{max(range_.min, -std::abs(range_.max)), range_.max}};
  float limit = max(range_.max, -range_.min);
  for (int trial = 0; trial < kTrials; ++trial, limit *= kShrink) {
    const float max = std::clamp(range_.max, -limit, limit);
    trials.push_back({std::clamp(range_.min, -limit, limit), max});
    if (range_.min < 0 && max > 0) trials.push_back({0, max});
  }
  const std::vector<Bin> used = bins();
  ops::MinMax best;
  double min_error = HUGE_VAL;
  for (const ops::MinMax range : trials) {
    const ops::QuantParams qparams = scheme.fit(range);
    double error = 0;
    for (const auto& [value, count] : used)
      error += count * std::pow(qparams.nearest(value) - value, 2);
    if (error < min_error) std::tie(best, min_error) = std::tuple(range, error);
  }
  return best;
}

}  // namespace caffe
