#include "core/plugin.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "core/error.hpp"

namespace caffe {
namespace {

void* open_plugin(const char* library) {
  constexpr int kMode = RTLD_NOW | RTLD_LOCAL;
  if (void* plugin = dlopen(library, kMode)) return plugin;
  const std::string reason = dlerror();
  // A program built with a sanitizer intercepts dlopen, which then ignores this library's RUNPATH.
  Dl_info self{};
  if (dladdr(reinterpret_cast<void*>(&open_plugin), &self) != 0) {
    const auto beside = std::filesystem::path(self.dli_fname).replace_filename(library);
    if (void* plugin = dlopen(beside.c_str(), kMode)) return plugin;
  }
  fail(library, " cannot be loaded (", reason, ")");
}

}  // namespace

void* load_from_plugin(const char* library, const char* function) {
  void* entry = dlsym(open_plugin(library), function);
  if (entry == nullptr) fail(library, " cannot be loaded (", dlerror(), ")");
  return entry;
}

}  // namespace caffe
