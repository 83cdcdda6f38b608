// BMP, TIFF, WebP, PNM and the rest, through OpenCV.
#include <algorithm>
#include <climits>
#include <opencv2/core.hpp>

#include "core/plugin.hpp"
#include "data/codecs.hpp"
#include "data/imgcodecs_plugin.hpp"
#include "data/tiff.hpp"

namespace caffe {
namespace {

// Where a file keeps its palette.
struct Palette {
  std::size_t at(std::size_t entry, std::size_t colour) const {
    return start + entry * entry_step + colour * colour_step;
  }

  std::size_t start = 0, entries = 0, entry_step = 0, colour_step = 0, colour_bytes = 0;
};

Palette find_palette(std::string_view file) {
  if (file.starts_with("BM")) {
    const NumberReader number{file, false};
    const std::size_t header = number(14, 4);
    const bool os2 = header == 12;
    const std::size_t bits = number(os2 ? 24 : 28, 2);
    if (bits > 8) return {};
    const std::size_t used = os2 ? 0 : number(46, 4);
    return {14 + header, used > 0 ? used : 1U << bits, os2 ? 3U : 4U, 1, 1};
  }
  if (file.starts_with("II*") || file.starts_with(std::string_view("MM\0*", 4))) {
    constexpr std::size_t kColourMapTag = 320;
    if (const std::optional<TiffField> map = find_tiff_field(file, kColourMapTag))
      return {map->offset, map->count / 3, 2, map->count / 3 * 2, 2};
  }
  return {};
}

// Replaces a palette of colours with the greys 0, 1, 2 and so on.
void reveal_indices(std::string& file) {
  const Palette palette = find_palette(file);
  const std::size_t bytes = palette.colour_bytes;
  if (palette.entries == 0 || palette.at(palette.entries - 1, 2) + bytes > file.size()) return;
  const NumberReader number{file, false};
  bool grey = true;
  for (std::size_t i = 0; i < palette.entries; ++i) {
    for (const std::size_t colour : {1, 2})
      grey &= number(palette.at(i, colour), bytes) == number(palette.at(i, 0), bytes);
  }
  if (grey) return;
  for (std::size_t i = 0; i < palette.entries; ++i) {
    for (const std::size_t colour : {0, 1, 2})
      std::fill_n(&file[palette.at(i, colour)], bytes, static_cast<char>(i));
  }
}

// OpenCV stretches the values of a PNM file in text form, so that its stated maximum becomes 255.
void state_maximum_of_255(std::string& file) {
  if (!file.starts_with("P2") && !file.starts_with("P3")) return;
  constexpr const char* kDigits = "0123456789";
  std::size_t begin = 2;
  std::size_t end = 2;
  for (int numbers = 0; numbers < 3;) {  // width, height and maximum
    begin = file.find_first_of("#0123456789", end);
    if (begin == std::string::npos) return;
    const bool comment = file[begin] == '#';
    end = comment ? file.find_first_of("\r\n", begin) : file.find_first_not_of(kDigits, begin);
    if (!comment) ++numbers;
  }
  if (end - begin <= 3 && std::stoi(file.substr(begin, 3)) < 255)
    file.replace(begin, end - begin, "255");
}

auto* load_codecs() {
  try {
    return reinterpret_cast<decltype(&caffe_imdecode)>(
        load_from_plugin("libcaffe_imgcodecs.so", "caffe_imdecode"));
  } catch (const Error& error) {
    fail(
        "not a PNG or JPEG image, and other formats need a build with OpenCV's imgcodecs "
        "(libopencv-imgcodecs-dev): ",
        error.what());
  }
}

cv::Mat imdecode(std::string_view bytes, Pixels wanted, bool any_depth) {
  static const auto decode = load_codecs();
  cv::Mat pixels;
  try {
    if (bytes.size() <= INT_MAX) decode(bytes, wanted, any_depth, pixels);
  } catch (const cv::Exception& error) {
    fail("the image is damaged or too large (", error.err, ")");
  }
  if (pixels.empty()) {
    fail(any_depth
             ? "not an image in a known format, or damaged or cut short"
             : "the image holds floats or 32-bit integers; save it with 8 or 16 bits a channel");
  }
  check_image_size(pixels.cols, pixels.rows);
  return pixels;
}

cv::Mat decode_labels(std::string file) {
  reveal_indices(file);
  state_maximum_of_255(file);
  cv::Mat stored = imdecode(file, Pixels::kLabels, true);
  if (stored.depth() == CV_8U || stored.depth() == CV_16U) return stored;
  cv::Mat labels;
  cv::Mat again;
  stored.convertTo(labels, CV_16U);
  labels.convertTo(again, stored.depth());
  if (!cv::checkRange(stored) || cv::norm(stored, again, cv::NORM_INF) > 0)
    fail("a label map must hold whole numbers from 0 to 65535");
  return labels;
}

}  // namespace

Decoded decode_with_opencv(std::string_view bytes, Pixels wanted) {
  if (wanted == Pixels::kLabels) return {decode_labels(std::string(bytes))};
  cv::Mat pixels = imdecode(bytes, wanted, true);
  if (pixels.depth() == CV_8U) return {pixels};
  if (!is_8_bit(wanted)) {
    if (pixels.depth() != CV_16U) pixels.convertTo(pixels, CV_32F);
    return {pixels};
  }
  const std::string_view caveat =
      pixels.depth() == CV_16U ? kCutTo8Bits : "holds floats, and is cut to 8 bits, as in Caffe";
  // Each codec has its own way to round, and Caffe's results are the codec's.
  pixels = imdecode(bytes, wanted, false);
  if (pixels.depth() != CV_8U) pixels.convertTo(pixels, CV_8U, 1.0 / 257);  // with alpha
  return {.pixels = pixels, .caveat = caveat};
}

}  // namespace caffe
