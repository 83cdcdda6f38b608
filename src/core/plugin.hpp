#pragma once

namespace caffe {

/// A function of one of our shared libraries that only some runs need. The library is never
/// unloaded, since objects and exceptions that it made may outlive any caller. Fails with the
/// system's reason.
void* load_from_plugin(const char* library, const char* function);

}  // namespace caffe
