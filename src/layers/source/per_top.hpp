#pragma once

#include "layers/implement.hpp"

namespace caffe {

/// Settings that a source gives once for each top, or once for all of them.
template <class T>
std::vector<T> per_top(std::vector<T> items, const LayerSetup& setup, const Settings& settings,
                       std::string_view field) {
  const std::size_t tops = setup.spec.tops.size();
  if (items.empty()) settings.location().fail(field, " is missing");
  if (items.size() == 1) return std::vector<T>(tops, items[0]);
  if (items.size() != tops) {
    settings.location(field).fail(field, " is given ", items.size(), " times for ", tops,
                                  " tops; give it once, or once for each");
  }
  return items;
}

}  // namespace caffe
