#pragma once

#include <algorithm>
#include <type_traits>

#include "core/collective.hpp"

namespace caffe {

/// Every rank's items, one rank after another.
template <class Item>
std::vector<Item> all_gather_items(Collective* ranks, std::vector<Item> items) {
  static_assert(std::is_trivially_copyable_v<Item>);
  if (ranks == nullptr) return items;
  std::vector<Item> all;
  for (const std::string& bytes : ranks->all_gather(
           {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(Item)})) {
    const std::size_t earlier = all.size();
    all.resize(earlier + bytes.size() / sizeof(Item));
    std::ranges::copy(bytes, reinterpret_cast<char*>(all.data() + earlier));
  }
  return all;
}

}  // namespace caffe
