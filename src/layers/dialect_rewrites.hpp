// What the other Caffes have no layer for, built from several of their own. Each rewrite is exact
// in real arithmetic.
#pragma once

#include <array>

#include "layers/dialect_export.hpp"

namespace caffe::rewrite {

using Blob = ExportedBlob;
using Entry = DialectBuilder::Entry;

/// How many pixels there are at each side of an image.
struct Margins {
  Index top = 0, bottom = 0, left = 0, right = 0;
};

/// x, limited to between `low` and `high`.
Blob clip(DialectBuilder& net, Blob x, float low, float high);

/// `operation` is SUM, PROD or MAX, and its operands are broadcast to `y` as in NumPy.
Blob broadcast(DialectBuilder& net, const std::string& operation, Blob a, Blob b, const Shape& y);
/// The MAX or AVE over the axes [first, last), which get a size of 1.
Blob reduce(DialectBuilder& net, const std::string& method, const Blob& x, int first, int last);
/// (x - mean) / sqrt(variance + eps), over the axes [first, last). MVN has its eps outside the
/// root.
Blob standardize(DialectBuilder& net, const Blob& x, int first, int last, float eps);

/// Images without their margins.
Blob trim(DialectBuilder& net, const Blob& x, const Margins& margins);
/// Images with margins of zeros.
Blob pad(DialectBuilder& net, const Blob& x, const Margins& margins);
/// Images with each pixel repeated.
Blob enlarge(DialectBuilder& net, const Blob& x, Index row_factor, Index column_factor);

/// `count` positions of an axis, which are `step` apart.
Blob select(DialectBuilder& net, const Blob& x, int axis, Index begin, Index count, Index step);
/// Multiplies an axis by the matrix `weight(output, input)`.
Blob multiply_axis(DialectBuilder& net, const Blob& x, int axis, Index outputs,
                   const Entry& weight);
/// Any separable resizing of images, by the weights of the rows and of the columns.
Blob resample(DialectBuilder& net, const Blob& x, const Shape& y,
              const std::array<Entry, 2>& weights);

/// Axis i of the result is axis `order[i]` of x.
Blob permute(DialectBuilder& net, Blob x, const std::vector<Index>& order);

}  // namespace caffe::rewrite
