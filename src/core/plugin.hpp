#pragma once

namespace caffe {

/// Finds a function in a plugin: one of our shared libraries that only some runs need. The plugin
/// is never unloaded, since objects and exceptions that it made may outlive any caller. Fails with
/// the system's reason.
void* load_from_plugin(const char* library, const char* function);

}  // namespace caffe
