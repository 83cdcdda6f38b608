#include "format/named_files.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

namespace caffe {
namespace {

// Of any block.
constexpr std::array<std::string_view, 19> kPathFields = {
    "net",       "train_net",        "test_net",       "weights",         "class_names_file",
    "source",    "mean_file",        "root_folder",    "image_list_path", "label_list_path",
    "image_dir", "label_dir",        "label_map_file", "name_size_file",  "snapshot_prefix",
    "file_name", "output_directory", "save_file",      "data_dir"};

void prefix_paths(google::protobuf::Message& message, const std::filesystem::path& folder) {
  const google::protobuf::Reflection& values = *message.GetReflection();
  const auto located = [&](const std::string& path) {
    return path.empty() ? path : (folder / path).string();
  };
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  values.ListFields(message, &fields);
  for (const auto* field : fields) {
    const int count = field->is_repeated() ? values.FieldSize(message, field) : 0;
    if (field->message_type() != nullptr) {
      if (!field->is_repeated()) prefix_paths(*values.MutableMessage(&message, field), folder);
      for (int i = 0; i < count; ++i)
        prefix_paths(*values.MutableRepeatedMessage(&message, field, i), folder);
    } else if (field->type() == google::protobuf::FieldDescriptor::TYPE_STRING &&
               std::ranges::count(kPathFields, field->name()) > 0) {
      if (!field->is_repeated())
        values.SetString(&message, field, located(values.GetString(message, field)));
      for (int i = 0; i < count; ++i)
        values.SetRepeatedString(&message, field, i,
                                 located(values.GetRepeatedString(message, field, i)));
    }
  }
}

}  // namespace

void locate_named_files(google::protobuf::Message& message, const std::string& file) {
  const auto* field = message.GetDescriptor()->FindFieldByName("paths_from_here");
  if (field == nullptr || !message.GetReflection()->GetBool(message, field)) return;
  message.GetReflection()->ClearField(&message, field);
  // Nets are copied into the files that tools write, which are then used from other folders.
  const bool is_net = message.GetDescriptor()->name() == "NetParameter";
  prefix_paths(
      message,
      (is_net ? std::filesystem::absolute(file) : std::filesystem::path(file)).parent_path());
}

}  // namespace caffe
