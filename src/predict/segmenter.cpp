#include "predict/segmenter.hpp"

#include <glog/logging.h>

#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

#include "data/image_file.hpp"
#include "graph/framing.hpp"
#include "graph/parameters.hpp"
#include "ops/metrics.hpp"
#include "transform/image_input.hpp"

namespace caffe {
namespace {

// What one pass may take, for its activations and the copies of its input and labels.
constexpr double kCpuPassBytes = 250e6;
constexpr double kGpuPassBytes = 2e9;
// Far pixels matter little, so tiles need not share all of a wide receptive field.
constexpr int kUsualOverlap = 384;
// Smaller tiles, or more overlap, would do many times the work of one pass.
constexpr int kSmallTile = 512;
constexpr double kLargestOverlapShare = 0.375;

// The rectangle may reach beyond the image, which is then reflected.
cv::Mat cut_out(const cv::Mat& image, cv::Rect wanted) {
  const cv::Rect inside = wanted & cv::Rect({}, image.size());
  if (inside == wanted) return image(inside);
  const cv::Point before = inside.tl() - wanted.tl();
  const cv::Point after = wanted.br() - inside.br();
  cv::Mat part;
  cv::copyMakeBorder(image(inside), part, before.y, after.y, before.x, after.x,
                     cv::BORDER_REFLECT_101);
  return part;
}

}  // namespace

Segmenter::Segmenter(const Executor& net, ValueId input, ValueId output, TileOptions options,
                     Forward forward)
    : device_(net.device()),
      built_(net.graph()),
      input_(input),
      output_(output),
      options_(options),
      forward_(std::move(forward)) {
  const Shape& shape = built_.values[input].shape;
  const Index copies = 2 * shape.count() + 4 * built_.values[output].shape.count(2, 4);
  bytes_per_pixel_ = static_cast<double>(net.activation_bytes() + copies * sizeof(float)) /
                     static_cast<double>(shape.count(2, 4));
  const std::vector<double> down = strides_of(built_, input, 2);
  const std::vector<double> across = strides_of(built_, input, 3);
  if (!down.empty() && !across.empty())
    fields_ = {{built_, input, output, 2, down}, {built_, input, output, 3, across}};
}

std::optional<Frame> Segmenter::frame(int axis, int length) {
  const auto [entry, fresh] = frames_.try_emplace({axis, length});
  if (fresh) entry->second = choose_frame(built_, input_, output_, axis, length);
  return entry->second;
}

int Segmenter::tile_side(cv::Size image) const {
  double bytes = device_.gpu() ? kGpuPassBytes : kCpuPassBytes;
  if (!options_.side && image.area() * bytes_per_pixel_ <= bytes) return 0;
  if (const std::string& layer = fields_[0].global_layer; !layer.empty() && options_.side != 0) {
    LOG_FIRST_N(INFO, 1) << "Layer " << quote(layer) << " looks at the whole image, so tiles "
                         << (options_.side
                                 ? "change its labels."
                                 : "would change its labels; -tile asks for them anyway.");
    if (!options_.side) return 0;
  }
  if (options_.side) return *options_.side;
  for (const ParameterPointer& parameter : distinct_parameters(built_))
    bytes -= static_cast<double>(parameter->values().count() * sizeof(float));
  return max(cvFloor(std::sqrt(max(bytes, 0.0) / bytes_per_pixel_)),
             min(kSmallTile, cvCeil(wanted_overlap(fields_[0], 0) / kLargestOverlapShare)));
}

int Segmenter::wanted_overlap(const ReceptiveField& field, int lost) const {
  const int reach = field.global_layer.empty()
                        ? static_cast<int>(round_up(field.reach, field.period))
                        : kUsualOverlap;
  return options_.overlap.value_or(min(2 * reach, lost + kUsualOverlap));
}

// `lost` is the border that the net's output does not cover.
Tiles Segmenter::tiles_along(const ReceptiveField& field, int length, int lost, int side) const {
  const int most = options_.side ? side / 2 : cvCeil(side * kLargestOverlapShare);
  const int overlap = min(wanted_overlap(field, lost), options_.overlap.value_or(most));
  return {field, length, side, max(overlap, lost + field.period)};
}

cv::Mat Segmenter::best_classes(const cv::Mat& image, std::optional<TilePlaces> tile) const {
  const Tensor scores = forward_(image, std::move(tile));
  const AxisView view = scores.around(1);
  const OwnedTensor best(device_, {2, view.positions()});
  device_.run(ops::TopK{.view = view,
                        .scores = scores.data(),
                        .k = 1,
                        .result = {view.outer, 1, view.inner},
                        .indices = best.data(),
                        .values = best.data() + view.positions()});
  Array found = read(device_, best);
  if (!all_finite(found))
    fail("the net's output ", quote(built_.values[output_].name),
         " is not finite; check the mean and scale");
  return cv::Mat_<std::uint16_t>(cv::Mat(spatial_size(scores.shape), CV_32F, found.values.data()));
}

cv::Mat Segmenter::label(const cv::Mat& image, cv::Size& covered) {
  const int side = fields_.empty() ? 0 : tile_side(image.size());
  const std::optional<Frame> rows = frame(2, image.rows);
  const std::optional<Frame> columns = frame(3, image.cols);
  if (!rows || !columns) {
    cv::Mat resized;
    cv::resize(image, resized, spatial_size(built_.values[input_].shape));
    covered = image.size();
    return best_classes(resized);
  }
  const cv::Rect padded(-columns->before, -rows->before,
                        columns->before + image.cols + columns->after,
                        rows->before + image.rows + rows->after);
  covered = {columns->covered, rows->covered};
  if (side == 0) return best_classes(cut_out(image, padded));
  const Tiles down = tiles_along(fields_[0], padded.height, padded.height - covered.height, side);
  const Tiles across = tiles_along(fields_[1], padded.width, padded.width - covered.width, side);
  if (down.count() * across.count() == 1) return best_classes(cut_out(image, padded));

  LOG_FIRST_N(INFO, 1) << "An image of " << size_text(image.size()) << " is labelled in "
                       << across.count() << 'x' << down.count()
                       << " overlapping tiles (see -tile).";
  const TileLocator locator(built_, input_, fields_, padded.size());
  cv::Mat labels;
  for (int y = 0; y < down.count(); ++y) {
    for (int x = 0; x < across.count(); ++x) {
      const cv::Rect area(across.start(x), down.start(y), across.length(), down.length());
      const cv::Mat tile =
          best_classes(cut_out(image, area + padded.tl()), locator.locate(area.tl()));
      labels.create(down.output_start(down.count() - 1) + tile.rows,
                    across.output_start(across.count() - 1) + tile.cols, tile.type());
      const cv::Range core_rows = down.core(y, tile.rows);
      const cv::Range core_columns = across.core(x, tile.cols);
      tile(core_rows - down.output_start(y), core_columns - across.output_start(x))
          .copyTo(labels(core_rows, core_columns));
    }
  }
  return labels;
}

}  // namespace caffe
