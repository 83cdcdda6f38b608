// Labelling a large image in overlapping tiles.
#pragma once

#include <opencv2/core/types.hpp>

#include "exec/bound_plan.hpp"

namespace caffe {

/// Along one axis: how a net's output depends on its input.
struct ReceptiveField {
  /// `value_strides` is what `strides_of` gives for this axis.
  ReceptiveField(const Graph& graph, ValueId input, ValueId output, int axis,
                 std::vector<double> value_strides);

  std::vector<double> strides;  ///< of each value
  double stride = 1;            ///< of the output
  int period = 1;  ///< a shift of the input by a multiple of this only shifts the output
  int reach = 0;   ///< how far away the pixels may lie that an output depends on
  /// The first layer by which an output depends on the whole image, if there is one.
  std::string global_layer;
};

/// Along one axis: tiles of one length, which start at multiples of the period.
class Tiles {
 public:
  /// They are about `side` long at most, and share at least `overlap` pixels with a neighbour.
  Tiles(const ReceptiveField& field, int length, int side, int overlap);

  int count() const { return static_cast<int>(starts_.size()); }
  int length() const { return length_; }
  int start(int i) const { return starts_[i]; }
  /// Where the tile's output starts in that of the whole image.
  int output_start(int i) const;
  /// The part of the whole output that this tile knows best, if each tile has so many `outputs`.
  cv::Range core(int i, int outputs) const;

 private:
  double stride_;
  int length_;
  std::vector<int> starts_{0};
};

/// Says where a tile lies in the blobs that an image of this size would give in one pass.
class TileLocator {
 public:
  /// `fields` are for the rows and the columns.
  TileLocator(const Graph& graph, ValueId input, std::span<const ReceptiveField> fields,
              cv::Size image);

  TilePlaces locate(cv::Point corner) const;

 private:
  std::vector<Graph> wholes_;  // with the shapes for all rows, and for all columns
  std::span<const ReceptiveField> fields_;
};

}  // namespace caffe
