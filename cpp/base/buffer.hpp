#pragma once

#include <cstddef>
#include <memory>
#include <type_traits>

#include "base/system.hpp"

#ifdef GAPFOREST_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#endif

namespace gapforest::base {

// An aligned array that is not initialised, so pages that are never used cost nothing.
template <class T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Buffer() = default;
  explicit Buffer(std::size_t size)
      : data_(static_cast<T*>(allocate_aligned(size * sizeof(T)))), size_(size), capacity_(size) {}

  // For scratch space: sets the size, and allocates only if there has never been as much room. The
  // contents are lost when it does. Only `size` elements may be used until the next call, even if
  // an earlier call asked for more; AddressSanitizer reports any access beyond them.
  T* at_least(std::size_t size) {
    if (size > capacity_) *this = Buffer(size + (size / 4));
#ifdef GAPFOREST_ADDRESS_SANITIZER
    if (size < size_) __asan_poison_memory_region(data() + size, (size_ - size) * sizeof(T));
    if (size > size_) __asan_unpoison_memory_region(data() + size_, (size - size_) * sizeof(T));
#endif
    size_ = size;
    return data();
  }

  [[nodiscard]] T* data() const { return data_.get(); }
  [[nodiscard]] std::size_t size() const { return size_; }
  T& operator[](std::size_t index) const { return data_.get()[index]; }

 private:
  struct Free {
    void operator()(T* memory) const { free_aligned(memory); }
  };

  std::unique_ptr<T, Free> data_;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace gapforest::base
