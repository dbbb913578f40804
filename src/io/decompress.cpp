#include "io/decompress.h"

#include <archive.h>
#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <exception>
#include <memory>
#include <vector>

#include "io/messages.h"

namespace lgpu {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kPackedBytes = std::size_t{64} << 10;
constexpr std::size_t kLongestMagic = 5;
constexpr std::string_view kGzipMagic = "\x1f\x8b";
// bzip2, xz, zstd, and zstd as pzstd writes it.
constexpr std::array kArchiveMagics{"BZh"sv, "\xfd\x37zXZ"sv, "\x28\xb5\x2f\xfd"sv, "\x50\x2a\x4d\x18"sv};

[[noreturn]] void throw_damaged(const InputFile& file, const char* cause) {
  throw FileError(fmt::format("can't decompress file {}: it is cut short or corrupt{}", file.path(),
                              cause == nullptr ? "" : fmt::format(" ({})", cause)));
}

// gzip goes to zlib, because libarchive does not verify its checksum and would pass on damaged numbers.
class GzipReader {
 public:
  explicit GzipReader(InputFile& file) : file_(file) {
    constexpr int kExpectGzipHeader = 16;
    if (inflateInit2(&stream_, MAX_WBITS + kExpectGzipHeader) != Z_OK) throw std::bad_alloc();
  }
  GzipReader(const GzipReader&) = delete;
  ~GzipReader() { inflateEnd(&stream_); }

  std::size_t read(std::span<char> into) {
    stream_.next_out = reinterpret_cast<Bytef*>(into.data());
    stream_.avail_out = static_cast<uInt>(into.size());
    while (stream_.avail_out > 0) {
      if (stream_.avail_in == 0) {
        stream_.next_in = reinterpret_cast<Bytef*>(packed_.data());
        stream_.avail_in = static_cast<uInt>(file_.read(packed_));
      }
      const bool between_members = stream_.total_in == 0;
      if (stream_.avail_in == 0 && between_members) break;
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status == Z_STREAM_END) {
        inflateReset(&stream_);
      } else if (status != Z_OK) {
        throw_damaged(file_, stream_.msg);
      }
    }
    return into.size() - stream_.avail_out;
  }

 private:
  InputFile& file_;
  std::vector<char> packed_ = std::vector<char>(kPackedBytes);
  z_stream stream_ = {};
};

class ArchiveReader {
 public:
  explicit ArchiveReader(InputFile& file) : file_(file) {
    if (!archive_) throw std::bad_alloc();
    archive_read_support_filter_bzip2(archive_.get());
    archive_read_support_filter_xz(archive_.get());
    archive_read_support_filter_zstd(archive_.get());
    archive_read_support_format_raw(archive_.get());
    archive_read_support_format_empty(archive_.get());
    check(archive_read_open(archive_.get(), this, nullptr, supply, nullptr));
    archive_entry* entry = nullptr;
    ended_ = check(archive_read_next_header(archive_.get(), &entry)) == ARCHIVE_EOF;
  }

  std::size_t read(std::span<char> into) {
    std::size_t filled = 0;
    while (filled < into.size() && !ended_) {
      const auto count = check(archive_read_data(archive_.get(), into.data() + filled, into.size() - filled));
      filled += static_cast<std::size_t>(count);
      ended_ = count == 0;
    }
    return filled;
  }

 private:
  // libarchive's read callback. No exception may pass through its C frames.
  static la_ssize_t supply(archive* /*archive*/, void* self, const void** block) {
    auto& reader = *static_cast<ArchiveReader*>(self);
    try {
      *block = reader.packed_.data();
      return static_cast<la_ssize_t>(reader.file_.read(reader.packed_));
    } catch (...) {
      reader.read_failure_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
  }

  la_ssize_t check(la_ssize_t result) const {
    if (read_failure_) std::rethrow_exception(read_failure_);
    if (result < 0) throw_damaged(file_, archive_error_string(archive_.get()));
    return result;
  }

  InputFile& file_;
  std::vector<char> packed_ = std::vector<char>(kPackedBytes);
  std::exception_ptr read_failure_;
  std::unique_ptr<archive, decltype(&archive_read_free)> archive_{archive_read_new(), archive_read_free};
  bool ended_ = false;
};

template <class Reader>
ReadBytes read_through(InputFile& file) {
  return [reader = std::make_shared<Reader>(file)](std::span<char> into) { return reader->read(into); };
}

}  // namespace

bool is_compressed(InputFile& file) {
  const std::string_view head = file.peek(kLongestMagic);
  const auto starts_with = [&](std::string_view magic) { return head.starts_with(magic); };
  return starts_with(kGzipMagic) || std::any_of(kArchiveMagics.begin(), kArchiveMagics.end(), starts_with);
}

ReadBytes decompressed(InputFile& file) {
  if (!is_compressed(file)) return file.reader();
  const bool is_gzip = file.peek(kLongestMagic).starts_with(kGzipMagic);
  return is_gzip ? read_through<GzipReader>(file) : read_through<ArchiveReader>(file);
}

}  // namespace lgpu
