#include "fuzz/targets.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "data/annotations/class_labels.hpp"
#include "data/list_file.hpp"
#include "data/record_image.hpp"
#include "exec/executor.hpp"
#include "format/annotated_record.hpp"
#include "format/atomic_file.hpp"
#include "format/image_sizes.hpp"
#include "format/npy.hpp"
#include "graph/parameters.hpp"
#include "graph/weights.hpp"
#include "importer/import.hpp"
#include "profile/comparison.hpp"
#include "runtime/runtime.hpp"
#include "solver/optimizer.hpp"

namespace caffe::testing {
namespace {

std::string as_file(std::string_view bytes) {
  static const int file = memfd_create("input", 0);
  if (ftruncate(file, 0) != 0 || lseek(file, 0, SEEK_SET) != 0 || write_all(file, bytes) != 0)
    std::abort();
  return concat("/proc/self/fd/", file);
}

// With a device that has little memory, nets of any size are planned, but only small ones are run.
const NetContext& small_context() {
  static const Runtime runtime({.threads = 1});
  runtime.context().device.limit_memory(std::size_t{1} << 20);
  return runtime.context();
}

// Those of the seeds in tests/released.
const Executor& trained_net() {
  static const Executor net(describe_net(Settings::parse(R"(input: "x" input_dim: [1, 3, 4, 4]
    layer { name: "conv" type: "Convolution" bottom: "x" top: "y" convolution_param { num_output: 2 kernel_size: 3 } }
    layer { name: "bn" type: "BatchNorm" bottom: "y" top: "y" batch_norm_param { scale_bias: true } loss_weight: 1 })",
                                                         "NetParameter", {}),
                                         {NetPhase::kTrain}),
                            small_context(), {.backward = true});
  return net;
}

// A path in the input must not reach the real file system.
bool names_files(const LayerSpec& layer) {
  const bool reads_data =
      layer.type.ends_with("Data") && layer.type != "DummyData" && layer.type != "MemoryData";
  return reads_data || layer.type == "HDF5Output" ||
         layer.settings.block("infogain_loss_param").has("source");
}

void prototxt(std::string_view bytes) {
  const NetPhase phase = bytes.size() % 2 == 0 ? NetPhase::kTrain : NetPhase::kTest;
  const NetDescription description = describe_net(read_net(as_file(bytes)), {phase});
  if (std::ranges::any_of(description.layers, names_files)) return;
  Executor net(description, small_context(), {.backward = true});
  const Graph& graph = net.graph();
  for (const Node& node : graph.nodes) {
    if (node.layer->multiply_adds(graph.shapes(node.bottoms)) > 1e6) return;
  }
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (!graph.values[id].is_input) continue;
    Array values{graph.values[id].shape};
    for (Index i = 0; i < values.shape.count(); ++i)
      values.values.push_back(static_cast<float>(i % 3));
    net.set_input(id, values);
  }
  net.forward(0);
  net.collect_loss();
  for (const ValueId id : net.outputs()) net.read_blob(id);
  net.update_statistics();
  net.backward();
}

bool is_hdf5_file(std::string_view bytes) {
  return bytes.starts_with("\x89HDF");
}  // libhdf5 parses those

void caffemodel(std::string_view bytes) {
  if (!is_hdf5_file(bytes))
    load_weights(trained_net().graph(), trained_net().device(), {as_file(bytes)},
                 MissingWeights::kWarn);
}

void solverstate(std::string_view bytes) {
  static Optimizer optimizer(Optimizer::Rule(Settings::parse("", "SolverParameter", {})),
                             trained_net());
  if (!is_hdf5_file(bytes)) optimizer.restore(read_solverstate(as_file(bytes)).history);
}

void datum(std::string_view bytes) {
  const RecordView record = parse_record(bytes);
  const std::optional<ImageHeader> header =
      record.encoded ? read_image_header(record.bytes) : std::nullopt;
  if (header && Index{header->size.width} * header->size.height > 1 << 20)
    return;  // allowed, but slow
  lazy_record_image(record, static_cast<Pixels>(bytes.size() % 4)).read();
}

void list(std::string_view bytes) {
  Problems bad_lines;
  ImageList::read_paths(as_file(bytes), "");
  tolerate(&bad_lines, [&] { ImageList::read_pairs(as_file(bytes), "", &bad_lines); });
  tolerate(&bad_lines, [&] { ImageList::read_sequences(as_file(bytes), "", 0, &bad_lines); });
  ImageList::read_labelled(as_file(bytes), "");
}

void annotated_datum(std::string_view bytes) {
  const AnnotatedRecordView record = parse_annotated_record(bytes);
  if (!record.image.encoded) lazy_record_image(record.image, Pixels::kAsStored).read();
  // What has been read can be written, and read again.
  const std::string again = serialize_annotated_record({.encoded = true}, record.objects);
  if (parse_annotated_record(again).objects.has_value() != record.objects.has_value()) std::abort();
}

ClassLabels cats_and_dogs() { return {LabelMapFile::read(as_file("cat\ndog\n17")), {}}; }

void voc(std::string_view bytes) {
  Annotations annotations = read_voc(as_file(bytes));
  cats_and_dogs().assign(annotations);
}

void json_annotations(std::string_view bytes) {
  std::variant<Annotations, CocoFile> file = read_json_annotations(as_file(bytes));
  ClassLabels labels = bytes.size() % 2 == 0 ? cats_and_dogs() : ClassLabels({}, {});
  if (auto* own = std::get_if<Annotations>(&file)) return labels.assign(*own);
  auto& coco = std::get<CocoFile>(file);
  for (CocoFile::Image& image : coco.images) labels.assign(image.annotations, coco);
}

void text_annotations(std::string_view bytes) {
  Problems errors;
  tolerate(&errors, [&] { ImageList::read_annotated(as_file(bytes), "", &errors); });
  Annotations annotations =
      read_text_annotations(as_file(bytes), static_cast<TextForm>(bytes.size() % 3));
  cats_and_dogs().assign(annotations);
}

// Label maps, and the tables of classes, sizes and ids.
void label_map(std::string_view bytes) {
  Problems errors;
  const std::string path = as_file(bytes);
  tolerate(&errors, [&] { read_image_sizes(path); });
  tolerate(&errors, [&] { read_image_ids(path); });
  tolerate(&errors, [&] { LabelMapFile::read_table(path, " \t", true); });
  tolerate(&errors, [&] { LabelMapFile::read_table(path, ",", false); });
  LabelMapFile::read(path).require_unique_names();
}

void yaml(std::string_view bytes) { LabelMapFile::read_yaml(as_file(bytes), true); }

void npy(std::string_view bytes) { read_npy(as_file(bytes)); }

// The net that an import gives must run, if it is small enough.
void onnx(std::string_view bytes) {
  ImportOptions options;
  if (bytes.size() % 8 == 0) options.normalization = {{0.5}, {0.25}};
  const NetDescription description =
      import_onnx(as_file(bytes), small_context(), options).describe({NetPhase::kTest});
  Executor net(description, small_context(), {});
  net.forward(0);
}

// Two halves, or one file against itself.
void timings(std::string_view bytes) {
  const std::size_t middle = bytes.find('\f');
  const Runs before = read_runs(as_file(bytes.substr(0, middle)));
  const Document page =
      Comparison(before, read_runs(as_file(bytes.substr(middle + 1)))).document("old", "new", 10);
  render_text(page);
  render_html(page);
}

}  // namespace

const std::map<std::string, void (*)(std::string_view)>& fuzz_targets() {
  static const std::map<std::string, void (*)(std::string_view)> targets{
      {"prototxt", prototxt},
      {"caffemodel", caffemodel},
      {"solverstate", solverstate},
      {"datum", datum},
      {"list", list},
      {"annotated_datum", annotated_datum},
      {"voc", voc},
      {"json_annotations", json_annotations},
      {"text_annotations", text_annotations},
      {"label_map", label_map},
      {"yaml", yaml},
      {"npy", npy},
      {"onnx", onnx},
      {"timings", timings}};
  return targets;
}

}  // namespace caffe::testing
