// Formats and channels of image files, through the real programs.
#include "cli/project.hpp"
#include "data/database.hpp"
#include "data/record_image.hpp"
#include "support/image_files.hpp"

namespace caffe::testing {
namespace {

class ImageFormats : public Project {
 protected:
  /// The first record that convert_imageset makes of the files.
  static cv::Mat converted(const std::string& flags, const std::vector<std::string>& files) {
    std::string list;
    for (std::size_t i = 0; i < files.size(); ++i) {
      write_file(concat("file", i), files[i]);
      list += concat("file", i, " 0\n");
    }
    write_file("list", list);
    succeed(concat("rm -rf db; convert_imageset ", flags, " . list db"));
    return record_image(parse_record(Database("db").value(0)), Pixels::kAsStored);
  }

  static std::string little_endian(std::size_t n, int bytes = 4) {
    const std::string text = big_endian(n, bytes);
    return {text.rbegin(), text.rend()};
  }

  // These have one row, of the indices 1, 0, 2 and 1.
  using Colours = std::vector<std::array<char, 3>>;
  static std::string palette_bmp(const Colours& colours) {
    std::string file = "BM" + little_endian(70) + little_endian(0);
    for (const int field : {66, 40, 4, 1, 0x80001, 0, 4, 0, 0, 3, 0}) file += little_endian(field);
    for (const auto& [red, green, blue] : colours) file += {blue, green, red, 0};
    return file + big_endian(0x01000201);
  }
  static std::string palette_tiff(const Colours& colours) {
    std::string file = "MM" + big_endian(42, 2) + big_endian(12 + 1536) + big_endian(0x01000201);
    for (std::size_t i = 0; i < 768; ++i)
      file += std::string(2, i % 256 < 3 ? colours[i % 256][i / 256] : '\0');
    file += big_endian(7, 2);
    for (const auto& [tag, value] :
         {std::pair(256, 4), {257, 1}, {258, 8}, {262, 3}, {273, 8}, {279, 4}})
      file += big_endian(tag, 2) + big_endian(4, 2) + big_endian(1) + big_endian(value);
    return file + big_endian(320, 2) + big_endian(3, 2) + big_endian(768) + big_endian(12) +
           big_endian(0);
  }
};

TEST_F(ImageFormats, OpenCvsFormatsAreImagesAndLabelMaps) {
  if (!fs::exists(tool_path("../lib/libcaffe_imgcodecs.so")))
    GTEST_SKIP() << "skipped: no imgcodecs";
  const auto labels = [](const std::string& file) {
    return nchw_floats(converted("-label_maps", {file}));
  };
  const Colours colours = {{0, 0, 0}, {100, 0, 0}, {0, 50, 0}};
  for (const auto file : {palette_bmp, palette_tiff}) {
    EXPECT_THAT(labels(file(colours)), ElementsAre(1, 0, 2, 1));
    EXPECT_THAT(labels(file({{9, 9, 9}, {4, 4, 4}, {7, 7, 7}})), ElementsAre(4, 9, 7, 4));
    EXPECT_THAT(nchw_floats(converted("-gray", {file(colours)})), ElementsAre(1, 0, 2, 1));
    EXPECT_EQ(converted("", {file(colours)}).at<cv::Vec3b>(0), cv::Vec3b(0, 0, 100));
  }
  EXPECT_THAT(labels("P2\n# 7 classes\n2 1\n6\n1 6\n"), ElementsAre(1, 6));
  EXPECT_THAT(labels("P5 1 1 65535\n\1\2"), ElementsAre(258));
  EXPECT_THAT(nchw_floats(converted("", {"P6 1 1 255\n\1\2\3"})), ElementsAre(3, 2, 1));
  write_file("file0", "P6 2 2 255\n\1\2\3");
  expect_refusal("convert_imageset . list cut", {"file0 (list:1)", "cut short"});
}

TEST_F(ImageFormats, PngAndJpegDoNotLoadOpenCvsCodecs) {
  const std::string loaded =
      succeed("LD_DEBUG=files convert_image_labels images.txt labels.txt a b");
  EXPECT_THAT(loaded, HasSubstr("libpng"));
  EXPECT_THAT(loaded, Not(HasSubstr("imgcodecs")));
}

TEST_F(ImageFormats, EncodingKeepsTheChannelsThatAllFilesShare) {
  const auto png = [](int channels) {
    return encode_image(random_image(5, 3, CV_8UC(channels), 1), ImageFormat::kPng);
  };
  for (const int channels : {1, 4}) {
    EXPECT_TRUE(same_pixels(converted("-encoded", {png(channels), png(channels)}),
                            random_image(5, 3, CV_8UC(channels), 1)));
    EXPECT_EQ(converted("-encoded", {png(channels), png(3)}).channels(), 3);
    EXPECT_EQ(converted("-encode_type png", {png(channels)}).channels(), 3);
  }
  const std::string jpeg = encode_image(random_image(16, 8, CV_8UC3, 1), ImageFormat::kJpeg);
  EXPECT_EQ(converted("-encoded", {with_orientation(jpeg, 6)}).size(), cv::Size(8, 16));
}

TEST_F(ImageFormats, EncodedRecordsAreInFormsThatCaffeReads) {
  const std::string jpeg = encode_image(random_image(16, 8, CV_8UC3, 1), ImageFormat::kJpeg);
  converted("-encoded", {jpeg.substr(0, jpeg.size() - 2)});
  EXPECT_TRUE(parse_record(Database("db").value(0)).bytes == jpeg);
  const std::string wide = encode_image(random_image(5, 3, CV_16UC1, 1, 20), ImageFormat::kPng);
  EXPECT_EQ(converted("-encoded -label_maps", {wide}).type(), CV_8UC1);
}

}  // namespace
}  // namespace caffe::testing
