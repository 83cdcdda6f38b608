#include "format/named_files.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include "core/error.hpp"

namespace caffe {
namespace {

using Path = std::filesystem::path;

// The fields, of any block, that name something to read.
constexpr std::array<std::string_view, 14> kInputFields = {
    "net",       "train_net", "test_net",       "weights",         "class_names_file",
    "source",    "mean_file", "root_folder",    "image_list_path", "label_list_path",
    "image_dir", "label_dir", "label_map_file", "name_size_file"};

class Locator {
 public:
  explicit Locator(const std::string& file) : file_(file), folder_(Path(file).parent_path()) {}

  void visit(google::protobuf::Message& message) {
    const google::protobuf::Reflection& values = *message.GetReflection();
    std::vector<const google::protobuf::FieldDescriptor*> fields;
    values.ListFields(message, &fields);
    for (const auto* field : fields) {
      const int count = field->is_repeated() ? values.FieldSize(message, field) : 0;
      if (field->message_type() != nullptr) {
        if (!field->is_repeated()) visit(*values.MutableMessage(&message, field));
        for (int i = 0; i < count; ++i) visit(*values.MutableRepeatedMessage(&message, field, i));
      } else if (field->type() == google::protobuf::FieldDescriptor::TYPE_STRING &&
                 std::ranges::count(kInputFields, field->name()) > 0) {
        if (!field->is_repeated())
          values.SetString(&message, field,
                           located(field->name(), values.GetString(message, field)));
        for (int i = 0; i < count; ++i) {
          values.SetRepeatedString(
              &message, field, i,
              located(field->name(), values.GetRepeatedString(message, field, i)));
        }
      }
    }
  }

  void move_snapshots(google::protobuf::Message& solver) const {
    if (!has_moved_net_) return;
    const auto* field = solver.GetDescriptor()->FindFieldByName("snapshot_prefix");
    if (const std::string prefix = solver.GetReflection()->GetString(solver, field);
        !prefix.empty())
      solver.GetReflection()->SetString(&solver, field, folder_ / prefix);
  }

 private:
  std::string located(std::string_view field, const std::string& path) {
    const Path beside = folder_ / path;
    const bool is_net = field == "net" || field == "train_net";
    std::error_code absent;
    if (path.empty() || !std::filesystem::exists(beside, absent)) return path;
    if (std::filesystem::exists(path, absent)) {
      if (is_net && !std::filesystem::equivalent(path, beside, absent))
        SourceLocation{file_}.warn("its net is the ", path, " of the working folder, not ",
                                   beside.string());
      return path;
    }
    has_moved_net_ |= is_net;
    return beside;
  }

  std::string file_;
  Path folder_;
  bool has_moved_net_ = false;
};

}  // namespace

void locate_named_files(google::protobuf::Message& message, const std::string& file) {
  Locator locator(file);
  locator.visit(message);
  locator.move_snapshots(message);
}

}  // namespace caffe
