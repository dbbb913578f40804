#pragma once

#include "io/input_file.h"

namespace lgpu {

// `file` must be at its start, and stays there.
bool is_compressed(InputFile& file);

// The content of `file`, which must be at its start: unpacked if it is in gzip, bzip2, xz or zstd format,
// whatever its name. Reading throws FileError if it is cut short or corrupt.
ReadBytes decompressed(InputFile& file);

}  // namespace lgpu
