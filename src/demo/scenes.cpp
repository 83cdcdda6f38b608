#include "demo/scenes.hpp"

#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

#include "core/rng.hpp"
#include "data/image_file.hpp"
#include "data/in_order.hpp"
#include "format/files.hpp"

namespace caffe {
namespace {

constexpr int kWidth = 160;
constexpr int kHeight = 120;

enum Class { kSky, kGrass, kRoad, kBuilding, kTree, kCar, kSign };
constexpr std::string_view kClassNames = "sky\ngrass\nroad\nbuilding\ntree\ncar\nsign\n";

// A detector finds the classes from buildings on, as labels 1 to 4.
constexpr int kLabelOffset = kBuilding - 1;

struct Scene {
  cv::Mat image = cv::Mat(kHeight, kWidth, CV_8UC3);
  cv::Mat label_map = cv::Mat(kHeight, kWidth, CV_8UC1);
  std::string objects;  // as SSD's text annotations
};

std::string label_map_file() {
  const std::vector<std::string> names = split(std::string(kClassNames), '\n');
  std::string text = "item { name: \"background\" label: 0 }\n";
  for (int i = kBuilding; i <= kSign; ++i)
    text += concat("item { name: \"", names[i], "\" label: ", i - kLabelOffset, " }\n");
  return text;
}

class Painter : Rng {
 public:
  using Rng::Rng;

  Scene paint() && {
    const int horizon = pick(45, 70);
    const int vanishing_point = pick(50, 110);
    box({0, 0, kWidth, horizon}, kSky, near({225, 185, 135}));
    box({0, horizon, kWidth, kHeight}, kGrass, near({70, 150, 85}));
    polygon({{vanishing_point - 8, horizon},
             {vanishing_point + 8, horizon},
             {pick(130, 200), kHeight},
             {pick(-40, 30), kHeight}},
            kRoad, near({100, 100, 100}));
    for (int i = pick(1, 3); i > 0; --i) building(horizon);
    for (int i = pick(1, 3); i > 0; --i) tree(horizon);
    for (int i = pick(1, 2); i > 0; --i)
      car({vanishing_point + pick(-30, 10), horizon + pick(12, 35)});
    sign({pick(10, kWidth - 10), horizon + pick(-15, 10)});

    cv::Mat noise(scene_.image.size(), CV_16SC3);
    cv::RNG(seed()).fill(noise, cv::RNG::NORMAL, pick(-25, 25), 12);
    cv::add(scene_.image, noise, scene_.image, cv::noArray(), CV_8U);
    return std::move(scene_);
  }

 private:
  cv::Scalar near(cv::Scalar colour, int spread = 20) {
    for (int c = 0; c < 3; ++c) colour[c] += pick(-spread, spread);
    return colour;
  }

  void box(const cv::Rect& area, Class label, const cv::Scalar& colour) {
    cv::rectangle(scene_.image, area, colour, cv::FILLED);
    cv::rectangle(scene_.label_map, area, label, cv::FILLED);
  }
  void disc(cv::Point centre, int radius, Class label, const cv::Scalar& colour) {
    cv::circle(scene_.image, centre, radius, colour, cv::FILLED);
    cv::circle(scene_.label_map, centre, radius, label, cv::FILLED);
  }
  void polygon(const std::vector<cv::Point>& corners, Class label, const cv::Scalar& colour) {
    cv::fillConvexPoly(scene_.image, corners, colour);
    cv::fillConvexPoly(scene_.label_map, corners, label);
  }

  void annotate(Class label, cv::Rect extent) {
    extent &= cv::Rect(0, 0, kWidth, kHeight);
    if (extent.empty()) return;
    scene_.objects += concat(label - kLabelOffset, ' ', extent.x, ' ', extent.y, ' ', extent.br().x,
                             ' ', extent.br().y, '\n');
  }
  static cv::Rect around(cv::Point centre, int radius) {
    return {centre.x - radius, centre.y - radius, 2 * radius + 1, 2 * radius + 1};
  }

  // Cars and buildings come in any colour, so the net has to learn shape and context too.
  void building(int horizon) {
    const int height = pick(22, 48);
    const cv::Rect wall{pick(-10, kWidth - 20), horizon + 3 - height, pick(20, 42), height};
    box(wall, kBuilding, near({130, 130, 150}, 60));
    for (int y = wall.y + 4; y + 7 < wall.br().y; y += 9) {
      for (int x = wall.x + 3; x + 6 < wall.br().x; x += 8)
        box({x, y, 4, 5}, kBuilding, {70, 50, 40});
    }
    annotate(kBuilding, wall);
  }

  void tree(int horizon) {
    const cv::Point crown{pick(0, kWidth), horizon - pick(0, 14)};
    const int radius = pick(8, 15);
    const cv::Rect trunk{crown.x - 2, crown.y, 5, radius + 12};
    box(trunk, kTree, near({35, 60, 95}));
    disc(crown, radius, kTree, near({45, 110, 50}));
    annotate(kTree, trunk | around(crown, radius));
  }

  void car(cv::Point corner) {
    const int length = pick(22, 40);
    const int height = length / 3;
    const cv::Scalar paint = near({128, 110, 150}, 100);
    box({corner.x, corner.y, length, height}, kCar, paint);
    box({corner.x + length / 5, corner.y - height / 2, 3 * length / 5, height}, kCar, paint);
    for (const int axle : {length / 4, 3 * length / 4}) {
      disc(corner + cv::Point(axle, height), height / 3, kCar, {20, 20, 20});
    }
    annotate(kCar, {corner - cv::Point(0, height / 2),
                    corner + cv::Point(length, height + height / 3 + 1)});
  }

  void sign(cv::Point centre) {
    const int radius = pick(6, 10);
    disc(centre, radius, kSign, near({40, 40, 220}));
    disc(centre, radius - 3, kSign, {240, 240, 240});
    annotate(kSign, around(centre, radius));
  }

  Scene scene_;
};

void generate_split(const std::string& folder, const std::string& split, Index count, Random random,
                    int threads, const std::function<void()>& count_one) {
  const auto name = [&](std::string_view kind, Index i) {
    return concat(split, "/", kind, "/", i, kind == "objects" ? ".txt" : ".png");
  };
  for (const char* kind : {"images", "labels", "objects"})
    prepare_folder(concat(folder, "/", split, "/", kind));
  std::string images;
  std::string labels;
  std::string annotated;
  in_order(
      count, threads, OnError::kStop,
      [&](Index i) {
        const Scene scene = Painter(random.derive(i)).paint();
        write_file(folder + "/" + name("images", i), encode_image(scene.image, ImageFormat::kPng));
        write_file(folder + "/" + name("labels", i),
                   encode_image(scene.label_map, ImageFormat::kPng));
        write_file(folder + "/" + name("objects", i), scene.objects);
        return true;
      },
      [&](Index i, bool /*written*/) {
        images += name("images", i) + '\n';
        labels += name("labels", i) + '\n';
        annotated += name("images", i) + ' ' + name("objects", i) + '\n';
        count_one();
      });
  write_file(concat(folder, "/", split, "_images.txt"), images);
  write_file(concat(folder, "/", split, "_labels.txt"), labels);
  write_file(concat(folder, "/", split, "_objects.txt"), annotated);
}

}  // namespace

void generate_scenes(const std::string& folder, const SceneSet& set, int threads,
                     const Progress& progress) {
  Index done = 0;
  const auto count_one = [&] {
    if (progress) progress(++done, set.train + set.validation);
  };
  generate_split(folder, "train", set.train, Random(set.seed).derive("train"), threads, count_one);
  generate_split(folder, "val", set.validation, Random(set.seed).derive("val"), threads, count_one);
  write_file(folder + "/classes.txt", kClassNames);
  write_file(folder + "/labelmap.prototxt", label_map_file());
}

}  // namespace caffe
