// A detector's `name_size_file`, with a line `name height width` for each image.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace caffe {

struct ImageSize {
  std::string name;
  int height, width;
};

/// Never empty.
std::vector<ImageSize> read_image_sizes(const std::string& path);
void write_image_sizes(const std::string& path, const std::vector<ImageSize>& sizes);

/// Reads lines of `name id`.
std::map<std::string, std::string> read_image_ids(const std::string& path);

}  // namespace caffe
