#include "io/decoders.h"

#include <bzlib.h>
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <cstdint>
#include <new>

namespace lgpu {
namespace {

// The streams of zlib, libbz2 and liblzma share these four members.
template <class Stream, class Step>
auto step_stream(Stream& stream, std::span<char>& packed, std::span<char>& text, Step step) {
  stream.next_in = reinterpret_cast<decltype(stream.next_in)>(packed.data());
  stream.avail_in = static_cast<decltype(stream.avail_in)>(packed.size());
  stream.next_out = reinterpret_cast<decltype(stream.next_out)>(text.data());
  stream.avail_out = static_cast<decltype(stream.avail_out)>(text.size());
  const auto status = step();
  packed = packed.last(stream.avail_in);
  text = text.last(stream.avail_out);
  return status;
}

class GzipDecoder final : public Decoder {
 public:
  GzipDecoder() {
    constexpr int kExpectGzipHeader = 16;
    if (inflateInit2(&stream_, MAX_WBITS + kExpectGzipHeader) != Z_OK) throw std::bad_alloc();
  }
  ~GzipDecoder() override { inflateEnd(&stream_); }

  bool decode(std::span<char>& packed, std::span<char>& text) override {
    const int status = step_stream(stream_, packed, text, [&] { return inflate(&stream_, Z_NO_FLUSH); });
    if (status == Z_OK || status == Z_BUF_ERROR) return false;
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    if (status != Z_STREAM_END) throw Undecodable{stream_.msg != nullptr ? stream_.msg : zError(status)};
    inflateReset(&stream_);
    return true;
  }
  bool allows_padding() const override { return true; }

 private:
  z_stream stream_ = {};
};

class Bzip2Decoder final : public Decoder {
 public:
  Bzip2Decoder() { begin_stream(); }
  ~Bzip2Decoder() override { BZ2_bzDecompressEnd(&stream_); }

  bool decode(std::span<char>& packed, std::span<char>& text) override {
    const int status = step_stream(stream_, packed, text, [&] { return BZ2_bzDecompress(&stream_); });
    if (status == BZ_OK) return false;
    if (status == BZ_MEM_ERROR) throw std::bad_alloc();
    if (status == BZ_DATA_ERROR_MAGIC) throw Undecodable{"a stream has no valid header"};
    if (status != BZ_STREAM_END) throw Undecodable{"a block fails its checks"};
    BZ2_bzDecompressEnd(&stream_);
    begin_stream();
    return true;
  }
  bool allows_padding() const override { return true; }

 private:
  void begin_stream() {
    if (BZ2_bzDecompressInit(&stream_, 0, 0) != BZ_OK) throw std::bad_alloc();
  }

  bz_stream stream_ = {};
};

// The library itself goes over padding, and from one stream to the next.
class XzDecoder final : public Decoder {
 public:
  XzDecoder() {
    if (lzma_stream_decoder(&stream_, UINT64_MAX, LZMA_CONCATENATED) != LZMA_OK) throw std::bad_alloc();
  }
  ~XzDecoder() override { lzma_end(&stream_); }

  bool decode(std::span<char>& packed, std::span<char>& text) override {
    const lzma_action action = packed.empty() ? LZMA_FINISH : LZMA_RUN;
    const lzma_ret status = step_stream(stream_, packed, text, [&] { return lzma_code(&stream_, action); });
    if (status == LZMA_OK || status == LZMA_BUF_ERROR) return false;
    if (status == LZMA_MEM_ERROR) throw std::bad_alloc();
    if (status == LZMA_OPTIONS_ERROR) throw Undecodable{"a header has options that liblzma does not know"};
    if (status != LZMA_STREAM_END) throw Undecodable{"a stream fails its checks"};
    return true;
  }

 private:
  lzma_stream stream_ = {};
};

class ZstdDecoder final : public Decoder {
 public:
  ZstdDecoder() {
    if (context_ == nullptr) throw std::bad_alloc();
    // The default refuses the larger windows of `zstd --long`.
    ZSTD_DCtx_setParameter(context_, ZSTD_d_windowLogMax,
                           ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
  }
  ~ZstdDecoder() override { ZSTD_freeDCtx(context_); }

  bool decode(std::span<char>& packed, std::span<char>& text) override {
    ZSTD_inBuffer in{packed.data(), packed.size(), 0};
    ZSTD_outBuffer out{text.data(), text.size(), 0};
    const std::size_t status = ZSTD_decompressStream(context_, &out, &in);
    if (ZSTD_getErrorCode(status) == ZSTD_error_memory_allocation) throw std::bad_alloc();
    if (ZSTD_isError(status) != 0) throw Undecodable{ZSTD_getErrorName(status)};
    packed = packed.subspan(in.pos);
    text = text.subspan(out.pos);
    return status == 0;
  }

 private:
  ZSTD_DCtx* context_ = ZSTD_createDCtx();
};

}  // namespace

std::unique_ptr<Decoder> make_decoder(Compression format) {
  if (format == Compression::kGzip) return std::make_unique<GzipDecoder>();
  if (format == Compression::kBzip2) return std::make_unique<Bzip2Decoder>();
  if (format == Compression::kXz) return std::make_unique<XzDecoder>();
  return std::make_unique<ZstdDecoder>();
}

}  // namespace lgpu
