// Lists, image files and databases.
// clang-format off
#include <cstdio>
#include <jpeglib.h>
// clang-format on

#include "data/database_writer.hpp"
#include "data/image_file.hpp"
#include "data/list_file.hpp"
#include "support/image_files.hpp"

namespace caffe::testing {
namespace {

using DataFiles = InFolder;

ImageList labelled_list(const std::string& text) {
  write_file("list.txt", text);
  return ImageList::read_labelled("list.txt", "root");
}

TEST_F(DataFiles, UntidyListsReadAlike) {
  fs::create_directory("root");
  for (const char* text :
       {"a b.png 1\n\u00e9.png 22\n",
        "\xef\xbb\xbf"
        "a b.png 1\r\n\r\n\u00e9.png 22",
        "  a b.png\t1  \r\u00e9.png   22\r", "\"a b.png\",1\n\u00e9.png, 22\n"}) {
    const ImageList list = labelled_list(text);
    ASSERT_EQ(list.size(), 2) << text;
    EXPECT_EQ(list.path(0), "root/a b.png");
    EXPECT_EQ(list.path(1), "root/\u00e9.png");
    EXPECT_EQ(list.entries[1].label, 22);
  }
}

TEST_F(DataFiles, BadListsNameTheLine) {
  EXPECT_TRUE(mentions(error_of([] { labelled_list("a.png 1\n\nb.png\n"); }),
                       {"list.txt:3", "b.png", "missing"}));
  EXPECT_TRUE(mentions(error_of([] { labelled_list("a.png cat"); }), {"list.txt:1", "\"cat\""}));
  EXPECT_TRUE(mentions(error_of([] { labelled_list("a.png 1.5"); }), {"list.txt:1", "\"1.5\""}));
  EXPECT_TRUE(mentions(error_of([] { labelled_list(" \n"); }), {"list.txt", "empty"}));
  EXPECT_TRUE(mentions(error_of([] { labelled_list("a 1\nb 2").require_files(); }),
                       {"list.txt:1", "1 more"}));
}

TEST_F(DataFiles, ALabelMayHaveASign) {
  EXPECT_EQ(labelled_list("a.png +1").entries[0].label, 1);
  EXPECT_EQ(labelled_list("a.png -1").entries[0].label, -1);
  EXPECT_THAT(error_of([] { labelled_list("a.png +-1"); }), HasSubstr("not a whole number"));
}

TEST_F(DataFiles, PathsMayBeRelativeToTheList) {
  fs::create_directories("set/images");
  for (const char* file : {"set/images/a.png", "set/b c.h5", "set/d.h5"}) write_file(file, "");
  write_file("set/labelled", "absent.png 0\ra.png 1\r");
  write_file("set/pairs", "images/a.png images/a.png");
  write_file("set/words", "b c.h5\nd.h5 d.h5");
  EXPECT_EQ(ImageList::read_labelled("set/labelled", "images").path(1), "set/images/a.png");
  EXPECT_EQ(ImageList::read_pairs("set/pairs", "").second.path(0), "set/images/a.png");
  const ImageList words = ImageList::read_words("set/words");
  ASSERT_EQ(words.size(), 3);
  EXPECT_EQ(words.path(0), "set/b c.h5");
  EXPECT_EQ(words.path(2), "set/d.h5");

  fs::copy("set/images", "images");
  EXPECT_EQ(ImageList::read_labelled("set/labelled", "images").path(1), "images/a.png");
}

cv::Mat row_of(std::initializer_list<uchar> bytes) {
  cv::Mat row(1, static_cast<int>(bytes.size()), CV_8U);
  std::ranges::copy(bytes, row.data);
  return row;
}

TEST(ImageFile, OptimizedLabelMapsGiveTheirGreys) {
  const auto labels = [](const std::string& file) {
    return decode_image(file, Pixels::kLabels).pixels;
  };
  const std::string greys = png_chunk("PLTE", "\xff\xff\xff\7\7\7\1\1\1");
  for (const std::string& file :
       {custom_png(row_of({1, 0, 2}), 3, 8, kPalettePng, greys),
        custom_png(row_of({0x10, 0x20}), 3, 4, kPalettePng, greys + png_chunk("tRNS", "\1")),
        custom_png(row_of({0b01001000}), 3, 2, kPalettePng, greys)}) {
    EXPECT_TRUE(same_pixels(labels(file), row_of({7, 255, 1})));
  }
  EXPECT_TRUE(same_pixels(labels(custom_png(row_of({0x40}), 2, 1, kGreyPng)), row_of({0, 255})));
  EXPECT_TRUE(same_pixels(labels(custom_png(row_of({0x1f}), 2, 4, kGreyPng)), row_of({17, 255})));
}

TEST(ImageFile, AsStoredKeepsAlphaDepthAndOrientation) {
  const auto stored = [](const std::string& file) {
    return decode_image(file, Pixels::kAsStored).pixels;
  };
  for (const cv::Mat& image :
       {random_image(5, 3, CV_8UC4, 1), random_image(5, 3, CV_16UC3, 1, 60000)})
    EXPECT_TRUE(same_pixels(stored(encode_image(image, ImageFormat::kPng)), image));
  EXPECT_TRUE(same_pixels(stored(custom_png(row_of({9, 40}), 1, 8, kGreyAlphaPng)),
                          row_of({9, 9, 9, 40}).reshape(4)));
  EXPECT_TRUE(same_pixels(stored(custom_png(row_of({0}), 1, 8, kPalettePng,
                                            png_chunk("PLTE", "\1\2\3") + png_chunk("tRNS", "\4"))),
                          row_of({3, 2, 1, 4}).reshape(4)));
  // Release 0.1 stored a file with a colour key unchanged, among others of 3 channels.
  EXPECT_TRUE(same_pixels(stored(custom_png(row_of({1, 2, 3}), 1, 8, kColourPng,
                                            png_chunk("tRNS", std::string(6, '\0')))),
                          row_of({3, 2, 1}).reshape(3)));

  const std::string jpeg = encode_image(random_image(16, 8, CV_8UC3, 1), ImageFormat::kJpeg);
  const std::string turned = with_orientation(jpeg, 6);
  EXPECT_TRUE(same_pixels(stored(turned), stored(jpeg)));
  EXPECT_TRUE(same_pixels(open_image(turned, Pixels::kAsStored).image.read(), stored(jpeg)));
}

// With several scans, and so with places between them where a cut loses whole details.
std::string progressive_jpeg(const cv::Mat& grey) {
  jpeg_compress_struct jpeg{};
  jpeg_error_mgr errors{};
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  std::string bytes(1 << 16, '\0');
  auto* buffer = reinterpret_cast<uchar*>(bytes.data());
  unsigned long size = bytes.size();
  jpeg_mem_dest(&jpeg, &buffer, &size);
  jpeg.image_width = grey.cols;
  jpeg.image_height = grey.rows;
  jpeg.input_components = 1;
  jpeg.in_color_space = JCS_GRAYSCALE;
  jpeg_set_defaults(&jpeg);
  jpeg_simple_progression(&jpeg);
  jpeg_start_compress(&jpeg, TRUE);
  for (int y = 0; y < grey.rows; ++y) {
    auto* row = const_cast<JSAMPROW>(grey.ptr(y));
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  return bytes.substr(0, size);
}

TEST(ImageFile, AJpegMayLackItsEndMarkerAndNothingElse) {
  for (const std::string& file :
       {encode_image(random_image(24, 16, CV_8UC3, 1), ImageFormat::kJpeg),
        progressive_jpeg(random_image(24, 16, CV_8UC1, 1))}) {
    const auto first = [&](std::size_t size) {
      return open_image(std::string_view(file).substr(0, size), Pixels::kColour).image.read();
    };
    for (std::size_t size = 2; size < file.size(); ++size) {
      if (size >= file.size() - 2) {
        EXPECT_TRUE(same_pixels(first(size), first(file.size())));
      } else {
        EXPECT_THAT(error_of([&] { first(size); }), HasSubstr("cut short")) << size;
      }
    }
  }
}

TEST(ImageFile, LabelMapsKeepTheirValues) {
  const auto round_trip = [](const cv::Mat& image) {
    return decode_image(encode_image(image, ImageFormat::kPng), Pixels::kLabels).pixels;
  };
  const cv::Mat wide = random_image(7, 5, CV_16UC1, 1, 60000);
  EXPECT_TRUE(same_pixels(round_trip(wide), wide));

  const cv::Mat grey = random_image(7, 5, CV_8UC1, 2);
  cv::Mat tripled;
  cv::merge(std::vector{grey, grey, grey}, tripled);
  EXPECT_TRUE(same_pixels(round_trip(tripled), grey));
  EXPECT_TRUE(mentions(error_of([&] { round_trip(random_image(7, 5, CV_8UC3, 3)); }),
                       {"3 channels", "indices"}));
}

TEST_F(DataFiles, APaletteGivesIndicesAsLabelsAndColoursAsAnImage) {
  succeed(R"(python3 -c '
import struct, zlib
def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
open("p.png", "wb").write(b"\x89PNG\r\n\x1a\n"
    + chunk(b"IHDR", struct.pack(">IIBBBBB", 3, 1, 2, 3, 0, 0, 0))
    + chunk(b"PLTE", bytes([0, 0, 0, 128, 0, 0, 0, 128, 0])) + chunk(b"tRNS", b"\0")
    + chunk(b"IDAT", zlib.compress(bytes([0, 0b01100000]))) + chunk(b"IEND", b""))')");
  EXPECT_TRUE(same_pixels(load_labels("p.png"), cv::Mat_<uchar>({1, 3}, {1, 2, 0})));
  EXPECT_EQ(decode_image(read_file("p.png"), Pixels::kColour).pixels.at<cv::Vec3b>(0),
            cv::Vec3b(0, 0, 128));
}

TEST(ImageFile, CutFilesAreRefused) {
  for (const ImageFormat format : {ImageFormat::kPng, ImageFormat::kJpeg}) {
    const std::string bytes = encode_image(random_image(64, 64, CV_8UC3, 1), format);
    for (const std::size_t size : {std::size_t{20}, bytes.size() / 2, bytes.size() - 20}) {
      EXPECT_THAT(error_of([&] { decode_image(bytes.substr(0, size), Pixels::kColour); }),
                  HasSubstr("cut short"));
    }
  }
}

TEST(ImageFile, ExifRotationIsApplied) {
  const std::string plain = encode_image(random_image(16, 8, CV_8UC3, 1), ImageFormat::kJpeg);
  const cv::Mat stored = decode_image(plain, Pixels::kColour).pixels;
  for (const auto& [orientation, turn] :
       std::map<char, cv::RotateFlags>{{3, cv::ROTATE_180},
                                       {6, cv::ROTATE_90_CLOCKWISE},
                                       {8, cv::ROTATE_90_COUNTERCLOCKWISE}}) {
    const Decoded decoded = decode_image(with_orientation(plain, orientation), Pixels::kColour);
    cv::Mat upright;
    cv::rotate(stored, upright, turn);
    EXPECT_TRUE(decoded.rotated && same_pixels(decoded.pixels, upright)) << int{orientation};
  }
}

void write_database(const std::string& path, int records, std::size_t bytes) {
  DatabaseWriter writer({path});
  for (int i = 0; i < records; ++i)
    writer.append(0, concat(1000 + i), std::string(bytes, static_cast<char>(i)));
  writer.publish();
}

TEST_F(DataFiles, ADatabaseGrowsAndIsReadWithoutLeavingFiles) {
  write_database("db/", 100, 1 << 20);
  const Database first("db");
  const Database second("db");
  ASSERT_EQ(first.size(), 100);
  EXPECT_EQ(first.key(99), "1099");
  EXPECT_TRUE(second.value(99) == std::string(1 << 20, 99));
  EXPECT_EQ(std::distance(fs::recursive_directory_iterator("."), {}), 2);
}

TEST_F(DataFiles, BadDatabasesSayWhy) {
  write_database("empty", 0, 0);
  write_database("cut", 20, 10000);
  fs::resize_file("cut/data.mdb", 50000);
  EXPECT_THAT(error_of([] { return Database("absent"); }), HasSubstr("absent is missing"));
  EXPECT_THAT(error_of([] { return Database("empty"); }), HasSubstr("empty is empty"));
  EXPECT_THAT(error_of([] { return Database("cut"); }), HasSubstr("cut is cut short"));
  EXPECT_THAT(error_of([] { return DatabaseWriter({"cut"}); }), HasSubstr("already exists"));
}

}  // namespace
}  // namespace caffe::testing
