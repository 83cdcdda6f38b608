#include "data/uniform_source.hpp"

#include "data/image_file.hpp"
#include "data/sample.hpp"

namespace caffe {
namespace {

bool starts_grey(const Source& source) {
  constexpr Index kSamplesTried = 16;
  Problems left_to_the_reader;
  bool grey = true;
  for (Index i = 0; grey && i < min(source.size(), kSamplesTried); ++i)
    tolerate(&left_to_the_reader, [&] { grey = channels_of(source.load(i).image) == 1; });
  return grey;
}

class UniformSource final : public Source {
 public:
  UniformSource(SourcePointer source, Pixels pixels, bool all_have_objects)
      : source_(std::move(source)), pixels_(pixels), all_have_objects_(all_have_objects) {}

  Index size() const override { return source_->size(); }
  std::string describe(Index i) const override { return source_->describe(i); }
  StoredSample open(Index i) const override {
    StoredSample sample = source_->open(i);
    const auto read = [image = sample.image, pixels = pixels_](const cv::Rect& part) {
      const cv::Mat stored = image.read(part);
      return has_channel_axis(stored) ? stored : with_channels(stored, pixels);
    };
    sample.image = {sample.image.size(), read, sample.image.cost()};
    if (all_have_objects_ && !sample.objects) sample.objects.emplace();
    return sample;
  }

 private:
  SourcePointer source_;
  Pixels pixels_;
  bool all_have_objects_;
};

}  // namespace

SourcePointer uniform(SourcePointer source, Pixels pixels, bool all_have_objects) {
  if (pixels == Pixels::kAsStored) pixels = starts_grey(*source) ? Pixels::kGrey : Pixels::kColour;
  return std::make_shared<UniformSource>(std::move(source), pixels, all_have_objects);
}

}  // namespace caffe
