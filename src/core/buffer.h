#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <span>
#include <type_traits>
#include <utility>

namespace lgpu {

inline constexpr std::size_t kCacheLine = 64;
inline constexpr std::size_t kHugePage = std::size_t{2} << 20;

constexpr std::size_t divide_up(std::size_t count, std::size_t unit) { return (count + unit - 1) / unit; }
constexpr std::size_t round_up(std::size_t count, std::size_t unit) { return divide_up(count, unit) * unit; }

// Zeroed memory, aligned to a cache line. Large blocks come straight from the system: they use huge pages,
// cost nothing until touched, and go back to it when freed. Throws std::bad_alloc.
void* allocate_zeroed(std::size_t bytes);
void deallocate(void* block, std::size_t bytes) noexcept;

// Asks for huge pages behind a large block from malloc, which makes its first touch several times cheaper.
void advise_huge_pages(void* block, std::size_t bytes) noexcept;

// An array of fixed size on allocate_zeroed().
template <class T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Buffer() = default;
  explicit Buffer(std::size_t size) : size_(size) {
    if (size > static_cast<std::size_t>(-1) / 2 / sizeof(T)) throw std::bad_alloc();
    data_ = static_cast<T*>(allocate_zeroed(size * sizeof(T)));
  }
  Buffer(Buffer&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}
  Buffer& operator=(Buffer other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Buffer() { deallocate(data_, size_ * sizeof(T)); }

  T* data() { return data_; }
  const T* data() const { return data_; }
  std::size_t size() const { return size_; }
  T& operator[](std::size_t i) { return data_[i]; }
  const T& operator[](std::size_t i) const { return data_[i]; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }

 private:
  T* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace lgpu
