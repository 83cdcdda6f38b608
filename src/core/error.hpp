// Raising errors, and saying where in the user's files they belong.
#pragma once

#include <string>

#include "caffe/error.hpp"
#include "core/text.hpp"

namespace caffe {

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw Error(concat(parts...));
}

/// The system refused to do something, so the error says nothing about a file's contents.
class SystemError : public Error {
 public:
  using Error::Error;
};

/// Fails with "cannot <action> <path>: <the system's reason for `code`>".
[[noreturn]] void fail_system(std::string_view action, const std::string& path, int code);

/// An error that already says where it happened.
class LocatedError : public Error {
 public:
  using Error::Error;
};

/// An error that all ranks of a data-parallel run throw at the same point, so they stay in sync.
class CollectiveError : public LocatedError {
 public:
  using LocatedError::LocatedError;
};

/// The loss stopped being a finite number.
class Divergence : public CollectiveError {
 public:
  using CollectiveError::CollectiveError;
};

/// A position in a net or solver file. Prints as `net.prototxt:12: layer "conv1"`.
struct SourceLocation {
  std::string file;
  int line = 0;  ///< from 1; 0 for the file as a whole
  std::string layer;

  template <class... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    throw LocatedError(concat(*this, ": ", parts...));
  }

  template <class... Parts>
  void warn(const Parts&... parts) const {
    log_warning(concat(parts...));
  }

  /// Runs `work`, and adds this location to any error that has none.
  template <class Work>
  decltype(auto) with_context(const Work& work) const {
    try {
      return work();
    } catch (const LocatedError&) {
      throw;
    } catch (const Error& error) {
      fail(error.what());
    }
  }

  void log_warning(const std::string& message) const;
};

std::ostream& operator<<(std::ostream& out, const SourceLocation& location);

}  // namespace caffe
