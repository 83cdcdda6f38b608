#include "project/survey.hpp"

#include <set>

#include "data/in_order.hpp"
#include "data/sample.hpp"

namespace caffe {
namespace {

using Task = Dataset::Task;

SourcePointer open_objects(Dataset& data, const LabelMapFile& classes) {
  Problems bad;
  AnnotatedList list = read_objects(data, classes, &bad);
  for (const std::string& message : bad.messages()) LOG(WARNING) << "Skipping " << message;
  std::set<std::string> kept;
  for (const ImageList::Entry& entry : list.images.entries) kept.insert(entry.name);
  std::erase_if(data.items, [&](const Dataset::Item& item) { return !kept.contains(item.image); });
  return open_annotated_list(std::move(list), Pixels::kColour);
}

// A list has a line for each image.
void drop_unlistable(Dataset& data) {
  std::vector<std::string> dropped;
  std::erase_if(data.items, [&](const Dataset::Item& item) {
    const bool has_break = (item.image + item.labels).find_first_of("\r\n") != std::string::npos;
    if (has_break) dropped.push_back(item.image);
    return has_break;
  });
  warn_of_left_out(dropped, "with a line break in a name");
}

}  // namespace

float quantile(std::vector<float> values, double fraction) {
  const auto chosen =
      values.begin() + static_cast<Index>(fraction * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, chosen);
  return *chosen;
}

Survey::Survey(Dataset& data, const std::string& names_file, int threads,
               const Progress& progress) {
  drop_unlistable(data);
  SourcePointer source;
  if (data.task == Task::kClassify) {
    names = data.class_folders;
    source = open_list(data.list_of(&Dataset::Item::image), Pixels::kColour);
  } else if (data.task == Task::kSegment) {
    names = masks.emplace(find_mask_classes(data, names_file, threads)).names();
    source = open_masked(data, *masks);
  } else {
    for (const LabelMapFile::Item& item :
         label_map.emplace(find_object_classes(data, names_file)).items)
      names.push_back(item.display_name);
    source = open_objects(data, *label_map);
  }
  counts = masks ? masks->counts() : std::vector<Index>(names.size());

  std::vector<Dataset::Item> usable;
  std::vector<float> widths;
  std::vector<float> heights;
  const auto measure = [&](Index i) {
    const Sample sample = source->load(i);
    return Sample{
        .label = sample.label, .objects = sample.objects, .original_size = sample.image.size()};
  };
  in_order(source->size(), threads, OnError::kSkip, measure, [&](Index i, const Sample& sample) {
    usable.push_back(data.items[i]);
    const auto [width, height] = sample.original_size;
    widths.push_back(static_cast<float>(width));
    heights.push_back(static_cast<float>(height));
    longest_side = std::max({longest_side, width, height});
    if (data.task == Task::kClassify) ++counts[sample.label];
    for (const Object& object : sample.objects.value_or(Objects())) {
      ++counts[object.label];
      if (const Box box = object.box.clipped(); box.area() > 0)
        boxes.emplace_back(box.width(), box.height());
    }
    if (progress) progress(i + 1, source->size());
  });
  data.items = std::move(usable);
  usual_size = cv::Size2f(quantile(widths, 0.5), quantile(heights, 0.5));
  if (data.task == Task::kDetect && boxes.empty()) fail("no box in ", data.root, " has any area");
}

}  // namespace caffe
