// Records with more channels than an element of a cv::Mat can have.
#include "data/augment.hpp"
#include "data/convert.hpp"
#include "data/database_writer.hpp"
#include "data/loader.hpp"
#include "data/record_image.hpp"
#include "support/support.hpp"

namespace caffe::testing {
namespace {

using ManyChannels = InFolder;

constexpr int kChannels = 521;  // a prime

int value_at(int record, int channel, int y, int x) {
  return (channel + 7 * y + 3 * x) % 200 + record;
}

// Two records of 4 rows and 5 columns, which differ by 2 everywhere.
void write_features(const std::string& path, bool floats) {
  DatabaseWriter writer({path});
  for (const int number : {0, 2}) {
    Record record{kChannels, 4, 5};
    for (int i = 0; i < kChannels * 20; ++i) {
      const int value = value_at(number, i / 20, i / 5 % 4, i % 5);
      if (floats) record.floats.push_back(static_cast<float>(value));
      if (!floats) record.bytes += static_cast<char>(value);
    }
    writer.append(0, concat(number), serialize_record(record));
  }
  writer.publish();
}

TEST_F(ManyChannels, AreCroppedAndMirrored) {
  for (const bool floats : {false, true}) {
    write_features(concat(floats), floats);
    Loader loader(open_database(concat(floats), Pixels::kAsStored),
                  {.geometry = {.crop = 2, .mirror = true}, .batch_size = 8}, Random(1), {2});
    loader.advance_to(0);
    const Batch::Part& images = loader.batch().images;
    ASSERT_EQ(images.shape, Shape({8, kChannels, 2, 2}));
    cv::Mat_<int> values;
    cv::Mat(32, kChannels, floats ? CV_32F : CV_8U, const_cast<std::byte*>(images.bytes.data()))
        .convertTo(values, CV_32S);
    int mirrored = 0;
    for (int item = 0; item < 8; ++item) {
      const bool mirror = values(4 * item, 0) > values(4 * item + 1, 0);
      mirrored += static_cast<int>(mirror);
      for (int i = 0; i < 4 * kChannels; ++i) {
        const int x = mirror ? 2 - i % 2 : 1 + i % 2;
        ASSERT_EQ(values(4 * item + i % 4, i / 4), value_at(item % 2 * 2, i / 4, 1 + i / 2 % 2, x));
      }
    }
    EXPECT_TRUE(mirrored > 0 && mirrored < 8);
  }
}

TEST_F(ManyChannels, HaveAMeanImage) {
  for (const bool floats : {false, true}) {
    write_features(concat(floats), floats);
    const Array mean = compute_mean_image(concat(floats), 2, {});
    ASSERT_EQ(mean.shape, Shape({1, kChannels, 4, 5}));
    EXPECT_EQ(mean.values[515 * 20 + 2 * 5 + 3], value_at(1, 515, 2, 3));
    const Augmenter augment({.geometry = {.crop = 3, .random_crop = true, .mirror = true},
                             .normalization = {.mean_image = mean}});
    const Sample sample = open_database(concat(floats), Pixels::kAsStored)->load(1);
    for (int seed = 0; seed < 6; ++seed)
      EXPECT_EQ(nchw_floats(augment(sample, Random(seed)).image),
                std::vector(9UL * kChannels, 1.0F));
    EXPECT_THAT(
        error_of([&] { Augmenter({.geometry = {.height = 8, .width = 8}})(sample, Random()); }),
        HasSubstr("521 channels cannot be resized"));
  }
}

TEST_F(ManyChannels, TheMeanOfVectorsMayBeARow) {
  const Array mean = random_array({1, 1, 1, kChannels}, 1);
  const Sample sample{interleave(mean.values.data(), CV_32F, kChannels, {1, 1})};
  EXPECT_EQ(nchw_floats(Augmenter({.normalization = {.mean_image = mean}})(sample, Random()).image),
            std::vector(kChannels, 0.0F));
}

}  // namespace
}  // namespace caffe::testing
