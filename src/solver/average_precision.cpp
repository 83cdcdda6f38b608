#include "solver/average_precision.hpp"

#include <algorithm>
#include <numeric>

namespace caffe {

std::vector<std::string> ap_version_names() {
  return {"11point", "MaxIntegral", "Integral", "COCO"};
}

double average_precision(ApVersion version, const std::vector<bool>& hits, Index objects) {
  if (objects <= 0) return 0;
  const auto ratio = [](Index a, Index b) {
    return static_cast<double>(a) / static_cast<double>(b);
  };
  // Only a hit raises the precision or the recall.
  std::vector<double> precisions;
  for (Index rank = 0; rank < std::ssize(hits); ++rank) {
    if (hits[rank]) precisions.push_back(ratio(std::ssize(precisions) + 1, rank + 1));
  }
  if (version != ApVersion::kIntegral)
    std::partial_sum(precisions.rbegin(), precisions.rend(), precisions.rbegin(), max<double>);
  if (version == ApVersion::kIntegral || version == ApVersion::kMaxIntegral)
    return std::accumulate(precisions.begin(), precisions.end(), 0.0) * ratio(1, objects);

  // pycocotools' recall points are multiples of 0.01 in floating point, so 35 of 100 misses 0.35.
  const bool coco = version == ApVersion::kCoco;
  const auto reaches = [&](Index found, int point) {
    return coco ? ratio(found, objects) >= point * 0.01 : found * 10 >= point * objects;
  };
  const int points = coco ? 101 : 11;
  double sum = 0;
  Index found = 1;
  for (int point = 0; point < points; ++point) {
    while (found <= std::ssize(precisions) && !reaches(found, point)) ++found;
    if (found > std::ssize(precisions)) break;
    sum += precisions[found - 1];
  }
  return sum / points;
}

}  // namespace caffe
