#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>

#include "core/buffer.h"

namespace lgpu {

using Slab = Buffer<std::byte>;

// What is kept of a chunk of a file is too small for huge pages, and malloc would not give its memory back to
// the system. So it is cut from slabs, which are large enough for both.
class SlabCutter {
 public:
  std::pair<std::shared_ptr<Slab>, std::byte*> cut(std::size_t bytes) {
    constexpr std::size_t kSlabBytes = std::size_t{8} << 20;
    bytes = round_up(bytes, kCacheLine);
    const std::lock_guard lock(mutex_);
    if (!slab_ || used_ + bytes > slab_->size()) {
      // The first is cut to fit, since it is all that a small file needs.
      slab_ = std::make_shared<Slab>(slab_ ? std::max(bytes, kSlabBytes) : bytes);
      used_ = 0;
    }
    return {slab_, slab_->data() + std::exchange(used_, used_ + bytes)};
  }

 private:
  std::mutex mutex_;
  std::shared_ptr<Slab> slab_;
  std::size_t used_ = 0;
};

// Copies an array to `place`, and moves `place` past it.
template <class T>
const T* copy_array(const T* source, std::size_t count, std::byte*& place) {
  T* copy = reinterpret_cast<T*>(place);
  place = reinterpret_cast<std::byte*>(std::copy_n(source, count, copy));
  return copy;
}

}  // namespace lgpu
