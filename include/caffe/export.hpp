#pragma once

/// Marks what a shared library exports. Everything else is compiled with hidden visibility.
#define CAFFE_EXPORT __attribute__((visibility("default")))
