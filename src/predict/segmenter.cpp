#include "predict/segmenter.hpp"

#include <glog/logging.h>

#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

#include "data/image_file.hpp"
#include "graph/framing.hpp"
#include "ops/metrics.hpp"
#include "transform/image_input.hpp"

namespace caffe {
namespace {

// What one pass may take, for its activations and the copies of its input and labels.
constexpr double kCpuPassBytes = 250e6;
constexpr double kGpuPassBytes = 2e9;
// Far pixels matter little, so tiles need not share all of a wide receptive field.
constexpr int kUsualOverlap = 384;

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
}

std::optional<Frame> Segmenter::frame(int axis, int length) {
  const auto [entry, fresh] = frames_.try_emplace({axis, length});
  if (fresh) entry->second = choose_frame(built_, input_, output_, axis, length);
  return entry->second;
}

std::array<Tiles, 2> Segmenter::choose_tiles(cv::Size padded, cv::Size covered) {
  const bool is_first = fields_.empty();
  if (is_first) fields_ = {{built_, input_, output_, 2}, {built_, input_, output_, 3}};
  const double most_pixels = (device_.gpu() ? kGpuPassBytes : kCpuPassBytes) / bytes_per_pixel_;
  const bool is_large = padded.area() > most_pixels;
  const std::string& global_layer = fields_[0].global_layer;
  int side = options_.side.value_or(
      is_large && global_layer.empty() ? cvFloor(std::sqrt(most_pixels)) : 0);
  if (!global_layer.empty() && (side > 0 || (is_large && !options_.side))) {
    LOG_FIRST_N(INFO, 1) << "Layer " << quote(global_layer)
                         << " looks at the whole image, so tiles "
                         << (side > 0 ? "change its labels."
                                      : "would change its labels; -tile asks for them anyway.");
  }
  if (side == 0) side = INT_MAX;
  const auto along = [&](const ReceptiveField& field, int length, int lost) {
    const int reach = global_layer.empty() ? field.reach : kUsualOverlap;
    const int overlap = options_.overlap.value_or(min(2 * reach, lost + kUsualOverlap));
    // With less than this, tiles would leave gaps, or do many times the work of one pass.
    const int shortest = options_.side ? 0 : 2 * overlap;
    return Tiles(field, length, max(side, shortest),
                 max(options_.overlap ? overlap : min(overlap, max(side, shortest) / 2),
                     lost + field.period));
  };
  return {along(fields_[0], padded.height, padded.height - covered.height),
          along(fields_[1], padded.width, padded.width - covered.width)};
}

cv::Mat Segmenter::best_classes(const cv::Mat& image) const {
  const Tensor scores = forward_(image);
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
  const std::optional<Frame> rows = frame(2, image.rows);
  const std::optional<Frame> columns = frame(3, image.cols);
  if (!rows || !columns) {
    cv::Mat resized;
    cv::resize(image, resized, spatial_size(built_.values[input_].shape));
    covered = image.size();
    return best_classes(resized);
  }
  cv::Mat padded = image;
  if (rows->before + rows->after + columns->before + columns->after > 0) {
    cv::copyMakeBorder(image, padded, rows->before, rows->after, columns->before, columns->after,
                       cv::BORDER_REFLECT_101);
  }
  covered = {columns->covered, rows->covered};
  const auto [down, across] = choose_tiles(padded.size(), covered);
  if (down.count() * across.count() == 1) return best_classes(padded);

  LOG_FIRST_N(INFO, 1) << "An image of " << size_text(image.size()) << " is labelled in "
                       << across.count() << 'x' << down.count()
                       << " overlapping tiles (see -tile).";
  cv::Mat labels;
  for (int y = 0; y < down.count(); ++y) {
    for (int x = 0; x < across.count(); ++x) {
      const cv::Mat tile =
          best_classes(padded({across.start(x), down.start(y), across.length(), down.length()}));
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
