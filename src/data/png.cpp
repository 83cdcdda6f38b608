#include <png.h>

#include <cstring>
#include <opencv2/core.hpp>

#include "data/codecs.hpp"
#include "data/image_file.hpp"

namespace caffe {
namespace {

[[noreturn]] void on_error(png_structp png, const char* message) {
  static_cast<Escape*>(png_get_error_ptr(png))->leave("damaged PNG", message);
}

void on_warning(png_structp /*png*/, const char* /*about ancillary chunks*/) {}

void take_bytes(png_structp png, png_bytep to, std::size_t count) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (count > rest.size()) png_error(png, "the file is cut short");
  std::memcpy(to, rest.data(), count);
  rest.remove_prefix(count);
}

void give_bytes(png_structp png, png_bytep from, std::size_t count) {
  static_cast<std::string*>(png_get_io_ptr(png))->append(reinterpret_cast<char*>(from), count);
}

struct Reader {
  Reader() = default;
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() { png_destroy_read_struct(&png, &info, nullptr); }

  Escape escape;
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &escape, on_error, on_warning);
  png_infop info = png_create_info_struct(png);
};

struct Writer {
  Writer() = default;
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer() { png_destroy_write_struct(&png, &info); }

  Escape escape;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, &escape, on_error, on_warning);
  png_infop info = png_create_info_struct(png);
};

bool has_transparency(const Reader& reader) {
  return png_get_valid(reader.png, reader.info, PNG_INFO_tRNS) != 0;
}

ImageHeader start_reading(const Reader& reader, std::string_view& bytes) {
  png_set_read_fn(reader.png, &bytes, take_bytes);
  png_read_info(reader.png, reader.info);
  const auto width = static_cast<int>(png_get_image_width(reader.png, reader.info));
  const auto height = static_cast<int>(png_get_image_height(reader.png, reader.info));
  check_image_size(width, height);
  const int type = png_get_color_type(reader.png, reader.info);
  const bool plain = png_get_bit_depth(reader.png, reader.info) == 8 &&
                     type != PNG_COLOR_TYPE_PALETTE && type != PNG_COLOR_TYPE_GRAY_ALPHA &&
                     !has_transparency(reader);
  return {
      ImageFormat::kPng, {width, height}, plain ? png_get_channels(reader.png, reader.info) : 0};
}

// The grey of each index, or nothing if the palette has a colour.
cv::Mat palette_greys(const Reader& reader) {
  png_colorp palette = nullptr;
  int count = 0;
  png_get_PLTE(reader.png, reader.info, &palette, &count);
  cv::Mat_<uchar> greys(1, 256, uchar{0});
  for (int i = 0; i < count; ++i) {
    if (palette[i].red != palette[i].green || palette[i].red != palette[i].blue) return {};
    greys(i) = palette[i].red;
  }
  return greys;
}

// Tells libpng what to make of the file's pixels, and returns a caveat, if there is one.
std::string_view request(const Reader& reader, Pixels wanted) {
  png_structp png = reader.png;
  const int type = png_get_color_type(png, reader.info);
  const int bits = png_get_bit_depth(png, reader.info);
  const bool palette = type == PNG_COLOR_TYPE_PALETTE;
  if (palette && wanted == Pixels::kLabels) {
    png_set_packing(png);
    return {};
  }
  png_set_expand(png);
  // A colour key is not a channel, so it gives no alpha.
  const bool alpha = (type & PNG_COLOR_MASK_ALPHA) != 0 || (palette && has_transparency(reader));
  (alpha && keeps_alpha(wanted) ? png_set_gray_to_rgb : png_set_strip_alpha)(png);
  (is_8_bit(wanted) ? png_set_strip_16 : png_set_swap)(png);
  png_set_bgr(png);
  if (bits == 16 && is_8_bit(wanted)) return kCutTo8Bits;
  if (bits < 8 && wanted == Pixels::kLabels)
    return "has fewer than 8 bits a pixel; its labels are its greys, with white as 255";
  return {};
}

}  // namespace

ImageHeader read_png_header(std::string_view bytes) {
  Reader reader;
  ImageHeader header{};
  reader.escape.guard([&] { header = start_reading(reader, bytes); });
  return header;
}

Decoded decode_png(std::string_view bytes, Pixels wanted) {
  Reader reader;
  cv::Mat pixels;
  std::string_view caveat;
  bool indices = false;
  reader.escape.guard([&, png = reader.png, info = reader.info] {
    const cv::Size size = start_reading(reader, bytes).size;
    caveat = request(reader, wanted);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    indices = png_get_color_type(png, info) == PNG_COLOR_TYPE_PALETTE;
    const int depth = png_get_bit_depth(png, info) == 16 ? CV_16U : CV_8U;
    pixels.create(size, CV_MAKETYPE(depth, png_get_channels(png, info)));
    for (int pass = 0; pass < passes; ++pass) {
      for (int row = 0; row < size.height; ++row) png_read_row(png, pixels.ptr(row), nullptr);
    }
    png_read_end(png, nullptr);
  });
  // Optimizers turn a grey image into a palette of greys, in an order of their own.
  if (const cv::Mat greys = indices ? palette_greys(reader) : cv::Mat(); !greys.empty())
    cv::LUT(pixels, greys, pixels);
  return {.pixels = pixels, .caveat = caveat};
}

std::string encode_png(const cv::Mat& pixels, std::span<const cv::Vec3b> palette) {
  std::vector<png_color> colours;
  for (const cv::Vec3b& colour : palette) colours.push_back({colour[2], colour[1], colour[0]});
  Writer writer;
  std::string bytes;
  bytes.reserve(pixels.total() * pixels.elemSize());  // growing would hold two copies at once
  writer.escape.guard([&, png = writer.png, info = writer.info] {
    png_set_write_fn(png, &bytes, give_bytes, [](png_structp /*png*/) {});
    png_set_compression_level(png, 2);  // most of the saving, in a fraction of the time
    const int type = (pixels.channels() >= 3 ? PNG_COLOR_MASK_COLOR : 0) |
                     (pixels.channels() == 4 ? PNG_COLOR_MASK_ALPHA : 0) |
                     (colours.empty() ? 0 : PNG_COLOR_TYPE_PALETTE);
    png_set_IHDR(png, info, pixels.cols, pixels.rows, pixels.depth() == CV_16U ? 16 : 8, type,
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    if (!colours.empty()) png_set_PLTE(png, info, colours.data(), static_cast<int>(colours.size()));
    png_write_info(png, info);
    png_set_bgr(png);
    png_set_swap(png);
    for (int row = 0; row < pixels.rows; ++row) png_write_row(png, pixels.ptr(row));
    png_write_end(png, nullptr);
  });
  return bytes;
}

}  // namespace caffe
