#include "format/image_sizes.hpp"

#include "format/files.hpp"
#include "format/text_lines.hpp"

namespace caffe {

std::vector<ImageSize> read_image_sizes(const std::string& path) {
  std::vector<ImageSize> sizes;
  for (const TextLine& line : read_text_lines(path)) {
    std::string_view name = line.text;
    const int width = whole_number(take_last_word(name)).value_or(0);
    const int height = whole_number(take_last_word(name)).value_or(0);
    if (name.empty() || height < 1 || width < 1)
      line.location.fail(quote(line.text), " is not a name, then a height and a width above 0");
    sizes.push_back({std::string(name), height, width});
  }
  if (sizes.empty()) fail("the list of image sizes ", path, " is empty");
  return sizes;
}

void write_image_sizes(const std::string& path, const std::vector<ImageSize>& sizes) {
  std::string text;
  for (const auto& [name, height, width] : sizes)
    text += concat(as_table_cell(name), ' ', height, ' ', width, '\n');
  write_file(path, text);
}

std::map<std::string, std::string> read_image_ids(const std::string& path) {
  std::map<std::string, std::string> ids;
  for (const TextLine& line : read_text_lines(path)) {
    std::string_view name = line.text;
    const std::string_view id = take_last_word(name);
    if (name.empty()) line.location.fail(quote(line.text), " is not a name and then an id");
    if (ids.emplace(name, id).first->second != id) line.location.fail(quote(name), " has two ids");
  }
  return ids;
}

}  // namespace caffe
