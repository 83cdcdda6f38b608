// Programs include this out of habit, or for what it brings in.
#pragma once

#include "caffe.hpp"
