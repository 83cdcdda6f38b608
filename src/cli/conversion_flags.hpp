// The flags of the commands that write databases.
#pragma once

#include <gflags/gflags.h>

#include "cli/command.hpp"
#include "data/convert.hpp"

DECLARE_string(label_map_file);

DECLARE_bool(gray);
DECLARE_bool(skip_unreadable);

namespace caffe::cli {

/// `own`, and the flags of every command that writes databases.
Arguments with_conversion_flags(Arguments own);

/// Fails unless -backend is LMDB.
void check_backend();
Conversion conversion();

}  // namespace caffe::cli
