#pragma once

#include <algorithm>
#include <type_traits>

#include "core/collective.hpp"

namespace caffe {

/// Each rank's items, by rank.
template <class Item>
std::vector<std::vector<Item>> all_gather_by_rank(Collective* ranks, const std::vector<Item>& own) {
  static_assert(std::is_trivially_copyable_v<Item>);
  if (ranks == nullptr) return {own};
  std::vector<std::vector<Item>> all;
  for (const std::string& bytes :
       ranks->all_gather({reinterpret_cast<const char*>(own.data()), own.size() * sizeof(Item)})) {
    std::ranges::copy(
        bytes, reinterpret_cast<char*>(all.emplace_back(bytes.size() / sizeof(Item)).data()));
  }
  return all;
}

/// Every rank's items, one rank after another.
template <class Item>
std::vector<Item> all_gather_items(Collective* ranks, std::vector<Item> own) {
  if (ranks == nullptr) return own;
  std::vector<Item> all;
  for (const std::vector<Item>& items : all_gather_by_rank(ranks, own))
    all.insert(all.end(), items.begin(), items.end());
  return all;
}

}  // namespace caffe
