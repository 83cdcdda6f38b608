#include "data/loader.hpp"

#include <opencv2/imgproc.hpp>

#include "data/augment.hpp"
#include "data/convert.hpp"
#include "data/image_file.hpp"
#include "data/resample.hpp"
#include "support/support.hpp"

namespace caffe::testing {
namespace {

using Loading = InFolder;

ImageList paths(const std::string& file) { return ImageList::read_paths(file, ""); }
SourcePointer pairs() { return open_list_pair(paths("images.txt"), paths("labels.txt")); }

TransformConfig busy_config() {
  return {.geometry = {.scale_probability = 0.5,
                       .scale_min = 0.5,
                       .scale_max = 1.5,
                       .padding = Geometry::Padding::kReflect,
                       .crop = 12,
                       .random_crop = true,
                       .mirror = true},
          .batch_size = 4,
          .shuffle = true};
}

std::vector<std::byte> bytes_of(Loader& loader, Index batch) {
  loader.advance_to(batch);
  std::vector<std::byte> bytes = loader.batch().images.bytes;
  bytes.insert(bytes.end(), loader.batch().labels.bytes.begin(), loader.batch().labels.bytes.end());
  return bytes;
}

TEST_F(Loading, BatchesDependOnNeitherThreadsNorSourceNorOrderOfAsking) {
  write_pairs(7, 20, 16, 5);
  convert_image_labels(*open_list_pair(paths("images.txt"), paths("labels.txt")),
                       paths("images.txt"), "a", "b", {}, {});
  convert_image_labels(*open_list_pair(paths("images.txt"), paths("labels.txt")),
                       paths("images.txt"), "c", "d", {}, {.encoded = true, .threads = 3});
  Loader alone(pairs(), busy_config(), Random(1), {1});
  Loader many(pairs(), busy_config(), Random(1), {5});
  Loader raw(open_database_pair("a", "b", Pixels::kAsStored), busy_config(), Random(1), {2});
  Loader encoded(open_database_pair("c", "d", Pixels::kAsStored), busy_config(), Random(1), {2});
  Loader reseeded(pairs(), busy_config(), Random(2), {1});
  for (const Index batch : {0, 1, 2, 3, 4, 9, 2}) {
    Loader fresh(pairs(), busy_config(), Random(1), {2});
    for (Loader* other : {&many, &raw, &encoded, &fresh})
      EXPECT_EQ(bytes_of(*other, batch), bytes_of(alone, batch));
    EXPECT_NE(bytes_of(reseeded, batch), bytes_of(alone, batch));
  }
}

TEST_F(Loading, TheCacheChangesNoBatchAndKeepsToItsBound) {
  write_pairs(6, 150, 110, 5);
  for (int i = 0; i < 6; ++i) {
    const std::string path = concat("images/", i, ".png");  // formats are told by content
    write_file(path, encode_image(random_image(150, 110, CV_8UC3, i), ImageFormat::kJpeg));
  }
  TransformConfig config = busy_config();
  config.geometry.classes = 3;  // which must not be written into the cache
  constexpr std::size_t kSampleBytes = std::size_t{150} * 110 * 4 + 1024;
  Loader without(pairs(), config, Random(1), {2});
  Loader for_half(pairs(), config, Random(1), {2, 3 * kSampleBytes});
  Loader for_all(pairs(), config, Random(1), {2, 6 * kSampleBytes});
  for (Index batch = 0; batch < 30; ++batch) {
    EXPECT_EQ(bytes_of(for_half, batch), bytes_of(without, batch));
    EXPECT_EQ(bytes_of(for_all, batch), bytes_of(without, batch));
  }
  fs::rename("images", "gone");
  const auto epoch = [](Loader& loader) {
    return error_of([&] {
      for (Index batch = 99; batch < 102; ++batch) loader.advance_to(batch);
    });
  };
  EXPECT_EQ(epoch(for_all), "no error");
  EXPECT_THAT(epoch(for_half), HasSubstr("No such file"));
}

cv::Rect random_part(cv::Size size, cv::RNG& rng) {
  const cv::Point corner(rng.uniform(0, size.width), rng.uniform(0, size.height));
  return {corner.x, corner.y, rng.uniform(0, size.width - corner.x) + 1,
          rng.uniform(0, size.height - corner.y) + 1};
}

TEST(LazyImages, APartOfAJpegIsThatPartOfTheWhole) {
  cv::RNG rng(1);
  for (const int type : {CV_8UC1, CV_8UC3}) {
    const std::string file = encode_image(random_image(131, 77, type, 1), ImageFormat::kJpeg);
    const cv::Mat whole = decode_image(file, Pixels::kColour).pixels;
    const LazyImage lazy = open_image(file, Pixels::kColour).image;
    for (int trial = 0; trial < 300; ++trial) {
      const cv::Rect part = random_part(whole.size(), rng);
      ASSERT_TRUE(same_pixels(lazy.read(part), whole(part))) << part;
    }
    EXPECT_THAT(error_of([&] { open_image(file.substr(0, file.size() - 200), Pixels::kColour); }),
                HasSubstr("cut short"));
  }
}

TEST(LazyImages, AResizedPartIsThatPartOfOpenCvsResult) {
  cv::RNG rng(2);
  for (int trial = 0; trial < 300; ++trial) {
    const int type = std::array{CV_8UC1, CV_8UC3, CV_16UC1, CV_32FC(4)}[trial % 4];
    const int interpolation = std::array{cv::INTER_NEAREST, cv::INTER_CUBIC, cv::INTER_AREA,
                                         cv::INTER_LINEAR, cv::INTER_LANCZOS4}[trial % 5];
    const cv::Mat image = random_image(rng.uniform(5, 60), rng.uniform(5, 60), type, trial);
    const double factor = rng.uniform(0.2, trial % 3 == 0 ? 3.0 : 1);
    const cv::Size size(cvCeil(image.cols * factor), cvCeil(image.rows * factor));
    cv::Mat whole;
    cv::resize(image, whole, size, 0, 0, interpolation);
    const cv::Rect part = random_part(size, rng);
    EXPECT_LE(cv::norm(resized_part(image, size, part, interpolation), whole(part), cv::NORM_INF),
              interpolation == cv::INTER_NEAREST ? 0 : 1)
        << "trial " << trial;
  }
}

TEST_F(Loading, EachEpochHasEverySampleOnceInANewOrder) {
  write_pairs(6, 20, 16, 5);
  Loader loader(pairs(), busy_config(), Random(1), {2});
  std::vector<Index> seen;
  for (Index batch = 0; batch < 3; ++batch) {
    loader.advance_to(batch);
    seen.insert(seen.end(), loader.batch().samples.begin(), loader.batch().samples.end());
  }
  const std::vector first(seen.begin(), seen.begin() + 6);
  const std::vector second(seen.begin() + 6, seen.end());
  EXPECT_NE(first, second);
  EXPECT_THAT(first, ::testing::UnorderedElementsAre(0, 1, 2, 3, 4, 5));
  EXPECT_THAT(second, ::testing::UnorderedElementsAreArray(first));
}

TEST_F(Loading, LabelsFollowTheirPixelsThroughCropsAndMirrors) {
  write_pairs(5, 20, 16, 5);
  TransformConfig config = busy_config();
  config.geometry.scale_probability = 0;
  Loader loader(pairs(), config, Random(1), {2});
  loader.advance_to(3);
  const Batch& batch = loader.batch();
  ASSERT_EQ(batch.labels.shape, (Shape{4, 1, 12, 12}));
  for (std::size_t i = 0; i < batch.labels.bytes.size(); ++i) {
    ASSERT_EQ(static_cast<int>(batch.labels.bytes[i]),
              static_cast<int>(batch.images.bytes[3 * i]) % 5);
  }
}

TEST_F(Loading, BadSamplesAreNamed) {
  write_pairs(4, 20, 16, 5);
  const auto first_batch = [](const SourcePointer& source) {
    return error_of([&] { Loader(source, {.batch_size = 4}, Random(1), {3}).advance_to(0); });
  };
  save_image("labels/2.png", random_image(16, 20, CV_8UC1, 1));
  EXPECT_TRUE(mentions(first_batch(pairs()),
                       {"images/2.png (images.txt:3)", "20x16", "labels/2.png", "16x20"}));
  write_file("images/1.png", "\x89PNG");
  EXPECT_TRUE(mentions(first_batch(pairs()), {"images/1.png (images.txt:2)", "cut short"}));
  const SourcePointer readable = without_unreadable(pairs(), 2);
  ASSERT_EQ(readable->size(), 2);
  EXPECT_TRUE(mentions(readable->describe(1), {"images/3.png", "labels/3.png"}));

  save_image("images/1.png", random_image(9, 9, CV_8UC3, 1));
  EXPECT_TRUE(mentions(first_batch(open_list(paths("images.txt"), Pixels::kColour)),
                       {"images/1.png", "9x9", "20x16"}));
}

Sample augmented(const Geometry& geometry, const cv::Mat& labels, std::uint64_t seed = 1) {
  return Augmenter({.geometry = geometry})({labels.clone(), labels.clone()}, Random(seed));
}

TEST(Augmenter, PadsAsCaffeJacintoDoes) {
  const cv::Mat_<uchar> labels({2, 2}, {1, 2, 3, 4});
  const Sample reflected = augmented({.padding = Geometry::Padding::kReflect, .crop = 3}, labels);
  EXPECT_TRUE(same_pixels(reflected.image, cv::Mat_<uchar>({3, 3}, {2, 1, 2, 4, 3, 4, 2, 1, 2})));
  EXPECT_TRUE(same_pixels(reflected.label_map,
                          cv::Mat_<uchar>({3, 3}, {255, 1, 2, 255, 3, 4, 255, 255, 255})));
  EXPECT_TRUE(same_pixels(augmented({.padding = Geometry::Padding::kZero, .crop = 3}, labels).image,
                          cv::Mat_<uchar>({3, 3}, {0, 1, 2, 0, 3, 4, 0, 0, 0})));
  EXPECT_TRUE(
      mentions(error_of([&] { augmented({.crop = 3}, labels); }), {"2x2", "crop_size of 3"}));
}

TEST(Augmenter, ResizingInventsNoClasses) {
  const cv::Mat labels = random_image(40, 20, CV_8UC1, 1, 2) * 100;
  const std::vector<std::pair<Geometry, cv::Size>> cases = {
      {{.size_min = 30}, {60, 30}},
      {{.size_max = 30}, {30, 15}},
      {{.size_min = 30, .size_max = 50}, {50, 30}},
      {{.short_side = 15}, {30, 15}},
      {{.scale_probability = 1, .scale_min = 1.3F, .scale_max = 1.3F}, {52, 26}}};
  for (const auto& [geometry, size] : cases) {
    const Sample sample = augmented(geometry, labels);
    EXPECT_EQ(sample.image.size(), size);
    EXPECT_EQ(cv::countNonZero(sample.label_map == 0) + cv::countNonZero(sample.label_map == 100),
              size.area());
  }
}

TEST(Augmenter, SlicesAndVoidsLabels) {
  const cv::Mat_<uchar> labels({3, 3}, {0, 1, 2, 3, 4, 5, 6, 7, 8});
  const Geometry geometry{.padding = Geometry::Padding::kZero,
                          .crop = 5,
                          .classes = 7,
                          .label_slice = LabelSlice{{2, 2}, {2, 2}, {1, 1}}};
  EXPECT_TRUE(
      same_pixels(augmented(geometry, labels).label_map, cv::Mat_<uchar>({2, 2}, {0, 2, 6, 255})));
}

TEST(Augmenter, RandomCropsReachEveryOffset) {
  const cv::Mat_<uchar> labels({2, 3}, {0, 1, 2, 3, 4, 5});
  std::set<int> corners;
  for (int seed = 0; seed < 100; ++seed) {
    corners.insert(augmented({.crop = 1, .random_crop = true}, labels, seed).image.at<uchar>(0));
  }
  EXPECT_EQ(corners.size(), 6);
  EXPECT_EQ(augmented({.crop = 1}, labels).image.at<uchar>(0), 1);
}

}  // namespace
}  // namespace caffe::testing
