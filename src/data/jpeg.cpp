// Each of these needs the one before it.
// clang-format off
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <algorithm>
#include <array>
#include <cstdlib>

#include "data/codecs.hpp"
#include "data/image_file.hpp"
#include "data/tiff.hpp"

namespace caffe {
namespace {

constexpr int kWidestBlock = 32;
constexpr int kExifMarker = JPEG_APP0 + 1;

struct Status : Escape {
  bool ran_out = false;  // the bytes ended without an end marker, and libjpeg has supplied one
};

Status& status_of(j_common_ptr codec) { return *static_cast<Status*>(codec->client_data); }

[[noreturn]] void on_error(j_common_ptr codec) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  codec->err->format_message(codec, message.data());
  Status& status = status_of(codec);
  status.leave("damaged JPEG", status.ran_out ? "the file is cut short" : message.data());
}

// libjpeg fills missing pixels with grey, and merely warns.
void on_message(j_common_ptr codec, int level) {
  if (level >= 0) return;
  const int code = codec->err->msg_code;
  if (code == JWRN_JPEG_EOF) status_of(codec).ran_out = true;
  if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC)
    on_error(codec);
}

// A file that is cut between two scans gets no warning, nor does arithmetic coding, cut anywhere.
bool has_all_scans(const jpeg_decompress_struct& jpeg) {
  for (int c = 0; c < jpeg.num_components; ++c) {
    if (jpeg.comp_info[c].quant_table == nullptr)
      return false;  // set by the component's first scan
    if (jpeg.coef_bits != nullptr && std::ranges::count(jpeg.coef_bits[c], 0) != DCTSIZE2)
      return false;
  }
  return jpeg.arith_code == FALSE;
}

template <class State>
struct Codec {
  Codec() {
    state.err = jpeg_std_error(&errors);
    errors.error_exit = on_error;
    errors.emit_message = on_message;
    state.client_data = &status;
  }
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;
  ~Codec() { jpeg_destroy(reinterpret_cast<j_common_ptr>(&state)); }

  Status status;
  jpeg_error_mgr errors{};
  State state{};
};

// The segment is a small TIFF file, whose first directory may hold the orientation.
void read_orientation(std::string_view segment, int& orientation) {
  if (!segment.starts_with(std::string_view("Exif\0\0", 6))) return;
  constexpr std::size_t kOrientationTag = 0x112;
  const std::optional<TiffField> field = find_tiff_field(segment.substr(6), kOrientationTag);
  if (field && field->first_short >= 1 && field->first_short <= 8)
    orientation = static_cast<int>(field->first_short);
}

// Adobe stores the inks inverted, so each colour is just a product with black.
cv::Mat cmyk_to_bgr(const cv::Mat& inks) {
  cv::Mat_<cv::Vec3b> colours(inks.size());
  auto out = colours.begin();
  for (const cv::Vec4b& ink : cv::Mat_<cv::Vec4b>(inks)) {
    for (int c = 0; c < 3; ++c) (*out)[c] = static_cast<uchar>(ink[2 - c] * ink[3] / 255);
    ++out;
  }
  return colours;
}

ImageHeader start_reading(jpeg_decompress_struct* jpeg, std::string_view bytes) {
  jpeg_create_decompress(jpeg);
  jpeg_mem_src(jpeg, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  jpeg_save_markers(jpeg, kExifMarker, 0xffff);
  jpeg_read_header(jpeg, TRUE);
  check_image_size(jpeg->image_width, jpeg->image_height);
  ImageHeader header{ImageFormat::kJpeg,
                     {static_cast<int>(jpeg->image_width), static_cast<int>(jpeg->image_height)},
                     jpeg->num_components == 4 ? 0 : jpeg->num_components};
  for (const auto* marker = jpeg->marker_list; marker != nullptr; marker = marker->next) {
    read_orientation({reinterpret_cast<char*>(marker->data), marker->data_length},
                     header.orientation);
  }
  return header;
}

}  // namespace

ImageHeader read_jpeg_header(std::string_view bytes) {
  Codec<jpeg_decompress_struct> codec;
  ImageHeader header{};
  codec.status.guard([&] { header = start_reading(&codec.state, bytes); });
  return header;
}

cv::Mat decode_jpeg(std::string_view bytes, bool grey, const cv::Rect& part) {
  Codec<jpeg_decompress_struct> codec;
  cv::Mat pixels;
  // Decode with a margin, because colours at the edge of the decoded part
  // are interpolated differently.
  JDIMENSION left = std::max(part.x - kWidestBlock, 0);
  codec.status.guard([&, jpeg = &codec.state] {
    const cv::Size size = start_reading(jpeg, bytes).size;
    if (jpeg->num_components == 3) jpeg->out_color_space = grey ? JCS_GRAYSCALE : JCS_EXT_BGR;
    if (jpeg->num_components == 2 || jpeg->num_components > 4) fail("a JPEG of unknown colours");
    jpeg->do_block_smoothing = FALSE;  // or an unfinished progressive file would depend on the part
    jpeg_start_decompress(jpeg);
    JDIMENSION width = std::min(part.br().x + kWidestBlock, size.width) - left;
    jpeg_crop_scanline(jpeg, &left, &width);
    if (part.y > 0) jpeg_skip_scanlines(jpeg, part.y);
    pixels.create(part.height, static_cast<int>(width), CV_8UC(jpeg->output_components));
    for (int y = 0; y < pixels.rows; ++y) {
      JSAMPROW row = pixels.ptr(y);
      jpeg_read_scanlines(jpeg, &row, 1);
    }
    if (codec.status.ran_out && !has_all_scans(*jpeg)) fail("damaged JPEG: the file is cut short");
    if (part.br().y == size.height) jpeg_finish_decompress(jpeg);
  });
  pixels = pixels({part.x - static_cast<int>(left), 0, part.width, part.height});
  return pixels.channels() == 4 ? cmyk_to_bgr(pixels) : pixels;
}

std::string encode_jpeg(const cv::Mat& pixels, int quality) {
  Codec<jpeg_compress_struct> codec;
  unsigned char* buffer = nullptr;
  unsigned long size = 0;
  codec.status.guard([&, jpeg = &codec.state] {
    jpeg_create_compress(jpeg);
    jpeg_mem_dest(jpeg, &buffer, &size);
    jpeg->image_width = pixels.cols;
    jpeg->image_height = pixels.rows;
    jpeg->input_components = pixels.channels();
    jpeg->in_color_space = pixels.channels() == 3 ? JCS_EXT_BGR : JCS_GRAYSCALE;
    jpeg_set_defaults(jpeg);
    jpeg_set_quality(jpeg, quality, TRUE);
    jpeg_start_compress(jpeg, TRUE);
    for (int y = 0; y < pixels.rows; ++y) {
      auto* row = const_cast<JSAMPROW>(pixels.ptr(y));
      jpeg_write_scanlines(jpeg, &row, 1);
    }
    jpeg_finish_compress(jpeg);
  });
  const std::unique_ptr<unsigned char, void (*)(void*)> owner(buffer, std::free);
  return {reinterpret_cast<char*>(buffer), size};
}

}  // namespace caffe
