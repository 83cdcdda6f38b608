// Where programs look for ReadNetParamsFromTextFileOrDie.
#pragma once

#include "io.hpp"
