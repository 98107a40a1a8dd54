#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <type_traits>

namespace gapforest::base {

// Aligned to a cache line, and on huge pages if large. Release with std::free.
void* allocate_aligned(std::size_t bytes);

// An array that is not initialised, so pages that are never used cost nothing.
template <class T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Buffer() = default;
  explicit Buffer(std::size_t size)
      : data_(static_cast<T*>(allocate_aligned(size * sizeof(T)))), size_(size) {}

  // Makes room for `size` elements. The contents are lost when the buffer has to grow.
  T* at_least(std::size_t size) {
    if (size > size_) *this = Buffer(size + (size / 4));
    return data();
  }

  [[nodiscard]] T* data() const { return data_.get(); }
  [[nodiscard]] std::size_t size() const { return size_; }
  T& operator[](std::size_t index) const { return data_.get()[index]; }

 private:
  struct Free {
    void operator()(T* memory) const { std::free(memory); }
  };

  std::unique_ptr<T, Free> data_;
  std::size_t size_ = 0;
};

}  // namespace gapforest::base
