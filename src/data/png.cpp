#include <png.h>

#include <cstring>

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

ImageHeader start_reading(const Reader& reader, std::string_view& bytes) {
  png_set_read_fn(reader.png, &bytes, take_bytes);
  png_read_info(reader.png, reader.info);
  const auto width = static_cast<int>(png_get_image_width(reader.png, reader.info));
  const auto height = static_cast<int>(png_get_image_height(reader.png, reader.info));
  check_image_size(width, height);
  const int type = png_get_color_type(reader.png, reader.info);
  const bool plain = png_get_bit_depth(reader.png, reader.info) == 8 &&
                     (type == PNG_COLOR_TYPE_GRAY || type == PNG_COLOR_TYPE_RGB);
  return {
      ImageFormat::kPng, {width, height}, plain ? png_get_channels(reader.png, reader.info) : 0};
}

}  // namespace

ImageHeader read_png_header(std::string_view bytes) {
  Reader reader;
  ImageHeader header{};
  reader.escape.guard([&] { header = start_reading(reader, bytes); });
  return header;
}

cv::Mat decode_png(std::string_view bytes, bool exact) {
  Reader reader;
  cv::Mat pixels;
  reader.escape.guard([&, png = reader.png, info = reader.info] {
    const cv::Size size = start_reading(reader, bytes).size;
    if (exact) {
      png_set_packing(png);
      png_set_swap(png);
    } else {
      png_set_expand(png);
      png_set_strip_16(png);
    }
    png_set_strip_alpha(png);
    png_set_bgr(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    const int depth = png_get_bit_depth(png, info) == 16 ? CV_16U : CV_8U;
    pixels.create(size, CV_MAKETYPE(depth, png_get_channels(png, info)));
    for (int pass = 0; pass < passes; ++pass) {
      for (int row = 0; row < size.height; ++row) png_read_row(png, pixels.ptr(row), nullptr);
    }
    png_read_end(png, nullptr);
  });
  return pixels;
}

std::string encode_png(const cv::Mat& pixels) {
  Writer writer;
  std::string bytes;
  writer.escape.guard([&, png = writer.png, info = writer.info] {
    png_set_write_fn(png, &bytes, give_bytes, [](png_structp /*png*/) {});
    png_set_compression_level(png, 2);  // most of the saving, in a fraction of the time
    png_set_IHDR(png, info, pixels.cols, pixels.rows, pixels.depth() == CV_16U ? 16 : 8,
                 pixels.channels() == 3 ? PNG_COLOR_TYPE_RGB : PNG_COLOR_TYPE_GRAY,
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_write_info(png, info);
    png_set_bgr(png);
    png_set_swap(png);
    for (int row = 0; row < pixels.rows; ++row) png_write_row(png, pixels.ptr(row));
    png_write_end(png, nullptr);
  });
  return bytes;
}

}  // namespace caffe
