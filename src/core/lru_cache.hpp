// Boost.MultiIndex is slow to compile, so include this only from source files.
#pragma once

#include <algorithm>
#include <boost/multi_index/member.hpp>
#include <boost/multi_index/ordered_index.hpp>
#include <boost/multi_index/sequenced_index.hpp>
#include <boost/multi_index_container.hpp>
#include <cstddef>

namespace caffe {

/// A map of bounded size that evicts its least recently used entry. Keys are ordered by operator<.
template <class Key, class Value>
class LruCache {
 public:
  explicit LruCache(std::size_t capacity) : capacity_(std::max<std::size_t>(capacity, 1)) {}

  /// The value for `key`, from `make()` if there is none. The reference is valid until that entry
  /// is evicted or cleared. `make` may clear the cache; if it throws, nothing is added or evicted.
  template <class Make>
  Value& get_or_create(const Key& key, const Make& make) {
    const auto& by_key = entries_.template get<1>();
    if (const auto found = by_key.find(key); found != by_key.end()) {
      entries_.relocate(entries_.begin(), entries_.template project<0>(found));
      return found->value;
    }
    Value& value = entries_.push_front(Entry{key, make()}).first->value;
    if (entries_.size() > capacity_) entries_.pop_back();
    return value;
  }

  void clear() { entries_.clear(); }
  std::size_t size() const { return entries_.size(); }

 private:
  struct Entry {
    Key key;
    mutable Value value;  // the container's elements are const, to protect their keys
  };
  using ByRecency = boost::multi_index::sequenced<>;
  using ByKey =
      boost::multi_index::ordered_unique<boost::multi_index::member<Entry, Key, &Entry::key>>;

  std::size_t capacity_;
  boost::multi_index_container<Entry, boost::multi_index::indexed_by<ByRecency, ByKey>> entries_;
};

}  // namespace caffe
