#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "data/annotations/annotations.hpp"
#include "format/files.hpp"
#include "format/text_lines.hpp"

namespace caffe {
namespace {

using Json = nlohmann::json;

constexpr std::size_t kLongestJsonError = 200;

// Null if it is absent.
const Json& member(const Json& object, const char* key) {
  static const Json absent;
  const auto found = object.find(key);
  return found != object.end() ? *found : absent;
}

// Exporters write ids, and even coordinates, as numbers or as strings.
std::string scalar_text(const Json& value, std::string_view what) {
  if (value.is_null()) fail(what, " is missing");
  if (value.is_structured()) fail(what, " is an ", value.type_name(), ", not a single value");
  if (value.is_string()) return std::string(trim(value.get_ref<const std::string&>()));
  std::string text = value.dump();
  if (text.ends_with(".0")) text.resize(text.size() - 2);
  return text;
}

std::string text_at(const Json& object, const char* key) {
  return scalar_text(member(object, key), key);
}

Annotations annotations_of_image(const Json& image, const std::string& path) {
  const auto side = [&](const char* key) {
    return member(image, key).is_null() ? 0 : parse_coordinate(text_at(image, key), key);
  };
  return {.file = path, .width = side("width"), .height = side("height")};
}

Annotations::Mark json_mark(const Json& object) {
  const Json& box = member(object, "bbox");
  if (!box.is_array() || box.size() != 4) fail("bbox must be [x, y, width, height]");
  const auto at = [&](int i) {
    return parse_coordinate(scalar_text(box[i], "a value of bbox"), "a value of bbox");
  };
  const float x = at(0);
  const float y = at(1);
  const std::string crowd = member(object, "iscrowd").is_null() ? "" : text_at(object, "iscrowd");
  return {text_at(object, "category_id"),
          {x, y, x + at(2), y + at(3)},
          crowd == "1" || crowd == "true"};
}

// Takes the elements of the top-level arrays from the parser one by one, so that the polygons of a
// large file are never all in memory.
class JsonReader {
 public:
  explicit JsonReader(const std::string& path) : coco_{path} {}

  std::variant<Annotations, CocoFile> read(const std::string& text) && {
    const Json rest = Json::parse(
        text, [&](int depth, Event event, Json& parsed) { return keep(depth, event, parsed); });
    if (rest.contains("images")) {
      require_arrays(rest, {"images", "annotations", "categories"});
      return std::move(*this).coco();
    }
    if (rest.contains("shapes")) fail("it is LabelMe's; export it as VOC, COCO, YOLO or masks");
    // SSD's script leaves "annotation" out for an image without objects.
    if (rest.contains("annotations") || !(rest.contains("annotation") || rest.contains("image")))
      fail(R"(it has neither COCO's "images" and "annotations", nor SSD's "annotation")");
    require_arrays(rest, {"annotation"});
    Annotations annotations = annotations_of_image(member(rest, "image"), coco_.path);
    annotations.marks = std::move(own_marks_);
    return annotations;
  }

 private:
  using Event = Json::parse_event_t;

  static void require_arrays(const Json& rest, std::initializer_list<const char*> keys) {
    for (const char* key : keys) {
      if (const Json& value = member(rest, key); !value.is_array() && !value.is_null())
        fail(quote(key), " must be an array");
    }
  }

  bool keep(int depth, Event event, const Json& parsed) {
    if (depth == 1 && event == Event::key) section_ = parsed;
    if (depth == 1) in_array_ = event == Event::array_start;
    if (depth == 1) position_ = 0;
    const bool is_complete =
        event == Event::object_end || event == Event::array_end || event == Event::value;
    if (depth != 2 || !in_array_ || !is_complete) return true;
    try {
      take(parsed);
    } catch (const Error& error) {
      fail(section_, "[", position_, "]: ", error.what());
    }
    ++position_;
    return false;
  }

  void take(const Json& element) {
    if (section_ == "annotation") {
      own_marks_.push_back(json_mark(element));
    } else if (section_ == "annotations") {
      marks_[text_at(element, "image_id")].push_back(json_mark(element));
    } else if (section_ == "images") {
      coco_.images.push_back({text_at(element, "id"), text_at(element, "file_name"),
                              annotations_of_image(element, coco_.path)});
    } else if (section_ == "categories") {
      coco_.categories.push_back(
          {text_at(element, "id"), text_at(element, element.contains("name") ? "name" : "id")});
    }
  }

  CocoFile coco() && {
    std::unordered_map<std::string_view, Annotations*> by_id;
    for (CocoFile::Image& image : coco_.images) {
      if (!by_id.emplace(image.id, &image.annotations).second)
        fail("two images have the id ", quote(image.id));
    }
    for (auto& [id, marks] : marks_) {
      if (!by_id.contains(id)) fail("an annotation has image_id ", quote(id), ", but no image has");
      by_id[id]->marks = std::move(marks);
    }
    std::ranges::sort(coco_.categories, {}, [](const CocoFile::Category& category) {
      return std::pair(finite_number(category.id), std::string_view(category.id));
    });
    const auto twice = std::ranges::adjacent_find(coco_.categories, {}, &CocoFile::Category::id);
    if (twice != coco_.categories.end()) fail("two categories have the id ", quote(twice->id));
    return std::move(coco_);
  }

  CocoFile coco_;
  std::unordered_map<std::string, std::vector<Annotations::Mark>> marks_;  // by image id
  std::vector<Annotations::Mark> own_marks_;                               // in SSD's form
  std::string section_;
  bool in_array_ = false;
  Index position_ = 0;
};

}  // namespace

std::variant<Annotations, CocoFile> read_json_annotations(const std::string& path) {
  const std::string text = read_text_file(path);
  try {
    return SourceLocation{path}.with_context([&] { return JsonReader(path).read(text); });
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // after the library's own code for it
    fail(path, ": malformed JSON: ", message.substr(message.find(' ') + 1, kLongestJsonError));
  }
}

CocoFile read_coco(const std::string& path) {
  std::variant<Annotations, CocoFile> file = read_json_annotations(path);
  if (!std::holds_alternative<CocoFile>(file))
    fail(path, R"( is not a COCO file: it has no "images")");
  return std::get<CocoFile>(std::move(file));
}

bool names_coco_file(const std::string& path) { return lower_case(path).ends_with(".json"); }

}  // namespace caffe
