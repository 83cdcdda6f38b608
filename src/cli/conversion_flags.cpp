#include "cli/conversion_flags.hpp"

#include "cli/flags.hpp"

DEFINE_string(label_map_file, "", "the classes' names and labels, as from create_label_map");
DEFINE_string(backend, "lmdb", "the database format; only lmdb is supported");
DEFINE_int32(resize_width, 0, "resize images to this width");
DEFINE_int32(resize_height, 0, "resize images to this height");
DEFINE_bool(shuffle, false, "store in random order; lists of equal length get the same order");
DEFINE_uint64(seed, 1, "the random seed");
DEFINE_bool(gray, false, "store images as greyscale");
DEFINE_bool(encoded, false, "store encoded image files instead of raw pixels");
DEFINE_string(encode_type, "", "png or jpg; implies -encoded");
DEFINE_bool(check_size, false, "fail unless all images have the same size");
DEFINE_bool(skip_unreadable, false, "skip missing and damaged images, and count them");

namespace caffe::cli {

Arguments with_conversion_flags(Arguments own) {
  own.insert(own.end(), {"resize_width", "resize_height", "shuffle", "seed", "encoded",
                         "encode_type", "check_size", "skip_unreadable", "backend"});
  return own;
}

void check_backend() {
  if (lower_case(FLAGS_backend) != "lmdb")
    fail("-backend ", quote(FLAGS_backend), " is not supported; use lmdb");
}

Conversion conversion() {
  check_backend();
  if (FLAGS_resize_width < 0 || FLAGS_resize_height < 0 ||
      (FLAGS_resize_width == 0) != (FLAGS_resize_height == 0)) {
    fail("give both -resize_width and -resize_height, above 0, or neither");
  }
  if (!FLAGS_shuffle) warn_if_set({"seed"}, "without -shuffle");
  return {.width = FLAGS_resize_width,
          .height = FLAGS_resize_height,
          .shuffle = FLAGS_shuffle,
          .seed = FLAGS_seed,
          .encoded = FLAGS_encoded,
          .encode_type = FLAGS_encode_type,
          .check_size = FLAGS_check_size,
          .skip_unreadable = FLAGS_skip_unreadable,
          .threads = threads()};
}

}  // namespace caffe::cli
