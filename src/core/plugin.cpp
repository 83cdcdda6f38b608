#include "core/plugin.hpp"

#include <dlfcn.h>

#include "core/error.hpp"

namespace caffe {

void* load_from_plugin(const char* library, const char* function) {
  void* plugin = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  void* entry = plugin != nullptr ? dlsym(plugin, function) : nullptr;
  if (entry == nullptr) fail(library, " cannot be loaded (", dlerror(), ")");
  return entry;
}

}  // namespace caffe
