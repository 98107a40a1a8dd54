#pragma once

namespace gapforest::base {

// Makes the compiler forget what it knows of a variable, where that would lead to slower code. Most
// often it would gather several into a vector, piece by piece.
template <class T>
[[gnu::always_inline]] inline void optimization_barrier(T& variable) {
  asm volatile("" : "+r"(variable));
}

}  // namespace gapforest::base
