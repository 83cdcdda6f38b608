#include "demo/digits.hpp"

#include <array>
#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

#include "core/rng.hpp"
#include "data/image_file.hpp"
#include "data/in_order.hpp"
#include "format/files.hpp"

namespace caffe {
namespace {

constexpr int kLineHeight = 32;
constexpr std::array kFonts = {cv::FONT_HERSHEY_SIMPLEX, cv::FONT_HERSHEY_DUPLEX,
                               cv::FONT_HERSHEY_COMPLEX, cv::FONT_HERSHEY_TRIPLEX,
                               cv::FONT_HERSHEY_SCRIPT_COMPLEX};

// Each digit has its own font, size and position.
cv::Mat draw_line(const std::vector<int>& classes, Rng& rng) {
  const int paper = rng.pick(150, 240);
  const int ink = rng.pick(0, 80);
  cv::Mat line(kLineHeight, kLineHeight * static_cast<int>(classes.size() + 1), CV_8UC1, paper);
  int end = rng.pick(2, 8);
  for (const int label : classes) {
    const std::string digit = concat(label - 1);
    const int font = kFonts[rng.pick(0, kFonts.size() - 1)] | cv::FONT_ITALIC * rng.pick(0, 1);
    const double size = rng.pick(65, 100) / 100.0;
    const int thickness = rng.pick(1, 2);
    const cv::Size box = cv::getTextSize(digit, font, size, thickness, nullptr);
    const int baseline = rng.pick(box.height + 2, kLineHeight - 3);
    cv::putText(line, digit, {end, baseline}, font, size, ink, thickness, cv::LINE_AA);
    end += box.width + rng.pick(-3, 4);
  }
  line = line.colRange(0, end + rng.pick(4, 8)).clone();
  cv::Mat noise(line.size(), CV_16SC1);
  cv::RNG(rng.seed()).fill(noise, cv::RNG::NORMAL, 0, 20);
  cv::add(line, noise, line, cv::noArray(), CV_8U);
  return line;
}

}  // namespace

void generate_digits(const std::string& folder, const DigitSet& set, int threads,
                     const Progress& progress) {
  Index done = 0;
  const auto generate = [&](const std::string& split, Index count) {
    prepare_folder(concat(folder, '/', split));
    std::string list;
    const auto draw = [&](Index i) {
      Rng rng(Random(set.seed).derive(split).derive(i));
      std::vector<int> classes(rng.pick(set.min_length, set.max_length));
      for (int& label : classes) label = rng.pick(1, 10);
      const std::string name = concat(split, '/', i, ".png");
      write_file(concat(folder, '/', name),
                 encode_image(draw_line(classes, rng), ImageFormat::kPng));
      return concat(name, ' ', join(classes, " "), '\n');
    };
    in_order(count, threads, OnError::kStop, draw, [&](Index /*i*/, const std::string& line) {
      list += line;
      if (progress) progress(++done, set.train + set.validation);
    });
    write_file(concat(folder, '/', split, ".txt"), list);
  };
  generate("train", set.train);
  generate("val", set.validation);
  write_file(folder + "/classes.txt", "-\n0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n");
}

}  // namespace caffe
