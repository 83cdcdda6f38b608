#include "data/entries.hpp"

#include <glog/logging.h>

#include <mutex>
#include <set>

#include "format/files.hpp"

namespace caffe {

void warn_once(const std::string& key, std::string_view caveat, const std::string& subject) {
  static std::mutex mutex;
  static std::set<std::pair<std::string, std::string>> said;
  const std::scoped_lock lock(mutex);
  LOG_IF(WARNING, said.emplace(key, caveat).second) << subject << ' ' << caveat;
}

Opened open_entry(const ImageList& list, Index i, Pixels pixels) {
  Opened opened = naming(list, i, [&] {
    const auto file = std::make_shared<const std::string>(read_file(list.path(i)));
    return open_image(*file, pixels, file);
  });
  warn_once(list, i, opened.caveat);
  return opened;
}

}  // namespace caffe
