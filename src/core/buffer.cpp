#include "core/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>

#include "core/block_recycler.h"

namespace lgpu {
namespace {

constexpr std::size_t kSmallestMapped = std::size_t{1} << 20;
constexpr std::size_t kMapUnit = std::size_t{64} << 10;  // a multiple of every usual page size

std::size_t distance_to_huge_page(const void* address) {
  return (kHugePage - reinterpret_cast<std::uintptr_t>(address) % kHugePage) % kHugePage;
}

// Blocks of about one size get the same, so that one can take another's place. What is spare stays untouched.
std::size_t mapped_size(std::size_t bytes) {
  return round_up(bytes, std::clamp(std::bit_floor(bytes) / 4, kMapUnit, 8 * kHugePage));
}

}  // namespace

void* allocate_zeroed(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  if (bytes < kSmallestMapped) {
    return std::memset(::operator new(bytes, std::align_val_t(kCacheLine)), 0, bytes);
  }
  const std::size_t size = mapped_size(bytes);
  if (void* block = BlockRecycler::take(size, bytes)) return block;
  // Map more than needed and trim both ends, so that the block starts on a huge page.
  void* mapped = mmap(nullptr, size + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  const std::size_t lead = distance_to_huge_page(mapped);
  char* block = static_cast<char*>(mapped) + lead;
  if (lead > 0) munmap(mapped, lead);
  munmap(block + size, kHugePage - lead);
  advise_huge_pages(block, round_up(bytes, kMapUnit));
  return block;
}

void deallocate(void* block, std::size_t bytes) noexcept {
  if (bytes < kSmallestMapped) {
    ::operator delete(block, std::align_val_t(kCacheLine));
  } else if (!BlockRecycler::keep(block, mapped_size(bytes))) {
    munmap(block, mapped_size(bytes));
  }
}

void advise_huge_pages(void* block, std::size_t bytes) noexcept {
  const std::size_t lead = distance_to_huge_page(block);
  if (bytes < lead + kHugePage) return;
  madvise(static_cast<char*>(block) + lead, (bytes - lead) / kHugePage * kHugePage, MADV_HUGEPAGE);
}

}  // namespace lgpu
