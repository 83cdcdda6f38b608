// Small pictures of a batch's samples, for pages.
#pragma once

#include "data/drawing.hpp"
#include "graph/graph.hpp"
#include "report/document.hpp"

namespace caffe {

/// A sample of the batch that the layer fetched last, without any padding that its labels lack. It
/// has no image if the layer loads none.
Sample shown_sample(const Node& source, Index item);

/// The image in colour, at a size that suits a page.
cv::Mat canvas_for(const cv::Mat& image);

/// Stretches the labels over the canvas, and returns those that occur.
std::vector<Index> show_label_map(cv::Mat& canvas, const cv::Mat& labels);

/// `Row` has a label and a box, and may have a score.
template <class Row>
void show_rows(cv::Mat& canvas, const std::vector<Row>& rows, const ClassNames& names) {
  std::vector<CaptionedBox> boxes;
  for (const Row& row : rows) {
    const Box box = row.box.clipped().placed_in(
        {0, 0, static_cast<float>(canvas.cols), static_cast<float>(canvas.rows)});
    const auto label = static_cast<Index>(row.label);
    boxes.push_back({cv::Rect2f(box.left, box.top, box.width(), box.height()), label,
                     drawable_name(names, label)});
    if constexpr (requires { row.score; }) boxes.back().caption += ' ' + fixed(row.score, 2);
  }
  draw_boxes(canvas, boxes);
}

/// One JPEG of canvases of the same size.
std::string side_by_side(const std::vector<cv::Mat>& canvases);

std::vector<Gallery::Key> legend_of(const std::vector<Index>& labels, const ClassNames& names);

}  // namespace caffe
