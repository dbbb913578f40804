#pragma once

// The range files of LIBSVM's svm-scale.

#include <string>

#include "scale/scaling.h"

namespace lgpu {

// Throws FileError, naming the line and the cause.
Scaling read_range_file(const std::string& path);

std::string range_file_text(const Scaling& scaling);

}  // namespace lgpu
