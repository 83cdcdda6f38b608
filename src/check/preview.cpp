#include "check/preview.hpp"

#include <iomanip>
#include <set>

#include "data/image_file.hpp"
#include "data/loader.hpp"
#include "format/files.hpp"
#include "judge/pictures.hpp"

namespace caffe {
namespace {

constexpr std::size_t kSamplesShown = 16;

// Returns the classes of a label map.
std::vector<Index> show_labels(cv::Mat& canvas, const Sample& sample, bool has_class,
                               const ClassNames& names) {
  if (sample.objects) show_rows(canvas, *sample.objects, names);
  if (has_class) draw_legend(canvas, {sample.label}, names);
  if (sample.label_map.empty()) return {};
  cv::Mat_<int> labels = sample.label_map;
  if (!names.contains(kVoidLabel)) labels.setTo(-1, labels == kVoidLabel);
  const std::vector<Index> classes = show_label_map(canvas, labels);
  draw_legend(canvas, classes, names);
  return classes;
}

}  // namespace

Preview::Preview(std::string folder) : folder_(std::move(folder)) { prepare_folder(folder_); }

void Preview::add(const Graph& graph, const std::string& role, const ClassNames& names) {
  for (const Node& node : graph.nodes) {
    const auto* data = node.layer->as<DataSource>();
    if (data != nullptr && data->last_batch() != nullptr)
      node.spec.location().with_context([&] { add_layer(node, role, names); });
  }
}

void Preview::add_layer(const Node& source, const std::string& role, const ClassNames& names) {
  DataSource& data = *source.layer->as<DataSource>();
  Gallery gallery;
  std::set<Index> classes;
  for (Index pass = 0; gallery.pictures.size() < kSamplesShown; ++pass) {
    data.fetch(pass);
    const Batch& batch = *data.last_batch();
    const bool has_class =
        source.tops.size() > 1 && !batch.objects && batch.labels.shape.rank() == 1;
    for (Index item = 0; item < batch.images.shape[0] && gallery.pictures.size() < kSamplesShown;
         ++item) {
      const Sample sample = shown_sample(source, item);
      if (sample.image.empty()) return;
      std::vector<cv::Mat> panels{canvas_for(sample.image)};
      if (!sample.label_map.empty()) panels.push_back(panels[0].clone());
      for (const Index label : show_labels(panels.back(), sample, has_class, names))
        classes.insert(label);
      const std::string file =
          concat(role, '_', std::setfill('0'), std::setw(2), counts_[role]++, ".jpg");
      gallery.pictures.push_back(
          {side_by_side(panels), concat(file, ": ", data.describe_item(pass, item))});
      write_file(concat(folder_, '/', file), gallery.pictures.back().jpeg);
    }
  }
  gallery.legend = legend_of({classes.begin(), classes.end()}, names);
  page_.parts.insert(
      page_.parts.end(),
      {Heading{concat("The ", role, " net's layer ", quote(source.spec.name))}, gallery});
}

std::string Preview::finish() const {
  if (counts_.empty()) return "No layer loads images, so there is nothing to preview.";
  write_file(folder_ + "/index.html", render_html(page_));
  return concat("The pictures are in ", folder_, ", and together in ", folder_, "/index.html.");
}

}  // namespace caffe
