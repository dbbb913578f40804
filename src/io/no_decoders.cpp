// Takes the place of decoders.cpp in liblinear.a.

#include "io/decoders.h"

namespace lgpu {

std::unique_ptr<Decoder> make_decoder(Compression /*format*/) { return nullptr; }

}  // namespace lgpu
