#include "core/module.hpp"

#include <dlfcn.h>

#include "core/error.hpp"

namespace caffe {

void* load_from_module(const char* library, const char* function) {
  void* module = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  void* entry = module != nullptr ? dlsym(module, function) : nullptr;
  if (entry == nullptr) fail(library, " cannot be loaded (", dlerror(), ")");
  return entry;
}

}  // namespace caffe
