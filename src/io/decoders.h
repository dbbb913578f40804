#pragma once

// zlib, libbz2, liblzma and libzstd behind one interface.

#include <memory>
#include <span>

namespace lgpu {

// What a library says of input that it cannot decode.
struct Undecodable {
  const char* cause;
};

class Decoder {
 public:
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  virtual ~Decoder() = default;

  // Moves both spans past what it has taken and given. `packed` is empty only at the end of the file. Returns
  // whether a stream has ended and passed its checks, after which another may follow. Throws Undecodable.
  virtual bool decode(std::span<char>& packed, std::span<char>& text) = 0;
  // Whether zeros may follow the last stream, as tapes and `dd conv=sync` leave them.
  virtual bool allows_padding() const { return false; }
};

enum class Compression { kGzip, kBzip2, kXz, kZstd };

// Null in liblinear.a.
std::unique_ptr<Decoder> make_decoder(Compression format);

}  // namespace lgpu
