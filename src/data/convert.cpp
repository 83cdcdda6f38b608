#include "data/convert.hpp"

#include <algorithm>
#include <iomanip>
#include <numeric>
#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>
#include <span>

#include "data/augment.hpp"
#include "data/database_writer.hpp"
#include "data/in_order.hpp"
#include "data/record_image.hpp"
#include "data/sources.hpp"
#include "format/annotated_record.hpp"
#include "format/files.hpp"

namespace caffe {
namespace {

constexpr int kLabelIds = 1 << 16;

struct Converted {
  std::string image, label_map;
  Shape shape;
};

Shape shape_of(const cv::Mat& image) {
  return {channels_of(image), size_of(image).height, size_of(image).width};
}

std::string padded(Index number, int digits) {
  return concat(std::setfill('0'), std::setw(digits), number);
}

void require_same_shape(const Shape& shape, Shape& first, const Source& source, Index i) {
  if (first.rank() == 0) first = shape;
  if (shape != first) {
    fail(source.describe(i), " has shape ", shape, ", but the images before it have ", first);
  }
}

std::optional<ImageFormat> requested_format(const Conversion& how) {
  const std::string type = lower_case(how.encode_type);
  if (type.empty()) return std::nullopt;
  if (type == "png" || type == ".png") return ImageFormat::kPng;
  if (type == "jpg" || type == ".jpg" || type == "jpeg") return ImageFormat::kJpeg;
  fail("unknown encode_type ", quote(how.encode_type), did_you_mean(type, {"png", "jpg"}));
}

// Without one after its last scan, Caffe decodes a JPEG record wrongly.
void add_end_marker(std::string& jpeg) {
  if (jpeg.find("\xff\xd9", jpeg.rfind("\xff\xda")) == std::string::npos) jpeg += "\xff\xd9";
}

// Caffe cannot decode a record of 16 bits, so those are used only where they are needed.
cv::Mat narrowest(const cv::Mat& image) {
  if (image.depth() == CV_8U || cv::norm(image, cv::NORM_INF) > 255) return image;
  cv::Mat bytes;
  image.convertTo(bytes, CV_8U);
  return bytes;
}

// Stores the file's own bytes if they already hold this image, so that a JPEG is not re-encoded.
// With `states_shape`, the record tells its readers when to make colour of a grey file.
Record encoded_record(const cv::Mat& image, const std::string& path,
                      std::optional<ImageFormat> wanted, bool states_shape = false) {
  std::string bytes = read_file(path);
  const std::optional<ImageHeader> header = read_image_header(bytes);
  const ImageFormat format = wanted.value_or(header ? header->format : ImageFormat::kPng);
  const bool any_channels = states_shape && image.channels() == 3;
  const bool unchanged = header && header->format == format && header->size == image.size() &&
                         (any_channels || header->channels == image.channels()) &&
                         header->orientation == 1;
  if (unchanged && format == ImageFormat::kJpeg) add_end_marker(bytes);
  Record record = states_shape ? Record{image.channels(), image.rows, image.cols} : Record();
  record.encoded = true;
  record.bytes = unchanged ? std::move(bytes) : encode_image(image, format);
  return record;
}

int stored_channels(const std::string& path) {
  const std::string bytes = read_file(path);
  const std::optional<ImageHeader> header = read_image_header(bytes);
  if (header && header->channels > 0) return header->channels;
  return decode_image(bytes, Pixels::kAsStored).pixels.channels();
}

// Caffe encodes files as they are, with their 1, 3 or 4 channels. A mixture could not make a batch,
// so that becomes colour.
Pixels shared_channels(const ImageList& images) {
  int shared = 0;
  for (Index i = 0; i < images.size() && shared != 3; ++i) {
    try {
      const int channels = stored_channels(images.path(i));
      shared = shared == 0 || channels == shared ? channels : 3;
    } catch (const Error&) {  // the conversion will report it
    }
  }
  if (shared != 1 && shared != 4) return Pixels::kColour;
  LOG(INFO) << "All images have " << (shared == 1 ? "1 channel" : "4 channels")
            << ", and are stored so; -encode_type stores them in 3.";
  return shared == 1 ? Pixels::kGrey : Pixels::kColourAndAlpha;
}

cv::Mat relabelled(const cv::Mat& labels, const std::vector<std::uint16_t>& table) {
  cv::Mat_<std::uint16_t> wide(labels.size());
  labels.convertTo(wide, CV_16U);
  for (std::uint16_t& id : std::span(wide[0], wide.total())) id = table[id];
  return narrowest(wide);
}

cv::Size converted_size(cv::Size size, const Conversion& how) {
  if (how.min_side == 0 && how.max_side == 0)
    return how.width > 0 ? cv::Size(how.width, how.height) : size;
  double scale = max(1.0, static_cast<double>(how.min_side) / min(size.width, size.height));
  if (how.max_side > 0)
    scale = min(scale, static_cast<double>(how.max_side) / max(size.width, size.height));
  const auto scaled = [&](int side) { return cvRound(std::clamp(side * scale, 1.0, 1e9)); };
  return {scaled(size.width), scaled(size.height)};
}

std::string listed_key(Index position, const ImageList::Entry& entry) {
  return padded(position, 8) + "_" + entry.name;
}

// Calls `convert(sample, entry)` in parallel, and `store(position, entry, converted)` in order.
template <class Convert, class Store>
Index convert_all(const Source& source, const Conversion& how, int interpolation,
                  const Convert& convert, const Store& store) {
  std::vector<Index> order(source.size());
  std::iota(order.begin(), order.end(), 0);
  if (how.shuffle) order = Random(how.seed).permutation(source.size());

  Index stored = 0;
  Shape first;
  in_order(
      source.size(), how.threads, how.skip_unreadable ? OnError::kSkip : OnError::kStop,
      [&](Index i) {
        Sample sample = source.load(order[i]);
        resize(sample, converted_size(size_of(sample.image), how), interpolation);
        return convert(sample, order[i]);
      },
      [&](Index i, Converted converted) {
        if (how.check_size) require_same_shape(converted.shape, first, source, order[i]);
        store(i, order[i], std::move(converted));
        ++stored;
        if (how.progress) how.progress(i + 1, source.size());
      });
  return stored;
}

}  // namespace

Relabelling Relabelling::parse(const std::string& text) {
  // Dropping punctuation also accepts the Python dictionary of caffe-jacinto's scripts.
  std::string plain;
  bool in_comment = false;
  for (const char c : text) {
    in_comment = c == '#' || (in_comment && c != '\n' && c != '\r');
    plain += in_comment || std::string_view("{},:").find(c) != std::string_view::npos ? ' ' : c;
  }
  const auto id = [](const std::string& word) {
    const bool digits =
        word.size() <= 5 && word.find_first_not_of("0123456789") == std::string::npos;
    if (!digits || std::stoi(word) >= kLabelIds) {
      fail("the label map has ", quote(word), " where a number from 0 to 65535 belongs");
    }
    return std::stoi(word);
  };
  Relabelling result;
  std::istringstream words(plain);
  for (std::string from, to; words >> from;) {
    if (!(words >> to)) fail("the label map gives no new number for ", quote(from));
    if (from == "*") {
      result.others = id(to);
    } else if (!result.ids.emplace(id(from), id(to)).second) {
      fail("the label map has ", from, " twice");
    }
  }
  return result;
}

Index convert_images(const ImageList& images, const std::string& database, const Conversion& how) {
  const bool labels = how.pixels == Pixels::kLabels;
  std::optional<ImageFormat> format = requested_format(how);
  if (labels && (format || how.encoded)) format = ImageFormat::kPng;
  DatabaseWriter writer({database});
  if (!how.skip_unreadable) images.require_files();
  const bool as_they_are =
      how.encoded && !format && how.width == 0 && how.pixels == Pixels::kColour;
  const Index count = convert_all(
      *open_list(images, as_they_are ? shared_channels(images) : how.pixels), how,
      labels ? cv::INTER_NEAREST : cv::INTER_LINEAR,
      [&](const Sample& sample, Index entry) {
        Record record = how.encoded || format
                            ? encoded_record(narrowest(sample.image), images.path(entry), format)
                            : raw_record(sample.image);
        record.label = sample.label;
        return Converted{serialize_record(std::move(record)), {}, shape_of(sample.image)};
      },
      [&](Index position, Index entry, Converted converted) {
        writer.append(0, listed_key(position, images.entries[entry]), std::move(converted.image));
      });
  writer.publish();
  return count;
}

Index convert_image_labels(const Source& source, const ImageList& images,
                           const std::string& image_database, const std::string& label_database,
                           const Relabelling& relabelling, const Conversion& how) {
  const std::optional<ImageFormat> format = requested_format(how);
  DatabaseWriter writer({image_database, label_database});
  std::vector<std::uint16_t> table(kLabelIds);
  for (int id = 0; id < kLabelIds; ++id) table[id] = relabelling.others.value_or(id);
  for (const auto& [from, to] : relabelling.ids) table[from] = to;

  const Index count = convert_all(
      source, how, cv::INTER_LANCZOS4,
      [&](const Sample& sample, Index entry) {
        const cv::Mat map = relabelled(sample.label_map, table);
        const bool encoded = how.encoded || format;
        return Converted{
            serialize_record(encoded ? encoded_record(sample.image, images.path(entry), format)
                                     : raw_record(sample.image)),
            serialize_record(
                encoded ? Record{.encoded = true, .bytes = encode_image(map, ImageFormat::kPng)}
                        : raw_record(map)),
            shape_of(sample.image)};
      },
      [&](Index position, Index /*entry*/, Converted converted) {
        writer.append(0, padded(position, 10), std::move(converted.image));
        writer.append(1, padded(position, 10), std::move(converted.label_map));
      });
  writer.publish();
  return count;
}

Index convert_annotated(const Source& source, const ImageList& images, const std::string& database,
                        const Conversion& how) {
  const std::optional<ImageFormat> format = requested_format(how);
  DatabaseWriter writer({database});
  if (!how.skip_unreadable) images.require_files();
  const Index count = convert_all(
      source, how, cv::INTER_LINEAR,
      [&](const Sample& sample, Index entry) {
        Record record = how.encoded || format ? encoded_record(sample.image, images.path(entry),
                                                               format, /*states_shape=*/true)
                                              : raw_record(sample.image);
        record.label = sample.label;
        return Converted{serialize_annotated_record(std::move(record), sample.objects),
                         {},
                         shape_of(sample.image)};
      },
      [&](Index position, Index entry, Converted converted) {
        writer.append(0, listed_key(position, images.entries[entry]), std::move(converted.image));
      });
  writer.publish();
  return count;
}

Array compute_mean_image(const std::string& database, int threads, const Progress& progress) {
  const SourcePointer source = open_database(database, Pixels::kAsStored);
  Shape shape;
  cv::Mat sum;
  in_order(
      source->size(), threads, OnError::kStop, [&](Index i) { return source->load(i).image; },
      [&](Index i, const cv::Mat& image) {
        require_same_shape(shape_of(image), shape, *source, i);
        if (sum.empty()) sum = cv::Mat(image.dims, image.size.p, CV_64FC(image.channels()), 0.0);
        cv::accumulate(image, sum);
        if (progress) progress(i + 1, source->size());
      });
  sum.convertTo(sum, CV_32F, 1.0 / static_cast<double>(source->size()));
  return {{1, shape[0], shape[1], shape[2]}, nchw_floats(sum)};
}

}  // namespace caffe
