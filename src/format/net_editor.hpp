#pragma once

#include <climits>
#include <memory>

#include "format/net_description.hpp"

namespace caffe {

/// Edits a copy of a net file, with all its variants. A layer is identified by its spec in one
/// variant. An edit also applies to its twins: the layers of the same name and type in the others.
class NetEditor {
 public:
  NetEditor(const Settings& file, const NetDescription& variant);
  NetEditor(NetEditor&&) noexcept;
  ~NetEditor();

  /// `fields` is prototxt. Blocks are merged with those that are there.
  void set(const std::string& fields);
  void set(const LayerSpec& layer, const std::string& fields);
  void clear(std::string_view field);
  void clear(const LayerSpec& layer, std::string_view field);
  void rename_bottom(const LayerSpec& layer, const std::string& from, const std::string& to);
  void rename_top(const LayerSpec& layer, const std::string& from, const std::string& to);
  void remove(const LayerSpec& layer);

  /// Whether a layer outside the variant, between these positions, reads the blob.
  bool is_read_elsewhere(const std::string& blob, int after = -1, int before = INT_MAX) const;
  /// Whether the include and exclude rules put both layers, with their twins, in the same variants.
  bool have_same_rules(const LayerSpec& one, const LayerSpec& other) const;

  std::string text() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace caffe
