// What sources share. A collection is an ImageList, a Database or a Source.
#pragma once

#include "core/error.hpp"
#include "data/image_file.hpp"
#include "data/list_file.hpp"

namespace caffe {

/// Adds the sample's name to errors. The name is built only if there is an error.
template <class Collection, class Work>
auto naming(const Collection& collection, Index i, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail(collection.describe(i), ": ", error.what());
  }
}

/// Warns of `subject`, unless the same `caveat` has been given for that `key` before.
void warn_once(const std::string& key, std::string_view caveat, const std::string& subject);

/// Each list or database gets each warning once, however many layers read it.
template <class Collection>
void warn_once(const Collection& collection, Index i, std::string_view caveat) {
  if (!caveat.empty()) warn_once(collection.describe(0), caveat, collection.describe(i));
}

Opened open_entry(const ImageList& list, Index i, Pixels pixels);

}  // namespace caffe
