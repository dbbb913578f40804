#include "io/output_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <optional>
#include <vector>

#include "core/buffer.h"
#include "core/threads.h"
#include "io/messages.h"
#include "io/numbers.h"

namespace lgpu {
namespace {

namespace fs = std::filesystem;

// Older headers lack these.
constexpr long kXfsMagic = 0x58465342;
constexpr int kPopulateWrite = 23;

struct Destination {
  fs::path path;                      // with no symbolic link as its last part
  std::optional<int> descriptor;      // if it names one of the process's own, as /dev/stdout does
  std::optional<struct stat> status;  // if it exists

  bool is_direct() const { return descriptor || (status && !S_ISREG(status->st_mode)); }
};

// Where writing to `path` leads, if the user may write there.
Destination find_destination(const std::string& path, const std::string& failure) {
  Destination destination{path, std::nullopt, std::nullopt};
  if (struct stat status = {}; stat(path.c_str(), &status) == 0) {
    destination.status = status;
  } else if (errno != ENOENT || path.empty()) {  // a loop of links ends here too
    throw_errno(failure);
  }
  std::error_code ignored;
  while (fs::is_symlink(destination.path, ignored)) {
    const fs::path folder = destination.path.parent_path();
    if (fs::equivalent(folder, "/proc/self/fd", ignored)) {
      destination.descriptor = parse_int(destination.path.filename().native());
      return destination;
    }
    destination.path = folder / fs::read_symlink(destination.path);
  }
  if (destination.status) {
    // A rename would replace a read-only file.
    if (faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0) throw_errno(failure);
    errno = EISDIR;
    if (S_ISDIR(destination.status->st_mode)) throw_errno(failure);
  }
  return destination;
}

}  // namespace

OutputFile::OutputFile(const std::string& path, std::string_view failure)
    : failure_(fmt::format("{} {}", failure, path)) {
  const Destination destination = find_destination(path, failure_);
  if (destination.is_direct()) {
    // Sharing the descriptor, not reopening it, keeps what else the process writes there.
    descriptor_ = Descriptor(destination.descriptor ? fcntl(*destination.descriptor, F_DUPFD_CLOEXEC, 0)
                                                    : open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY));
    if (!descriptor_) throw_errno(failure_);
    return;
  }
  target_ = destination.path;
  create_temporary();
  if (destination.status) {
    // Only root may give a file away, and some file systems have no modes: neither is worth failing for.
    [[maybe_unused]] const int owned =
        fchown(descriptor_.get(), destination.status->st_uid, destination.status->st_gid);
    fchmod(descriptor_.get(), destination.status->st_mode & ACCESSPERMS);
  }
}

OutputFile::~OutputFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::check_writable(const std::string& path, std::string_view failure) {
  if (find_destination(path, fmt::format("{} {}", failure, path)).is_direct()) return;
  const OutputFile trial(path, failure);
}

void OutputFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_.get(), bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw_errno(failure_);
    bytes.remove_prefix(static_cast<std::size_t>(count));
  }
}

void OutputFile::write(std::span<const std::string_view> pieces, int threads) {
  if (threads > 1 && !temporary_.empty() && copy_through_mapping(pieces, threads)) return;
  for (const std::string_view piece : pieces) write(piece);
}

// Threads that call write() take turns under the file's lock, but they can fill its pages side by side. A
// mapped page that cannot be stored raises SIGBUS, so this is only for file systems that keep to the room
// they have promised. If it returns false, write() can still do the job, or say what is wrong.
bool OutputFile::copy_through_mapping(std::span<const std::string_view> pieces, int threads) {
  constexpr std::size_t kLeastBytes = std::size_t{1} << 20;
  const int file = descriptor_.get();
  std::vector<std::size_t> ends{0};
  for (const std::string_view piece : pieces) ends.push_back(ends.back() + piece.size());
  struct statfs system = {};
  if (ends.back() < kLeastBytes || fstatfs(file, &system) != 0) return false;
  if (system.f_type != EXT4_SUPER_MAGIC && system.f_type != kXfsMagic && system.f_type != TMPFS_MAGIC)
    return false;
  const off_t page = sysconf(_SC_PAGESIZE), start = lseek(file, 0, SEEK_CUR), lead = start % page;
  const auto size = static_cast<off_t>(ends.back());
  if (start < 0 || fallocate(file, 0, start, size) != 0) return false;
  void* const pages = mmap(nullptr, lead + size, PROT_READ | PROT_WRITE, MAP_SHARED, file, start - lead);
  if (pages == MAP_FAILED) return false;
  char* const bytes = static_cast<char*>(pages) + lead;
  const auto parts = std::min<std::size_t>(threads, pieces.size());
  std::atomic<bool> has_failed = false;
  parallel_for(threads, parts, [&](std::size_t part) {
    const Range own = even_part(pieces.size(), parts, part);
    // From Linux 5.14 on, this reports any other fault that would have been a signal.
    const std::size_t first = (lead + ends[own.first]) / page * page;
    if (madvise(static_cast<char*>(pages) + first, lead + ends[own.last] - first, kPopulateWrite) != 0 &&
        errno != EINVAL) {
      has_failed = true;
      return;
    }
    for (std::size_t i = own.first; i < own.last; ++i) pieces[i].copy(bytes + ends[i], pieces[i].size());
    // The file keeps what was written. munmap() would let go of all pages on one thread.
    const auto page_size = static_cast<std::size_t>(page);
    const Range whole{round_up(lead + ends[own.first], page_size),
                      (lead + ends[own.last]) / page_size * page_size};
    if (whole.first < whole.last)
      madvise(static_cast<char*>(pages) + whole.first, whole.size(), MADV_DONTNEED);
  });
  munmap(pages, lead + size);
  if (has_failed) return false;
  if (lseek(file, start + size, SEEK_SET) < 0) throw_errno(failure_);
  return true;
}

void OutputFile::close() {
  if (descriptor_ && durable_ && fsync(descriptor_.get()) != 0) throw_errno(failure_);
  if (descriptor_ && ::close(descriptor_.release()) != 0)
    throw_errno(failure_);  // as NFS reports a full disk
}

void OutputFile::commit() {
  close();
  if (!temporary_.empty() && std::rename(temporary_.c_str(), target_.c_str()) != 0) throw_errno(failure_);
  temporary_.clear();
}

// Not mkstemp, whose files ignore the umask.
void OutputFile::create_temporary() {
  static std::atomic<unsigned> serial = 0;
  while (!descriptor_) {
    temporary_ = target_.parent_path() / fmt::format(".liblinear-{}-{}.tmp", getpid(), serial++);
    descriptor_ = Descriptor(open(temporary_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE));
    if (!descriptor_ && errno != EEXIST) throw_errno(failure_);
  }
}

}  // namespace lgpu
